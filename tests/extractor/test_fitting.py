import numpy as np
import pytest

from prrl.distributed.session import open_runtime
from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.config import DEFAULT_ENCODER, TrainConfig
from prrl.extractor.evaluation import evaluate_classifier, evaluate_sentences
from prrl.extractor.fitting import fit_classifier
from prrl.extractor.model import get_weights
from prrl.extractor.scoring import score_pairs, score_sentences
from prrl.io.checkpoint import Checkpoint
from prrl.utils.errors import InputError
from tests.extractor.samples import SMALL_CLASSIFIER, build_corpus


def build_config(**changes):
    return TrainConfig.load({"classifier": SMALL_CLASSIFIER}, **changes)


@pytest.mark.parametrize(
    ("classifier", "encoder", "has_budget"),
    [
        ({}, DEFAULT_ENCODER, True),
        ({"epochs": 2}, DEFAULT_ENCODER, False),
        ({"word_vectors": "none"}, "pcnn", False),
        ({"encoder": "some/bert", "hidden_size": 8}, "some/bert", True),
    ],
)
def test_train_defaults_depend_on_the_encoder(classifier, encoder, has_budget):
    config = TrainConfig.load(classifier=classifier)
    assert (config.classifier.encoder, config.sentence_budget > 0) == (encoder, has_budget)
    assert (config.generated_fraction > 0) == (encoder != "pcnn")


@pytest.mark.parametrize(("budget", "epoch_count"), [(1, 1), (110, 2), (1000, 3)])
def test_the_sentence_budget_limits_the_epochs(training_rows, budget, epoch_count):
    config = build_config(sentence_budget=budget)
    assert len(fit_classifier(LocalRuntime(), training_rows[:60], config).epochs) == epoch_count


def test_generated_rows_are_neither_validation_nor_training_pairs(training_rows):
    plain, augmented = (
        fit_classifier(
            LocalRuntime(), training_rows, build_config(generated_fraction=share, sentence_budget=1)
        )
        for share in (0, 0.5)
    )
    assert plain.validation_pairs == augmented.validation_pairs > 0
    np.testing.assert_array_equal(plain.model.spec.training_pairs, augmented.model.spec.training_pairs)
    assert plain.model.spec.argument_names == augmented.model.spec.argument_names


def test_training_learns_and_stops_early(training_rows, test_corpus):
    result = fit_classifier(
        LocalRuntime(), training_rows, build_config(patience=2, **{"classifier.epochs": 50})
    )
    assert len(result.epochs) == result.best_epoch + 2 < 50
    aucs = [epoch.validation_auc for epoch in result.epochs]
    assert aucs[result.best_epoch - 1] > max(aucs) - 0.001
    assert evaluate_classifier(result.model, test_corpus).auc > 0.95


def test_validation_pairs_are_held_out_until_the_final_epochs():
    """The labels are random, so only memorizing a pair can predict its label."""
    generator = np.random.default_rng(0)
    records = [(f"h{n} and t{n}", f"h{n}", f"t{n}", f"r{generator.integers(4)}") for n in range(400)]
    rows = build_corpus(*records * 2).rows
    result = fit_classifier(
        LocalRuntime(), rows, build_config(validation_share=0.25, patience=6, **{"classifier.epochs": 6})
    )
    assert result.epochs[-1].loss < 0.2
    assert max(epoch.validation_auc for epoch in result.epochs) < 0.45


def test_a_tiny_corpus_has_no_validation_split(training_rows):
    result = fit_classifier(LocalRuntime(), training_rows[:60], build_config())
    assert (result.validation_pairs, result.best_epoch, result.epochs[-1].validation_auc) == (0, 3, None)


def test_a_corpus_with_no_relation_is_refused():
    with pytest.raises(InputError, match="nothing to learn"):
        fit_classifier(LocalRuntime(), build_corpus(("a b", "a", "b", "NA")).rows, build_config())


def test_a_resumed_run_equals_an_uninterrupted_run(training_rows, tmp_path):
    def interrupt(epoch):
        if epoch.number == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_classifier(
            LocalRuntime(), training_rows, build_config(), checkpoint=Checkpoint(tmp_path), on_epoch=interrupt
        )
    rerun = []
    resumed = fit_classifier(
        LocalRuntime(),
        training_rows,
        build_config(),
        checkpoint=Checkpoint(tmp_path, resume=True),
        on_epoch=rerun.append,
    )
    uninterrupted = fit_classifier(LocalRuntime(), training_rows, build_config())
    assert rerun == uninterrupted.epochs[2:] and resumed.epochs == uninterrupted.epochs
    np.testing.assert_equal(get_weights(resumed.model), get_weights(uninterrupted.model))


def test_ray_workers_give_the_model_of_one_process(local_ray, training_rows):
    config = build_config(generated_fraction=0.1, **{"classifier.epochs": 1})
    with open_runtime(workers=2) as runtime:
        models = [fit_classifier(host, training_rows, config).model for host in (runtime, LocalRuntime())]
    np.testing.assert_allclose(*(score_sentences(model, training_rows) for model in models), atol=0.02)


@pytest.mark.parametrize("mode", ["separate", "soft", "relabel", "weight", "drop"])
def test_verdicts_prevent_learning_a_systematic_label_error(mode):
    stated = [(f"h{n} married t{n}", f"h{n}", f"t{n}", "spouse") for n in range(100)]
    unrelated = [(f"a{n} met b{n}", f"a{n}", f"b{n}", "spouse" if n % 4 else "NA") for n in range(200)]
    rows = build_corpus(*stated, *unrelated).rows
    keep = np.array([" married " in text or label == "NA" for text, _, _, label in stated + unrelated])
    config = build_config(verdicts=mode, validation_share=0)
    raw = fit_classifier(LocalRuntime(), rows, config).model
    cleaned = fit_classifier(LocalRuntime(), rows, config, keep=keep, scores=np.where(keep, 0.95, 0.05)).model
    unseen = build_corpus(("x married y", "x", "y", "spouse"), ("y met x", "y", "x", "spouse")).rows
    errors = [evaluate_sentences(model, unseen, np.array([True, False])).errors for model in (raw, cleaned)]
    assert errors == [1, 0]
    assert (score_pairs(cleaned, unseen)[:, 1] > 0.5).tolist() == [True, False]


def test_a_threshold_overrides_the_scores():
    rows = build_corpus(
        *((f"h{n} {'wed' if n % 2 else 'met'} t{n}", f"h{n}", f"t{n}", "r") for n in range(200))
    ).rows
    scores = np.tile([0.7, 0.9], 100)
    for threshold, expected in (0.5, [True, True]), (0.8, [False, True]):
        model = fit_classifier(
            LocalRuntime(), rows, build_config(), keep=scores >= threshold, scores=scores
        ).model
        assert (score_sentences(model, rows[:2])[:, 1] > 0.5).tolist() == expected


@pytest.mark.parametrize("mode", ["separate", "relabel"])
def test_a_dropped_row_of_the_null_relation_is_no_negative_example(mode):
    records = [(f"h{n} married t{n}", f"h{n}", f"t{n}", "NA" if n % 4 else "spouse") for n in range(200)]
    rows, keep = build_corpus(*records).rows, np.arange(200) % 4 == 0
    model = fit_classifier(LocalRuntime(), rows, build_config(verdicts=mode), keep=keep).model
    assert score_sentences(model, rows)[:, 1].min() > 0.5
