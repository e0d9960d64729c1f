"""The bag-level relation classifier f_b, and its model directory."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import safetensors.numpy
import torch
from torch import Tensor, nn

from prrl.alignment.argument_names import ArgumentNames, sample_argument_names
from prrl.corpus import ragged
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.schema import list_relations
from prrl.corpus.sharding import Rows, ShardedTable
from prrl.extractor.attention import BagAttention
from prrl.extractor.augmentation import append_rows
from prrl.extractor.config import ClassifierConfig
from prrl.extractor.determinism import use_deterministic_kernels
from prrl.extractor.encoder import Encoder, EncoderAssets, Weights
from prrl.extractor.transformer import TransformerEncoder
from prrl.extractor.windows import Windows
from prrl.extractor.word_encoders import EMBEDDING_PARAMETER, BGRUEncoder, PCNNEncoder
from prrl.io.metadata import read_metadata, write_metadata
from prrl.utils.devices import resolve_device
from prrl.utils.errors import InputError

FORMAT_VERSION = 3
DESCRIPTION_FILE = "model.json"
_WEIGHTS_FILE = "weights.safetensors"
_PAIRS_KEY = "training_pairs"
_BATCH_TOKENS = 4096
_WORD_ENCODERS: dict[str, type[Encoder]] = {"bgru": BGRUEncoder, "pcnn": PCNNEncoder}
_FORMAT_1_GRU_NAMES = {
    "input_weight": "weight_ih",
    "hidden_weight": "weight_hh",
    "input_bias": "bias_ih",
    "hidden_bias": "bias_hh",
}


@dataclass(frozen=True)
class ModelSpec:
    """Everything that defines a classifier except its trained weights."""

    config: ClassifierConfig
    relations: list[str]  # the null relation first
    assets: EncoderAssets
    training_pairs: np.ndarray  # unique values of `hash_pairs`
    argument_names: ArgumentNames = field(default_factory=dict)  # empty in older models

    @classmethod
    def from_rows(cls, rows: Rows, config: ClassifierConfig, generated: pa.Table | None = None) -> ModelSpec:
        """Collect the relations and vocabulary of `rows` and `generated`, and load pretrained assets."""
        rows = ShardedTable.from_table(rows)
        all_rows = append_rows(rows, generated)
        assets = _WORD_ENCODERS.get(config.encoder, TransformerEncoder).load_assets(all_rows, config)
        if (table := assets.initial_weights.get(EMBEDDING_PARAMETER)) is not None:
            config = config.model_copy(update={"word_size": table.shape[1]})
        training_pairs = np.unique(rows.map_partitions(hash_pairs))
        return cls(
            config, list_relations(all_rows.group_keys), assets, training_pairs, sample_argument_names(rows)
        )


class Classifier(nn.Module):
    """A sentence encoder, a bag attention head and, optionally, an output layer for single sentences.

    Args:
        spec: The architecture, relations and pretrained assets.
        seed: Seed of the initial weights. No global random generator is changed.
    """

    def __init__(self, spec: ModelSpec, seed: int = 0) -> None:
        super().__init__()
        self.spec, config = spec, spec.config
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would also reseed CUDA
            self.encoder = _WORD_ENCODERS.get(config.encoder, TransformerEncoder)(config, spec.assets)
            max_count = config.bag_sentences if config.count_sentences else 1
            self.head = BagAttention(self.encoder.size, len(spec.relations), max_count)
            self.sentence_head = (
                nn.Linear(self.encoder.size, len(spec.relations)) if config.sentence_head else None
            )
        load_weights(self.encoder, spec.assets.initial_weights, strict=False)

    @classmethod
    def from_weights(cls, spec: ModelSpec, weights: Weights, device: str = "cpu") -> Classifier:
        """Rebuild a classifier from its `spec` and the result of `get_weights`, on auto, cpu or cuda."""
        model = cls(spec)
        load_weights(model, weights)
        return model.to(resolve_device(device))

    def encode(self, inputs: Windows) -> np.ndarray:
        """Return the encodings of `inputs`, with shape [sentence, encoder.size]."""
        encodings = np.empty((len(inputs), self.encoder.size), np.float32)
        for rows, batch in _encode_batches(self.encoder, inputs):
            encodings[rows] = batch.cpu().numpy()
        return encodings

    @torch.no_grad()
    def predict_probabilities(
        self, inputs: Windows, offsets: np.ndarray, *, frozen: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return probabilities with shapes [bag, relation] and [sentence, relation].

        Args:
            inputs: The sentences, bag after bag.
            offsets: The start of each bag, and the number of sentences.
            frozen: Whether the weights are final, so that the encoder may cache a quantized copy.
        """
        logits, sentence_logits = self.head.query.new_empty(2, len(inputs), len(self.spec.relations))
        scores = self.head.query.new_empty(len(inputs))
        with use_deterministic_kernels(self.encoder.device):
            for rows, batch in _encode_batches(
                self.encoder.encode_frozen if frozen else self.encoder, inputs
            ):
                logits[rows], scores[rows] = self.head.score_sentences(batch)
                sentence_logits[rows] = self.sentence_head(batch) if self.sentence_head else logits[rows]
            bag_logits = self.head.pool_logits(logits, scores, offsets)
        return bag_logits.softmax(1).cpu().numpy(), sentence_logits.softmax(1).cpu().numpy()

    def save(self, directory: Path) -> None:
        """Write a self-contained model to `directory`."""
        directory.mkdir(exist_ok=True)
        spec, assets = self.spec, self.spec.assets
        arrays = get_weights(self) | {_PAIRS_KEY: spec.training_pairs}
        (directory / _WEIGHTS_FILE).write_bytes(safetensors.numpy.save(arrays))
        description = {
            "config": spec.config.model_dump(mode="json"),
            "relations": spec.relations,
            "words": assets.words,
            "architecture": assets.architecture,
            "tokenizer": assets.tokenizer,
            "argument_names": spec.argument_names,
        }
        write_metadata(directory / DESCRIPTION_FILE, "model", FORMAT_VERSION, description)

    @classmethod
    def load(cls, directory: Path) -> Classifier:
        """Read a model directory of any released format version, on the CPU.

        Raises:
            InputError: If the files are missing, damaged or of a newer format version.
        """
        description = read_metadata(directory / DESCRIPTION_FILE, "model", FORMAT_VERSION)
        try:
            arrays = safetensors.numpy.load_file(directory / _WEIGHTS_FILE)
            config = ClassifierConfig.model_validate(description["config"])
            assets = EncoderAssets(
                description["words"], description["tokenizer"], description["architecture"]
            )
            pairs, names = arrays.pop(_PAIRS_KEY), description.get("argument_names", {})
            spec = ModelSpec(config, description["relations"], assets, pairs, names)
            return cls.from_weights(spec, migrate_weights(arrays))
        except Exception as error:  # the tokenizers library raises plain Exception
            raise InputError(f"the model is damaged: {error}", directory) from None


@torch.no_grad()
def _encode_batches(
    encode: Callable[[Windows], Tensor], inputs: Windows
) -> Iterator[tuple[np.ndarray, Tensor]]:
    """Yield the row indices and encodings of length-bucketed batches."""
    order = np.argsort(inputs.lengths, kind="stable")
    for batch in split_batches(inputs.lengths[order], _BATCH_TOKENS):
        yield order[batch], encode(inputs.take(order[batch]))


def migrate_weights(weights: Weights) -> Weights:
    """Convert the GRU arrays of format version 1, [direction, input, gate], to the layout of `nn.GRU`."""
    migrated = dict(weights)
    for key in weights:
        module, _, name = key.rpartition(".")
        if module.endswith("encoder.gru") and name in _FORMAT_1_GRU_NAMES:
            for array, suffix in zip(migrated.pop(key), ("_l0", "_l0_reverse"), strict=True):
                migrated[f"{module}.{_FORMAT_1_GRU_NAMES[name]}{suffix}"] = (
                    array[0] if "bias" in name else array.T
                )
    return migrated


def split_batches(sizes: np.ndarray, batch_size: int) -> list[np.ndarray]:
    """Split the indices of `sizes` into consecutive batches whose sizes sum to about `batch_size`.

    >>> split_batches(np.array([2, 2, 9, 1]), 4)
    [array([0, 1]), array([2]), array([3])]
    """
    batch_ids = ragged.compute_offsets(sizes)[:-1] // batch_size
    return np.split(np.arange(len(sizes)), np.flatnonzero(np.diff(batch_ids)) + 1) if len(sizes) else []


def get_weights(module: nn.Module) -> Weights:
    """Return a copy of the module's `state_dict` as NumPy arrays."""
    return {name: value.cpu().numpy().copy() for name, value in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Mapping[str, np.ndarray], *, strict: bool = True) -> None:
    """Call the module's `load_state_dict` with NumPy arrays."""
    module.load_state_dict({name: torch.tensor(value) for name, value in weights.items()}, strict=strict)
