"""Runs an entailment model on the workers: in int8 on a CPU, if its architecture allows, or with torch."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import Any, Protocol

import numpy as np
import safetensors.numpy
from scipy.special import logsumexp, ndtr
from tokenizers import Encoding, Tokenizer

from prrl.distributed.worker_group import Runtime
from prrl.judge.cache import ScoreFunction
from prrl.judge.premises import Query
from prrl.utils.devices import resolve_device_name
from prrl.utils.errors import InputError
from prrl.utils.inference import Int8Encoder, is_supported, map_in_threads
from prrl.utils.pretrained import fetch_model_file
from prrl.utils.progress import track

_MAX_TOKENS = 192
_QUERIES_PER_CALL = {"cpu": 128, "cuda": 8192}
_ADVICE = "Name another model with --judge, or pass --no-judge"


class SequenceClassifier(Protocol):
    config: Mapping[str, Any]
    tokenizer: Tokenizer

    def classify_sequences(self, sequences: Sequence[Encoding]) -> np.ndarray:
        """Return a row for each sequence: the labels' logits, then the mean of its last hidden states."""


class Int8Classifier:
    """A DeBERTa sequence classifier on ONNX Runtime."""

    def __init__(self, name: str, config: Mapping[str, Any]) -> None:
        self.config, self.tokenizer = (
            config,
            Tokenizer.from_file(str(fetch_model_file(name, "tokenizer.json"))),
        )
        weights = safetensors.numpy.load_file(fetch_model_file(name, "model.safetensors"))
        self._encoder = Int8Encoder(config, weights)
        self._pooler, self._output = (
            (weights[f"{module}.weight"].astype(np.float32).T, weights[f"{module}.bias"])
            for module in ("pooler.dense", "classifier")
        )

    def classify_sequences(self, sequences: Sequence[Encoding]) -> np.ndarray:
        return np.array(map_in_threads(self._classify_sequence, sequences))

    def _classify_sequence(self, sequence: Encoding) -> np.ndarray:
        states = self._encoder.encode_embeddings(
            self._encoder.word_embeddings[sequence.ids], sequence.type_ids
        )
        hidden = states[0] @ self._pooler[0] + self._pooler[1]
        logits = hidden * ndtr(hidden) @ self._output[0] + self._output[1]  # x Φ(x) is GELU
        return np.r_[logits, states.mean(0)]


class EntailmentModel:
    """A sequence classifier with an `entailment` label."""

    def __init__(self, name: str, device: str) -> None:
        self._classifier = _load_classifier(name, resolve_device_name(device))
        labels = {int(index): label for index, label in self._classifier.config.get("id2label", {}).items()}
        self._is_entailment = np.array([labels[i].lower().startswith("entail") for i in range(len(labels))])
        if self._is_entailment.sum() != 1 or len(labels) < 2:
            raise InputError(f"the model has no `entailment` label. {_ADVICE}", name)
        tokenizer = self._classifier.tokenizer
        tokenizer.no_padding()
        tokenizer.enable_truncation(_MAX_TOKENS)
        tokenizer.encode_special_tokens = True  # "[SEP]" in a sentence is text

    def score_queries(self, queries: Sequence[Query]) -> np.ndarray:
        """Return a row for each query: its entailment logit, then its encoding."""
        sequences = self._classifier.tokenizer.encode_batch_fast(list(queries))
        results = self._classifier.classify_sequences(sequences)
        if not np.isfinite(results).all():
            raise InputError("the judge's outputs are not finite; if float16 overflows, pass --device cpu")
        logits, encodings = np.split(results, [len(self._is_entailment)], axis=1)
        return np.c_[
            logits[:, self._is_entailment] - logsumexp(logits[:, ~self._is_entailment], 1, keepdims=True),
            encodings,
        ]


def create_entailment_scorer(runtime: Runtime, name: str, device: str) -> ScoreFunction:
    """Load the model on every worker. Batches do not depend on the number of workers."""
    models = runtime.create_group(EntailmentModel, [(name, device)] * runtime.world_size)
    call_size = _QUERIES_PER_CALL[get_worker_device(runtime, device)]

    def score_queries(queries: Sequence[Query]) -> np.ndarray:
        order = np.argsort([len(premise) + len(hypothesis) for premise, hypothesis in queries], kind="stable")
        calls = list(batched((queries[index] for index in order), call_size, strict=False))
        workers = models.select_workers(number % len(models) for number in range(len(calls)))
        results = workers.stream_each(EntailmentModel.score_queries, zip(calls))
        results = track(results, f"Judging {len(queries):,} sentences", len(calls))
        return np.concatenate(list(results))[np.argsort(order)]

    return score_queries


def get_worker_device(runtime: Runtime, device: str) -> str:
    """Return cuda if `device` resolves to a GPU on every worker, and cpu otherwise."""
    devices = runtime.create_group(resolve_device_name, [(device,)] * runtime.world_size).run_all(str)
    return "cpu" if "cpu" in devices else "cuda"


def _load_classifier(name: str, device: str) -> SequenceClassifier:
    if device == "cpu":
        # transformers reads more layouts of files, and explains what is wrong with the others.
        with suppress(Exception):  # the tokenizers library raises plain Exception
            config = json.loads(fetch_model_file(name, "config.json").read_bytes())
            if config["model_type"] == "deberta-v2" and is_supported(config):
                return Int8Classifier(name, config)
    from prrl.judge.torch_classifier import TorchClassifier  # slow to import

    try:
        return TorchClassifier(name, device)
    except InputError as error:
        raise InputError(f"{error.cause}\n{_ADVICE}", name) from None
