import numpy as np
import pyarrow as pa
import pytest
from sklearn.metrics import matthews_corrcoef

from prrl.api.tune_inputs import read_classifier_inputs, read_content_inputs, read_selector_inputs
from prrl.content.config import ContentConfig
from prrl.content.generator import generate_frames
from prrl.content.search.learner import learn_rules
from prrl.datasets.relations import PATTERNS, generate_corpus
from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.config import TrainConfig
from prrl.io.checkpoint import Checkpoint
from prrl.selector.config import CleanConfig
from prrl.tuning.config import SweepConfig
from prrl.tuning.selector import compute_mcc


@pytest.mark.parametrize("correct_fraction", [0.1, 0.5, 0.9])
def test_keeping_everything_or_almost_nothing_loses_to_a_mediocre_selector(correct_fraction):
    generator, rows = np.random.default_rng(0), np.arange(2000)
    correct = generator.random(len(rows)) < correct_fraction
    mediocre = correct ^ (generator.random(len(rows)) < 0.25)
    score = compute_mcc(mediocre, correct)
    assert score == pytest.approx(matthews_corrcoef(correct, mediocre))
    assert compute_mcc(rows >= 0, correct) == compute_mcc(rows < 0, correct) == 0
    only_five_right, all_but_five_wrong = np.isin(rows, rows[correct][:5]), ~np.isin(rows, rows[~correct][:5])
    assert max(compute_mcc(only_five_right, correct), compute_mcc(all_but_five_wrong, correct)) < score / 2


def test_judgments_score_a_selector_but_do_not_change_it():
    generated, config = generate_corpus(500), CleanConfig.load(judge=False, policy={"episodes": 3})
    sweep = SweepConfig.load(target="selector", space={"policy.pull": [0, 1]})

    def collect_reports(correct):
        judged = dict(zip(generated.records["id"].to_pylist(), correct, strict=True))
        study, reports = read_selector_inputs(sweep, config, generated.records, judged).study, []
        prepared = study.prepare(config, Checkpoint(), LocalRuntime())
        study.run(config, prepared, LocalRuntime(), lambda score, kept: reports.append((score, kept)))
        assert len(reports) == study.steps
        return np.array(reports)

    true, reversed_ = collect_reports(generated.correct), collect_reports(~generated.correct)
    assert true[-1, 0] > 0.2
    assert reversed_ == pytest.approx(true * [-1, 1])


def test_prepare_is_shared_unless_a_tuned_setting_affects_it(tmp_path):
    (patterns := tmp_path / "patterns.txt").write_text(PATTERNS)
    sweep, config = SweepConfig.load(target="selector", space={"policy.pull": [0, 1]}), CleanConfig()
    study = read_selector_inputs(sweep, config, None, patterns=patterns).study
    assert study.is_shared(["policy.pull", "policy.episodes"])
    assert not study.is_shared(["policy.pull", "policy.strength"])
    assert not study.is_shared(["judge.budget"])


def test_each_frame_is_held_out_in_exactly_one_fold(monkeypatch):
    def record_and_learn(frames, tasks, *others):
        held_out.append(~tasks["fold"].known)
        return learn_rules(frames, tasks, *others)

    held_out, config = [], ContentConfig.load(search={"islands": 1, "generations": 1})
    monkeypatch.setattr("prrl.tuning.content.learn_rules", record_and_learn)
    sweep = SweepConfig.load(target="content", space={"search.population": [8, 16]})
    study = read_content_inputs(sweep, config, *generate_frames(30)).study
    study.run(config, study.gold, LocalRuntime(), lambda score, conditions: None)
    assert np.sum(held_out, axis=0).tolist() == [1] * 30
    assert np.sum(held_out, axis=1).tolist() == [10] * 3


def test_no_entity_pair_is_in_two_folds():
    sweep = SweepConfig.load(target="classifier", space={"patience": [1, 2]})
    records = generate_corpus(300).records.to_pylist()
    records += [{**r, "id": f"{r['id']} reversed", "h": r["t"], "t": r["h"]} for r in records]
    study = read_classifier_inputs(sweep, TrainConfig(), pa.Table.from_pylist(records)).study
    pairs = [frozenset([r["h"]["id"], r["t"]["id"]]) for r in records]
    assert len(set(zip(pairs, study.folds, strict=True))) == len(set(pairs))
    assert np.bincount(study.folds).min() > len(records) / 5
