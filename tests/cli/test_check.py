import json
import os
import subprocess
import sys

from typer.testing import CliRunner

from prrl.cli.main import app

ROWS = "Satz,head,tail,relation\nAnn met Bo,Ann,Bo,[red]r\x1b[2J\nCy met Bo,Cy,Bo,keine\n"
FLAGS = ["--column", "text=Satz", "--null-relation", "keine"]


def test_warnings_pass_and_control_characters_are_escaped(tmp_path):
    (path := tmp_path / "a.csv").write_text(ROWS)
    result = CliRunner().invoke(app, ["check", str(path), *FLAGS])
    assert result.exit_code == 0
    assert "under 10 rows: [red]r\ufffd[2J" in result.output
    assert "\x1b" not in result.output


def test_an_error_exits_with_1_and_loads_neither_torch_nor_ray(tmp_path):
    (path := tmp_path / "a.csv").write_text(ROWS)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "prrl",
        "check",
        path,
        "--test",
        path,
        "--json",
        *FLAGS,
    ]
    result = subprocess.run(command, capture_output=True, text=True)
    report = json.loads(result.stdout)
    assert (result.returncode, report["findings"][0]["kind"], report["data"]["null_share"]) == (
        1,
        "shared-pairs",
        0.5,
    )
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert imported & {"pyarrow", "torch", "ray"} == {"pyarrow"}


def test_a_terminal_that_lacks_a_character_shows_its_code(tmp_path):
    (path := tmp_path / "a.csv").write_text("text,head,tail,relation\nAnn met Bo,Ann,Bo,友\n", "utf-8")
    command, narrow = [sys.executable, "-m", "prrl", "check", path], {"PYTHONIOENCODING": "cp1252"}
    assert rb"\u53cb" in subprocess.run(command, capture_output=True, env=os.environ | narrow).stdout
