import pytest

from prrl.selector.classifier_training import build_train_config
from prrl.selector.config import CleanConfig
from prrl.utils.pretrained import DEFAULT_WORD_VECTORS


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"method": "paper"}, ("bgru", DEFAULT_WORD_VECTORS, 20, 0.1)),
        ({"method": "reinforce", "classifier": {"epochs": 3}}, ("bgru", DEFAULT_WORD_VECTORS, 3, 0)),
        ({"method": "paper", "judge": False}, ("bgru", "none", 20, 0.1)),
        ({"method": "paper", "classifier": {"word_vectors": "none"}}, ("bgru", "none", 20, 0.1)),
        ({}, ("pcnn", DEFAULT_WORD_VECTORS, 8, 0)),
        ({"judge": False}, ("pcnn", "none", 8, 0)),
        ({"judge": "local/model"}, ("pcnn", "none", 8, 0)),
        ({"classifier": {"encoder": "some/bert", "epochs": 2}}, ("some/bert", "none", 2, 0)),
    ],
)
def test_the_defaults_of_a_method_apply_to_unset_settings(settings, expected):
    config = build_train_config(CleanConfig.load(**settings))
    classifier = config.classifier
    assert (
        classifier.encoder,
        classifier.word_vectors,
        classifier.epochs,
        config.validation_share,
    ) == expected


def test_only_a_changed_number_of_epochs_lifts_the_sentence_budget():
    default = build_train_config(CleanConfig())
    assert build_train_config(CleanConfig.load(classifier=default.classifier.model_dump())) == default
    assert (
        default.sentence_budget
        > build_train_config(CleanConfig.load(classifier={"epochs": 9})).sentence_budget
        == 0
    )
