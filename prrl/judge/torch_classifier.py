"""Runs any sequence classifier of transformers: in float16 on a GPU, and in float32 on a CPU."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from tokenizers import Encoding

from prrl.utils.errors import InputError
from prrl.utils.pretrained import load_pretrained

_BATCH_TOKENS = {"cpu": 768, "cuda": 32_768}


class TorchClassifier:
    def __init__(self, name: str, device: str) -> None:
        model, wrapper = load_pretrained(name, "AutoModelForSequenceClassification")
        if not hasattr(wrapper, "backend_tokenizer"):
            raise InputError("this model has no fast tokenizer", name)
        self.config, self.tokenizer = model.config.to_dict(), wrapper.backend_tokenizer
        self._model = model.to(device, torch.float16 if device == "cuda" else torch.float32)
        self._device, self._padding_id = device, wrapper.pad_token_id or 0
        self._has_types = self.config.get("type_vocab_size", 0) > 1

    @torch.inference_mode()
    def classify_sequences(self, sequences: Sequence[Encoding]) -> np.ndarray:
        """Sequences of similar length share a batch."""
        lengths = np.fromiter(map(len, sequences), int)
        order = remaining = np.argsort(-lengths, kind="stable")
        results = []
        while len(remaining):
            length = int(lengths[remaining[0]])
            batch, remaining = np.split(remaining, [_BATCH_TOKENS[self._device] // length])
            mask = np.arange(length) < lengths[batch, None]
            inputs = {"attention_mask": mask, "input_ids": np.full(mask.shape, self._padding_id)}
            inputs["input_ids"][mask] = list(chain.from_iterable(sequences[i].ids for i in batch))
            if self._has_types:
                inputs["token_type_ids"] = np.zeros(mask.shape, int)
                inputs["token_type_ids"][mask] = list(
                    chain.from_iterable(sequences[i].type_ids for i in batch)
                )
            if self.config["model_type"] == "deberta-v2":
                _limit_relative_positions(self._model.deberta.encoder, length)
            tensors = {
                name: torch.tensor(array, device=self._device).long() for name, array in inputs.items()
            }
            results.append(self._classify_batch(tensors))
        return torch.cat(results).cpu().numpy()[np.argsort(order)]

    def _classify_batch(self, inputs: dict[str, torch.Tensor]) -> torch.Tensor:
        states = []
        with self._model.base_model.register_forward_hook(lambda _, __, output: states.append(output[0])):
            logits = self._model(**inputs).logits
        weights = inputs["attention_mask"] / inputs["attention_mask"].sum(1, keepdim=True)
        return torch.cat([logits.float(), torch.einsum("st,stf->sf", weights, states[0].float())], 1)


def _limit_relative_positions(encoder: Any, length: int) -> None:
    """DeBERTa projects all its relative positions in every layer, though a batch uses only ±`length`."""
    if encoder.relative_attention:
        full = type(encoder).get_rel_embedding(encoder)
        center = len(full) // 2
        span = min(length, center)
        encoder.get_rel_embedding = lambda: full[center - span : center + span]
        for layer in encoder.layer:
            layer.attention.self.pos_ebd_size = span
