import json
import re
import subprocess
import sys

from typer.testing import CliRunner

from prrl.cli.main import app
from prrl.content.generator import PLANTED_RULES, generate_frames
from prrl.content.selections import write_json_lines


def run_command(*words):
    result = CliRunner().invoke(app, ["content", *map(str, words)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_from_texts_to_edited_rules(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    biographies, gold = generate_frames(300)
    write_json_lines(
        tmp_path / "frames.jsonl", [{"key": p.pop("id"), "bio": p.pop("text"), **p} for p in biographies]
    )
    write_json_lines(tmp_path / "gold.jsonl", gold)
    fields = "--id-field", "key", "--text-field", "bio"

    assert "VA is “virginia”" in run_command("label", "frames.jsonl", "-o", "labels.jsonl", *fields)
    assert 'SELECT IN("England", "Scotland")' in run_command("learn", "frames.jsonl", "-o", "run", *fields)
    run_command("select", "run/rules.txt", "frames.jsonl", "-o", "selections.jsonl")
    assert json.loads(run_command("evaluate", "selections.jsonl", "gold.jsonl", "--json"))["f1"] == 1

    rules = tmp_path / "run" / "rules.txt"
    rules.write_text(rules.read_text() + "FOR height_cm SELECT VALUE > 0\nFOR hieght")
    printed = run_command(
        "select", rules, "frames.jsonl", "-o", "selections.jsonl", "--top", 1, "--overwrite"
    )
    first = json.loads((tmp_path / "selections.jsonl").read_text().splitlines()[0])
    assert (first["selected"], first["why"]) == (["/height_cm"], ["SELECT VALUE > 0"])
    assert "no facts here: hieght" in printed
    printed = run_command("evaluate", rules, "gold.jsonl", "--frames", "frames.jsonl")
    assert re.search(r"FOR height_cm SELECT VALUE > 0 +300 +0.000", printed)


def test_the_summary_starts_by_saying_that_rules_do_not_beat_a_baseline(tmp_path):
    records = [{"a": f"x{n}", "b": f"y{n}", "text": f"x{n} and y{n}"} for n in range(30)]
    write_json_lines(tmp_path / "frames.jsonl", records)
    printed = run_command("learn", tmp_path / "frames.jsonl", "-o", tmp_path / "run")
    assert printed.startswith('The rules do not clearly beat the baseline "select all"')


def test_select_loads_no_heavy_library(tmp_path):
    (tmp_path / "rules.txt").write_text(PLANTED_RULES)
    write_json_lines(tmp_path / "frames.jsonl", generate_frames(3)[0])
    program = """
import sys
from prrl.cli.main import app
app("content select rules.txt frames.jsonl -o out.jsonl".split(), standalone_mode=False)
print({"torch", "ray", "scipy", "deap", "matplotlib"} & sys.modules.keys())"""
    process = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert process.stdout.splitlines()[-2:] == ["Wrote out.jsonl", "set()"]
