"""Runs the manual's examples in order, with a separate directory for each page."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import pytest
from typer.main import get_command
from typer.testing import CliRunner

import prrl
from prrl.cli.main import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(sh|python|yaml)\n(.*?)^```", re.MULTILINE | re.DOTALL)
# These pages start Ray. They get a part of the demo's corpus, and the flags below shorten their commands.
RAY_PAGES = "clusters.md", "rllib.md", "tuning.md"
SHORT_RUN_FLAGS = {"tune": ["--trials", "2"], "--trainer": ["--config", "tiny.yaml"]}
TINY_CONFIG = "{policy: {episodes: 1, updates: 2}, classifier: {epochs: 1, hidden_size: 8}}"


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    directory = tmp_path_factory.mktemp("docs") / "demo"
    assert prrl.demo(directory).quality["accuracy"] > 0.97
    return directory


def split_commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())
    return [arguments for arguments in lines if arguments]


def is_local_command(arguments):
    return (
        arguments[0] == "prrl"
        and "--address" not in arguments
        and arguments != ["prrl", "demo", "-o", "demo"]
    )


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text())],
    ids=lambda page: page.name,
)
def test_the_examples_run(page, demo, tmp_path, monkeypatch, request):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(demo, "demo")
    if page.name in (*RAY_PAGES, "README.md"):
        request.getfixturevalue("local_ray")
    if page.name in RAY_PAGES:
        Path("tiny.yaml").write_text(TINY_CONFIG)
        for file in Path("demo/corpus.jsonl"), Path("demo/truth.jsonl"):
            file.write_text("".join(file.read_text().splitlines(keepends=True)[:300]))
    if page.name == "rllib.md":  # its example replaces an entry
        training = import_module("prrl.runtime.rllib.training")
        monkeypatch.setattr(training, "ALGORITHMS", dict(training.ALGORITHMS))
    names, example_count = {}, 0
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(code, names)
            example_count += 1
        elif language == "sh":
            for arguments in filter(is_local_command, split_commands(code)):
                flags = [flag for argument in arguments for flag in SHORT_RUN_FLAGS.get(argument, [])]
                result = CliRunner().invoke(app, arguments[1:] + flags, catch_exceptions=False)
                assert result.exit_code == 0, f"{arguments}\n{result.output}"
                example_count += 1
        elif file_match := re.match(r"# (\S+\.yaml)\n", code):
            Path(file_match[1]).write_text(code)
    assert example_count


def parse_arguments(command, arguments):
    """Parse the arguments of a Click command without running it."""
    while hasattr(command, "commands"):
        command, arguments = command.commands[arguments[0]], arguments[1:]
    return command.make_context(command.name, arguments).params


def test_the_examples_that_need_a_cluster_name_real_options_and_files():
    from ray.scripts.scripts import cli as ray_cli

    blocks = [code for page in PAGES for kind, code in BLOCK.findall(page.read_text()) if kind == "sh"]
    lines, addresses = split_commands("".join(blocks)), []
    for program, *arguments in lines:
        if program == "ray" and (remote := parse_arguments(ray_cli, arguments).get("cmd")):
            lines.append(shlex.split(remote[remote.index("prrl ") :]))
        if program == "prrl":
            addresses.append(parse_arguments(get_command(app), arguments).get("address"))
        files = [argument for argument in arguments if argument.startswith(("cluster/", "k8s/", "scripts/"))]
        assert [file for file in files if not (ROOT / file).exists()] == []
    assert addresses.count("auto") >= 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
@pytest.mark.parametrize(("report", "expected"), [("clean", "Mined patterns"), ("content", "SELECT")])
def test_a_report_fits_a_phone_and_shows_its_plots(demo, tmp_path, report, expected):
    probe = tmp_path / "probe.html"
    probe.write_text(f"""<iframe src="{(demo / report / "report.html").as_uri()}" width="380" onload="
        const page = this.contentDocument, root = page.documentElement;
        const drawn = page.images.length > 0 && [...page.images].every(image => image.naturalWidth > 0);
        const fits = root.scrollWidth <= root.clientWidth;
        document.title = [fits, drawn, page.body.innerText.includes('{expected}')];
    "></iframe>""")
    quiet = "--disable-gpu --disable-quic --no-first-run --disable-sync"
    quiet += " --disable-background-networking --disable-component-update"
    flags = [
        "--headless",
        *quiet.split(),
        "--allow-file-access-from-files",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    browser_result = subprocess.run(
        ["chromium", *flags, "--dump-dom", probe.as_uri()], capture_output=True, text=True, timeout=120
    )
    assert "<title>true,true,true</title>" in browser_result.stdout


def test_help_and_import_load_neither_torch_nor_ray():
    command = [sys.executable, "-X", "importtime", "-m", "prrl", "clean", "--help"]
    imported = re.findall(
        r"\| +([\w.]+)$", subprocess.run(command, capture_output=True, text=True, check=True).stderr, re.M
    )
    assert "prrl" in imported
    assert not {"torch", "ray"} & set(imported)


def test_the_version_is_the_projects():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert CliRunner().invoke(app, "--version").output == f"prrl {version}\n"
