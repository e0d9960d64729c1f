from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.config import ClassifierConfig
from prrl.extractor.model import Classifier, ModelSpec, get_weights
from prrl.extractor.training import Trainer, TrainerGroup
from tests.extractor.samples import SMALL_CLASSIFIER, build_corpus


def create_trainers(rows, world_size=1, **settings):
    spec = ModelSpec.from_rows(rows, ClassifierConfig.load(SMALL_CLASSIFIER, encoder="pcnn", **settings))
    return TrainerGroup(LocalRuntime(world_size), rows, spec)


def test_training_continues_from_provided_weights_on_the_selected_rows():
    records = [(f"h{n} {verb} t{n}", f"h{n}", f"t{n}", verb) for n in range(20) for verb in ("met", "saw")]
    rows = build_corpus(*records).rows
    spec = ModelSpec.from_rows(rows, ClassifierConfig.load(SMALL_CLASSIFIER))
    weights = get_weights(Classifier(spec, seed=5))
    trainers = TrainerGroup(LocalRuntime(2), rows, spec, weights=weights)
    word_ids = [spec.assets.words.index(verb) for verb in ("met", "saw")]
    for key, selected in enumerate([(False, False), (True, False), (False, True)]):
        trainers.select_rows(np.tile(selected, 20))
        assert (trainers.train_epoch(key, "") > 0) == any(selected)
        previous, weights = weights, trainers.get_weights()
        changed = (weights["encoder.words.weight"] != previous["encoder.words.weight"]).any(1)
        assert tuple(changed[word_ids]) == selected


def test_state_dict_resumes_on_another_world_size(training_rows):
    original, resumed = (create_trainers(training_rows[:200], world_size) for world_size in (1, 2))
    original.train_epoch(0, "")
    resumed.load_state_dict(original.state_dict())
    assert resumed.train_epoch(1, "") == pytest.approx(original.train_epoch(1, ""), rel=1e-4)


def test_bgru_trainer_state_of_format_1_is_migrated(training_rows):
    directory = Path(__file__).parents[1] / "fixtures" / "format_1" / "bgru-model"
    model, arrays = Classifier.load(directory), safetensors.numpy.load_file(directory / "weights.safetensors")
    groups = "weights", "average", "means", "squares"
    state = {f"{group}.{name}": array for group in groups for name, array in arrays.items()}
    trainers = TrainerGroup(LocalRuntime(), training_rows[:20], model.spec)
    trainers.load_state_dict(state | {"steps": np.array([3])})
    np.testing.assert_equal(trainers.get_weights(), get_weights(model))


def test_batch_growth_reduces_the_step_count_and_still_learns(training_rows, monkeypatch):
    calls, step = [], Trainer.apply_gradients
    monkeypatch.setattr(Trainer, "apply_gradients", lambda *args: calls.append(1) or step(*args))
    initial_loss = create_trainers(training_rows, batch_bags=4).train_epoch(0, "")
    step_count = len(calls)
    calls.clear()
    monkeypatch.setattr("prrl.extractor.training._TARGET_STEPS_PER_EPOCH", 1)
    trainers = create_trainers(training_rows, batch_bags=4, batch_growth=4)
    losses = [trainers.train_epoch(key, "") for key in range(3)]
    assert len(calls) / 3 == pytest.approx(step_count / 4, abs=1)
    assert losses[-1] < initial_loss / 2
