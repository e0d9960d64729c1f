import json

from typer.testing import CliRunner

import prrl
from prrl.cli.main import app
from prrl.datasets.relations import generate_corpus


def test_answers_are_saved_until_quit_and_control_characters_are_escaped(tmp_path):
    records = generate_corpus(100).records.to_pandas()
    records["text"] += " [red]\x1b[2J"
    prrl.clean(records, tmp_path, judge=False, train_model=False)

    result = CliRunner().invoke(app, ["review", str(tmp_path)], input="y\ns\nN\nq\n")
    assert [
        json.loads(line)["correct"] for line in (tmp_path / "answers.jsonl").read_text().splitlines()
    ] == [True, False]
    assert json.loads((tmp_path / "run.json").read_text())["counts"]["answers"] == 2
    assert "[red]" in result.output and "\x1b" not in result.output
