from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from sklearn.metrics import matthews_corrcoef
from typer.testing import CliRunner

import prrl
from prrl.cli.main import app
from prrl.content.generator import generate_frames
from prrl.content.selections import write_json_lines
from prrl.datasets.relations import generate_corpus
from prrl.extractor.config import TrainConfig
from prrl.utils.errors import InputError, PrrlError

GENERATED = generate_corpus(900)
RECORDS = GENERATED.records
JUDGED = dict(zip(RECORDS["id"].to_pylist(), GENERATED.correct.tolist(), strict=True))
SELECTOR = "target: selector\nsettings: {judge: false}\n"


def test_a_selector_sweep_improves_bad_settings_and_clean_reproduces_it(local_ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_json_lines(Path("data.jsonl"), RECORDS.to_pylist())
    write_json_lines(Path("judged.jsonl"), ({"id": row, "correct": value} for row, value in JUDGED.items()))
    # At this rate the policy hardly moves from keeping everything.
    built_in = CliRunner().invoke(app, "tune selector --show").output
    Path("sweep.yaml").write_text(built_in.replace("{}", "{judge: false, policy.learning_rate: 1e-6}"))
    result = CliRunner().invoke(app, "tune sweep.yaml data.jsonl --judged judged.jsonl --trials 5 -o sweep")
    assert result.exit_code == 0, result.output

    trials = pd.read_csv("sweep/trials.csv")
    best = trials.query("status == 'finished'")["score"].max()
    assert trials["trial"].tolist() == [0, 1, 2, 3, 4]
    assert trials["kept"][0] > 0.95
    assert best > trials["score"][0] + 0.3
    assert ElementTree.parse("sweep/trials.svg").getroot().tag.endswith("svg")

    result = CliRunner().invoke(app, "clean data.jsonl --config sweep/best.yaml --no-model -o run")
    assert result.exit_code == 0, result.output
    verdicts, claims = pd.read_parquet("run/verdicts.parquet"), RECORDS["relation"].to_numpy() != "NA"
    assert matthews_corrcoef(GENERATED.correct[claims], verdicts["keep"][claims]) == pytest.approx(best)


def test_a_classifier_sweep_finds_a_rate_at_which_it_learns(local_ray, tmp_path):
    small = {"word_vectors": "none", "word_size": 16, "name_size": 0, "epochs": 4, "learning_rate": 1e-6}
    space = {"classifier.learning_rate": {"low": 0.005, "high": 0.01}}
    result = prrl.tune("classifier", RECORDS, tmp_path, trials=2, settings={"classifier": small}, space=space)
    baseline, tuned = result.trials.to_pylist()
    assert (baseline["steps"], tuned["steps"], result.best.number) == (3, 3, 1)
    assert tuned["score"] > baseline["score"] + 0.2
    saved = TrainConfig.load(tmp_path / "best.yaml").classifier
    assert (saved.learning_rate, saved.word_size) == (tuned["classifier.learning_rate"], 16)


def test_a_content_sweep_finds_the_planted_rules(local_ray):
    frames, gold = generate_frames(90)
    quick = {"search": {"islands": 1, "generations": 5}}
    result = prrl.tune("content", frames, gold=gold, trials=2, settings=quick)
    assert len(result.best.scores) == 3
    assert result.best.scores[-1] > 0.9
    assert prrl.learn_content(frames, gold=gold, config=result.config).config.search.islands == 1


def test_a_stopped_sweep_resumes_only_on_the_same_inputs(local_ray, tmp_path):
    def raise_error(trial):
        raise PrrlError("the disk is full")

    sweep = partial(prrl.tune, "selector", output=tmp_path, trials=2, settings={"judge": False})
    with pytest.raises(PrrlError, match=r"^the disk is full$"):
        sweep(on_trial=raise_error)
    with pytest.raises(InputError, match="the data changed"):
        sweep(RECORDS, judged=JUDGED, resume=True)
    resumed = []
    result = sweep(resume=True, on_trial=resumed.append)
    assert ([trial.number for trial in resumed], len(result.trials)) == ([1], 2)
    assert "generated data" in result.notes[0]
    assert "generated data" in (tmp_path / "best.yaml").read_text()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SELECTOR, "setting space: Field required"),
        (SELECTOR + "space: {policy.rate: [1, 2]}", "setting policy.rate: there is no such setting"),
        (
            SELECTOR + "space: {policy.tau: {low: 0.5, high: 2}}",
            "setting policy.tau: .* less than or equal to 1",
        ),
        (SELECTOR + "space: {policy.tau: {low: 1, high: 0.5}}", "`low` must be below `high`"),
        (SELECTOR + "space: {policy.pull: {low: 0, high: 1, log: true}}", "`low` must be above 0"),
        (SELECTOR + "space: {policy.pull: []}", "provide a list of values"),
        (SELECTOR + "space: {policy.anneal: {low: 0, high: 1}}", "this setting is not numeric"),
        (SELECTOR + "space: {classifier.dropout: [0.1, 0.2]}", r"can vary only policy\.\*"),
        (SELECTOR + "space: {policy.pull: [0, 1]}\ngold: g.jsonl", "does not accept --gold"),
        (SELECTOR + "space: {policy.pull: [0, 1]}\njudged: j.jsonl", "requires the data"),
        (
            "target: content\nspace: {search.alpha: [1, 2]}",
            "setting space.search.alpha: this sweep can vary only",
        ),
    ],
)
def test_a_bad_sweep_file_is_rejected_with_its_name(tmp_path, text, message):
    (file := tmp_path / "sweep.yaml").write_text(text)
    with pytest.raises(InputError, match=rf"sweep\.yaml.*{message}"):
        prrl.tune(file, output=tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


@pytest.mark.parametrize(
    ("judged", "message"), [(None, "pass --judged"), (dict.fromkeys(JUDGED, True), "there are .* and 0")]
)
def test_a_selector_needs_judgments_of_both_classes(judged, message):
    with pytest.raises(InputError, match=message):
        prrl.tune("selector", RECORDS, judged=judged)


@pytest.mark.parametrize(
    ("judge", "message"),
    [(bool, "cannot be a function"), ({"model": "m", "url": "http://localhost/v1"}, r"only policy\.\*$")],
)
def test_a_sweep_never_calls_an_external_judge_for_each_trial(judge, message):
    sweep = {"target": "selector", "space": {"judge.budget": [100, 200]}, "settings": {"judge": judge}}
    with pytest.raises(InputError, match=message):
        prrl.tune(sweep)
