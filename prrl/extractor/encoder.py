"""The interface of sentence encoders."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor, nn

from prrl.corpus.sharding import ShardedTable
from prrl.extractor.config import ClassifierConfig
from prrl.extractor.windows import Windows

type Weights = dict[str, np.ndarray]


@dataclass(frozen=True)
class EncoderAssets:
    """Vocabulary and pretrained data, loaded once so that workers and saved models need no source files."""

    words: list[str] = field(default_factory=list)
    tokenizer: str | None = None  # serialized by the tokenizers library
    architecture: dict[str, Any] | None = None  # a transformers config
    initial_weights: Weights = field(default_factory=dict)


class Encoder(nn.Module, ABC):
    """Maps a sentence and its two entities to a vector of length `size`, deterministically."""

    size: int

    def __init__(self, config: ClassifierConfig, assets: EncoderAssets) -> None:
        super().__init__()
        self.config = config

    @staticmethod
    @abstractmethod
    def load_assets(rows: ShardedTable, config: ClassifierConfig) -> EncoderAssets: ...

    @abstractmethod
    def prepare(self, rows: pa.Table) -> Windows:
        """Tokenize and crop the sentences."""

    @abstractmethod
    def embed_tokens(self, windows: Windows) -> Tensor:
        """Return one embedding per token."""

    @abstractmethod
    def encode_embeddings(self, embeddings: Tensor, windows: Windows) -> Tensor:
        """Return one encoding per sentence."""

    @abstractmethod
    def get_learning_rate(self, parameter_name: str) -> float: ...

    def forward(self, windows: Windows, embeddings: Tensor | None = None) -> Tensor:
        """Encode the sentences. Adversarial training passes perturbed `embeddings`."""
        embeddings = self.embed_tokens(windows) if embeddings is None else embeddings
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self._uses_bfloat16()):
            return self.encode_embeddings(embeddings, windows).float()

    def encode_frozen(self, windows: Windows) -> Tensor:
        """Encode the sentences with weights that will not change again."""
        return self(windows)

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    def to_indices(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, dtype=torch.long, device=self.device)

    def _uses_bfloat16(self) -> bool:
        """`auto` requires hardware support, because emulated bfloat16 is much slower than float32."""
        if self.config.precision != "auto":
            return self.config.precision == "bfloat16"
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        # Stored models have always predicted in float32 on a CPU without AMX.
        features = ("amx_bf16", "avx512_bf16") if torch.is_grad_enabled() else ("amx_bf16",)
        return any(map(torch.cpu.get_capabilities().get, features))
