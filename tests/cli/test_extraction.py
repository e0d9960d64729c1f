import csv
import json
from pathlib import Path

import yaml
from typer.testing import CliRunner

from prrl.cli.main import app
from prrl.corpus.write import write_corpus
from tests.extractor.samples import SMALL_CLASSIFIER, generate_test_corpus


def run_cli(command):
    return CliRunner().invoke(app, command.split(), catch_exceptions=False).output


def test_train_evaluate_and_predict(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_corpus(generate_test_corpus(1200, seed=1), Path("train.jsonl"))
    write_corpus(generate_test_corpus(300, seed=2), Path("test.jsonl"))
    Path("small.yaml").write_text(yaml.safe_dump({"classifier": SMALL_CLASSIFIER}))

    output = run_cli("train train.jsonl -o model --config small.yaml --encoder bgru --epochs 4 --seed 3")
    assert "Epoch 4: loss" in output and "Learned 5 relations from 1,200 rows." in output

    metrics = json.loads(run_cli("evaluate model test.jsonl --json"))
    assert metrics["auc"] > 0.9 and metrics["curve"]["recall"][-1] == 1
    output = run_cli("evaluate model test.jsonl train.jsonl --curve curve.png")
    assert f"AUC {metrics['auc']:.3f}" in output and "Left out 1,200 rows about pairs" in output
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")

    run_cli("predict model test.jsonl -o facts.csv --min-score 0")
    facts = list(csv.DictReader(Path("facts.csv").read_text().splitlines()))
    assert len(facts) == 5 * metrics["pairs"]
    assert list(facts[0])[:5] == ["head", "tail", "relation", "score", "sentence"]
