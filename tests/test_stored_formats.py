"""Outputs of released versions load and give the results that those versions gave."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

import prrl
from prrl.alignment.config import AlignConfig
from prrl.content.config import ContentConfig
from prrl.extractor.config import TrainConfig
from prrl.io.config import flatten_mapping
from prrl.selector.config import CleanConfig
from prrl.tuning.config import SweepConfig

FIXTURES = Path(__file__).parent / "fixtures" / "format_1"
FORMAT_2_RUN = "../format_2/best-run"


def read_records(path):
    return [json.loads(line) for line in (FIXTURES / path).read_text().splitlines()]


def read_expected(output, suffix=""):
    return read_records(Path(output).parent / "expected" / f"{Path(output).name}{suffix}.jsonl")


@pytest.fixture(params=["best-run", FORMAT_2_RUN])
def best_run(request, tmp_path):
    return shutil.copytree(FIXTURES / request.param, tmp_path / "run")


@pytest.mark.parametrize("run", ["best-run", "paper-run", FORMAT_2_RUN])
def test_a_selector_gives_the_same_verdicts(run):
    verdicts = prrl.clean(FIXTURES / "new-rows.jsonl", from_run=FIXTURES / run).verdicts
    expected = read_expected(run)
    assert verdicts["keep"].to_pylist() == [row["keep"] for row in expected]
    assert verdicts["score"].to_pylist() == pytest.approx([row["score"] for row in expected], abs=1e-5)


@pytest.mark.parametrize("model", ["pcnn-model", "bgru-model", "transformer-model", "best-run", FORMAT_2_RUN])
def test_a_model_gives_the_same_scores(model):
    def index_scores(facts):
        return {(fact["head"], fact["tail"], fact["relation"]): fact["score"] for fact in facts}

    facts = prrl.predict(FIXTURES / model, FIXTURES / "new-rows.jsonl", min_score=0).facts
    expected = index_scores(read_expected(model, "-facts"))
    assert index_scores(facts.to_pylist()) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("run", ["content-run", "gold-content-run"])
@pytest.mark.parametrize(("suffix", "top"), [("", None), ("-top-5", 5)])
def test_rules_give_the_same_selections(run, suffix, top):
    result = prrl.select_content(FIXTURES / run / "rules.txt", FIXTURES / "new-frames.jsonl", top=top)
    actual = [{key: line[key] for key in ("id", "selected", "scores")} for line in result.selections]
    assert actual == read_expected(run, suffix)


def test_a_review_continues_with_the_stored_answers(best_run):
    truth = {row["id"]: row["correct"] for row in read_records("truth.jsonl")}
    result = prrl.review(best_run, lambda question: truth[question.id], questions=2)
    answered = [row for row in result.verdicts.to_pylist() if row["reason"] == "your answer"]
    assert len(answered) == 6 + 12 + 2
    assert all(row["keep"] == truth[row["id"]] for row in answered)


def test_stored_answers_apply_to_a_new_run():
    answers = FIXTURES / "best-run" / "answers.jsonl"
    result = prrl.clean(FIXTURES / "corpus.jsonl", answers=answers, judge=False, train_model=False)
    keep = {row["id"]: row["keep"] for row in result.verdicts.to_pylist() if row["reason"] == "your answer"}
    assert keep == {row["id"]: row["correct"] for row in read_records(answers)}


def test_an_extractor_trains_on_a_stored_run(best_run):
    result = prrl.train(best_run, config=FIXTURES / "configs" / "train.yaml")
    counts = json.loads((best_run / "run.json").read_text())["counts"]
    assert (result.rows, result.doubted_rows) == (counts["rows"], counts["dropped"])


@pytest.mark.parametrize(
    ("name", "config_class"),
    [("clean", CleanConfig), ("train", TrainConfig), ("align", AlignConfig), ("content", ContentConfig)],
)
def test_a_config_keeps_every_value(name, config_class):
    path = FIXTURES / "configs" / f"{name}.yaml"
    expected = flatten_mapping(yaml.safe_load(path.read_text()))
    loaded = flatten_mapping(config_class.load(path).model_dump())
    assert {key: loaded[key] for key in expected} == expected


def test_a_clean_config_runs():
    result = prrl.clean(FIXTURES / "corpus.jsonl", config=FIXTURES / "configs" / "clean.yaml")
    assert len(result.summary["episodes"]) == 4
    assert result.model.relations[0] == "NA"


def test_a_sweep_config_keeps_its_search_space():
    sweep = SweepConfig.load(FIXTURES / "configs" / "sweep.yaml")
    assert sweep.space["policy.updates"].choices == [4, 8]
    assert (sweep.space["policy.learning_rate"].low, sweep.trials, sweep.folds) == (0.003, 2, 2)
