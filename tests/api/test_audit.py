import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import prrl
from prrl.api.clean_run import StoredRun
from prrl.api.review import read_current_verdicts
from prrl.cli.main import app
from prrl.datasets.relations import PATTERNS, generate_corpus
from prrl.distributed.worker_group import LocalRuntime

GENERATED = generate_corpus(1200)
RECORDS = GENERATED.records.to_pandas()
# Some judgments contradict the generator, so that the verdicts have errors.
CORRECT = GENERATED.correct ^ (np.arange(len(RECORDS)) % 7 == 0)
TRUTH = dict(zip(RECORDS["id"], CORRECT.tolist(), strict=True))
CLAIMS = (RECORDS["relation"] != "NA").to_numpy()
SETTINGS = {"judge": False, "classifier": {"hidden_size": 8, "epochs": 1}}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("audit")
    RECORDS.to_json(directory / "data.jsonl", orient="records", lines=True)
    patterns = PATTERNS.splitlines()
    prrl.clean(directory / "data.jsonl", directory / "run", patterns=patterns, keep_format=True, **SETTINGS)
    return directory / "run"


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def read_verdicts(run):
    return pq.read_table(run / "verdicts.parquet").to_pandas()


def read_ids(path):
    return [json.loads(line)["id"] for line in path.read_text().splitlines()]


def answer_truthfully(question):
    return TRUTH[question.id]


def test_existing_judgments_give_the_plain_metrics(run):
    result, keep = prrl.audit(run, judged=TRUTH | {"absent": True}), read_verdicts(run)["keep"].to_numpy()
    assert result.accuracy == pytest.approx((keep == CORRECT)[CLAIMS].mean())
    assert result.keep_all_accuracy == pytest.approx(CORRECT[CLAIMS].mean())
    assert result.precision == pytest.approx(CORRECT[CLAIMS & keep].mean())
    assert result.recall == pytest.approx(keep[CLAIMS & CORRECT].mean())
    spouse = (RECORDS["relation"] == "spouse").to_numpy()
    assert result.relations["spouse"]["accuracy"] == pytest.approx((keep == CORRECT)[spouse].mean())
    assert 0 < keep[CLAIMS].mean() < 1 and "absent" in result.notes[0]


def test_audits_accumulate_in_a_file_that_trains_nothing(run):
    prrl.audit(run, answer_truthfully, questions=20)
    result = prrl.audit(run, answer_truthfully, questions=20)
    assert result.judged == len(set(read_ids(run / "audit.jsonl"))) == 40
    assert prrl.audit(run) == result
    low, high = result.accuracy_interval
    assert low < prrl.audit(run, judged=TRUTH).accuracy < high
    assert prrl.review(run, answer_truthfully, questions=0).summary["counts"]["answers"] == 0


def test_rows_that_trained_the_selector_are_neither_scored_nor_asked(run):
    prrl.review(run, answer_truthfully, questions=30, train_model=False)
    trained = read_ids(run / "answers.jsonl")
    with pytest.raises(prrl.InputError, match="30 judged rows whose answers trained"):
        prrl.audit(run, judged=run / "answers.jsonl")
    verdicts = read_verdicts(run)
    expected = (verdicts["keep"] == CORRECT)[CLAIMS & ~verdicts["id"].isin(trained)].mean()
    prrl.audit(run, answer_truthfully, questions=40)
    assert not set(trained) & set(read_ids(run / "audit.jsonl"))
    (run / "answers.jsonl").unlink()  # the verdicts still follow those answers
    assert prrl.audit(run, judged=TRUTH).accuracy == pytest.approx(expected)


def test_thresholds_redraw_every_output_and_can_be_undone(run, original):
    before = read_verdicts(run)
    high = float(before["score"][CLAIMS & before["keep"]].median())
    prrl.audit(run, threshold=high)
    prrl.audit(run, threshold={"spouse": 1e-9})
    after, metadata = read_verdicts(run), json.loads((run / "run.json").read_text())
    expected = ~CLAIMS | (before["score"] >= np.where(before["relation"] == "spouse", 1e-9, high))
    assert after["keep"].equals(expected) and after["score"].equals(before["score"])
    assert after["reason"].str.startswith("the threshold").equals(expected != before["keep"])
    assert read_ids(run / "cleaned.jsonl") == read_ids(run / "kept/data.jsonl") == list(after["id"][expected])
    assert metadata["counts"]["kept"] == sum(r["kept"] for r in metadata["relations"]) == expected.sum()
    assert f"<b>{expected[CLAIMS].sum()}</b>kept" in (run / "report.html").read_text()
    with pytest.raises(prrl.InputError, match="predates"):
        prrl.load_model(run / "model")

    prrl.audit(run, threshold=0.5)
    assert pq.read_table(run / "verdicts.parquet").equals(pq.read_table(original / "verdicts.parquet"))
    for name in "run.json", "corpus.parquet", "cleaned.jsonl", "selector/selector.json":
        assert (run / name).read_bytes() == (original / name).read_bytes(), name
    prrl.load_model(run / "model")


def test_review_keeps_thresholds_and_clean_resets_them(run):
    assert "predates" in prrl.audit(run, threshold=0.97).notes[0]
    (run / "answers.jsonl").write_text(json.dumps({"id": RECORDS["id"][0], "correct": False}))
    _, pending_keep, _ = read_current_verdicts(StoredRun.open(run), LocalRuntime())
    verdicts = prrl.review(run, answer_truthfully, questions=0).verdicts.to_pandas()
    assert (verdicts["keep"] == (verdicts["score"] >= 0.97))[CLAIMS].all()
    assert (verdicts["keep"] == pending_keep).all()
    prrl.load_model(run / "model")
    assert prrl.clean(RECORDS, run, overwrite=True, **SETTINGS).summary["thresholds"] == {}
    prrl.load_model(run / "model")


def test_a_run_that_applied_a_selector_can_be_redrawn(original, tmp_path):
    records = RECORDS.copy()
    records.loc[0, "relation"] = "unseen"
    prrl.clean(records, tmp_path, from_run=original)
    prrl.audit(tmp_path, threshold=1)
    verdicts = read_verdicts(tmp_path)
    assert verdicts["keep"][0] and not verdicts["keep"][CLAIMS & (verdicts["score"] < 0.99)][1:].any()


def test_a_run_of_the_papers_method_keeps_its_selector_when_redrawn(tmp_path):
    source = Path(__file__).parents[1] / "fixtures" / "format_1" / "paper-run"
    run = shutil.copytree(source, tmp_path / "run")
    prrl.audit(run, threshold=1)
    assert read_verdicts(run)["keep"].sum() < read_verdicts(source)["keep"].sum()
    assert (
        StoredRun.open(run).selector.selector.relations == StoredRun.open(source).selector.selector.relations
    )


def test_the_model_of_a_version_0_1_run_is_refused_after_a_redraw(tmp_path):
    source = Path(__file__).parents[1] / "fixtures" / "format_1" / "best-run"
    run = shutil.copytree(source, tmp_path / "run", ignore=shutil.ignore_patterns("answers.jsonl"))
    prrl.audit(run, threshold=0.9)
    with pytest.raises(prrl.InputError, match="predates"):
        prrl.load_model(run / "model")


@pytest.mark.parametrize(
    ("threshold", "message"),
    [("-1", "got -1"), ("nan", "got nan"), ("wife=0.7", "'wife'"), ("high", "'high'")],
)
def test_an_invalid_threshold_is_refused(run, threshold, message):
    result = CliRunner().invoke(app, ["audit", str(run), "--threshold", threshold])
    assert isinstance(result.exception, prrl.InputError) and message in str(result.exception)


def test_questions_do_not_mix_with_the_json(run):
    result = CliRunner().invoke(app, ["audit", str(run), "-n", "5", "--json"], input="y\ns\ny\nq\n")
    metrics = json.loads(result.stdout)
    assert metrics["judged"] == 2 and metrics["keep_all_accuracy"] == 1 and metrics["auroc"] is None
    assert "100% (16–100)" in CliRunner().invoke(app, ["audit", str(run), "-n", "0"]).stdout
