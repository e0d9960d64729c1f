"""The contract that every encoder meets."""

import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.config import ClassifierConfig
from prrl.extractor.model import Classifier, ModelSpec, get_weights, load_weights
from prrl.extractor.training import TrainerGroup
from prrl.utils.errors import InputError
from prrl.utils.random import derive_key
from tests.extractor.samples import SMALL_CLASSIFIER, build_corpus

ENCODER_TYPES = "bgru", "pcnn", "transformer"


@pytest.fixture(params=ENCODER_TYPES)
def config(request, tiny_bert):
    encoder = tiny_bert if request.param == "transformer" else request.param
    return ClassifierConfig.load(SMALL_CLASSIFIER, encoder=encoder, pooling="spans")


def encode_rows(model, rows):
    return model.encode(model.encoder.prepare(rows))


def train_model(rows, config, world_size=1, seed=0):
    spec = ModelSpec.from_rows(rows, config)
    trainers = TrainerGroup(LocalRuntime(world_size), rows, spec, seed=seed)
    losses = [trainers.train_epoch(derive_key(seed, epoch), "") for epoch in range(config.epochs)]
    return Classifier.from_weights(spec, trainers.get_weights()), losses


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_training_reduces_the_loss(config, training_rows, precision):
    rows = training_rows[:600]
    model, losses = train_model(
        rows, ClassifierConfig.load(config, precision=precision, batch_bags=8, epochs=4)
    )
    assert losses[-1] < 0.6 * losses[0]
    assert encode_rows(model, rows).shape == (600, model.encoder.size)


def test_result_depends_on_the_seed_but_not_on_the_world_size(config, training_rows):
    rows, config = (
        training_rows[:200],
        ClassifierConfig.load(config, epochs=1, adversarial=0.2, max_gradient_norm=0.1),
    )
    single, parallel, reseeded = (train_model(rows, config, *run)[0] for run in [(1, 0), (3, 0), (1, 1)])
    np.testing.assert_allclose(encode_rows(single, rows), encode_rows(parallel, rows), atol=2e-3)
    assert np.abs(encode_rows(single, rows) - encode_rows(reseeded, rows)).max() > 0.05


def test_an_encoding_does_not_depend_on_its_batch(config, training_rows):
    edge_cases = build_corpus(
        ("_ , __", "_", "__", "r"), ("a" + " b" * 3000 + " c", "a", "c", "r"), ("a", "a", "a", "r")
    )
    model = Classifier(ModelSpec.from_rows(training_rows, config))
    for rows in training_rows[:40], edge_cases.rows:
        unbatched = np.concatenate([encode_rows(model, rows[row : row + 1]) for row in range(len(rows))])
        assert np.isfinite(unbatched).all()
        np.testing.assert_allclose(encode_rows(model, rows), unbatched, atol=1e-5)


def test_bfloat16_stays_near_float32(config, training_rows):
    exact = Classifier(ModelSpec.from_rows(training_rows, config))
    reduced = Classifier(
        ModelSpec.from_rows(training_rows, ClassifierConfig.load(config, precision="bfloat16"))
    )
    load_weights(reduced, get_weights(exact))
    assert (
        0
        < np.abs(encode_rows(exact, training_rows[:50]) - encode_rows(reduced, training_rows[:50])).max()
        < 0.05
    )


def test_a_saved_model_needs_no_pretrained_file(config, training_rows, tiny_bert, tmp_path):
    source = str(shutil.copytree(tiny_bert, tmp_path / "source"))
    encoder = source if config.encoder == tiny_bert else None
    config = ClassifierConfig.load(config, encoder=encoder, word_vectors=source)
    model = Classifier(ModelSpec.from_rows(training_rows, config), seed=7)
    model.save(tmp_path / "model")
    shutil.rmtree(source)
    loaded = Classifier.load(tmp_path / "model")
    np.testing.assert_array_equal(encode_rows(loaded, training_rows), encode_rows(model, training_rows))
    np.testing.assert_array_equal(loaded.spec.training_pairs, model.spec.training_pairs)


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("weights.safetensors", b"head.query", b"head.other", "damaged"),
        ("model.json", b'"hidden_size": 24', b'"hidden_size": 25', "damaged"),
        ("model.json", b'"format_version": 3', b'"format_version": 9', "upgrade prrl"),
    ],
)
def test_a_damaged_model_directory_is_refused(training_rows, tmp_path, file, old, new, message):
    Classifier(ModelSpec.from_rows(training_rows, ClassifierConfig.load(SMALL_CLASSIFIER))).save(tmp_path)
    (tmp_path / file).write_bytes((tmp_path / file).read_bytes().replace(old, new))
    with pytest.raises(InputError, match=message):
        Classifier.load(tmp_path)


def test_building_and_loading_leave_global_generators_unchanged(config, training_rows, tmp_path, monkeypatch):
    spec, seed_cuda = ModelSpec.from_rows(training_rows, config), Mock()
    monkeypatch.setattr(torch.cuda, "manual_seed_all", seed_cuda)
    cpu_state = torch.get_rng_state()
    Classifier(spec, seed=3).save(tmp_path)
    Classifier.load(tmp_path)
    seed_cuda.assert_not_called()
    assert torch.equal(torch.get_rng_state(), cpu_state)

    with torch.random.fork_rng(devices=[]):  # control: the mock detects a global reseed
        torch.manual_seed(3)
    seed_cuda.assert_called_once()
