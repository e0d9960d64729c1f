"""A Hugging Face encoder, with markers around the entities (Baldini Soares et al. 2019)."""

import json
from itertools import chain
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn

from prrl.corpus import ragged
from prrl.corpus.schema import SPAN_COLUMNS
from prrl.corpus.sharding import ShardedTable
from prrl.extractor.config import ClassifierConfig
from prrl.extractor.encoder import Encoder, EncoderAssets
from prrl.extractor.windows import Windows, crop_windows
from prrl.utils.errors import InputError
from prrl.utils.pretrained import load_pretrained

if TYPE_CHECKING:
    from prrl.utils.inference import Int8Encoder

# Markers have separate embeddings and negative ids, so no text tokenizes to them.
_MARKERS = np.array([-1, -2, -3, -4], np.int32)  # in the order of SPAN_COLUMNS
_INITIAL_MARKERS = "@", "@", "#", "#"  # pretrained embeddings converge faster than random ones
_TOKENIZER_BATCH_ROWS = 4096
_CPU_BUCKET_SIZE = 8

_int8_backbones: WeakKeyDictionary[nn.Module, Int8Encoder | None] = WeakKeyDictionary()


class TransformerEncoder(Encoder):
    def __init__(self, config: ClassifierConfig, assets: EncoderAssets) -> None:
        from transformers import AutoConfig, AutoModel

        super().__init__(config, assets)
        assert assets.architecture and assets.tokenizer
        architecture = AutoConfig.for_model(**assets.architecture)
        # With these two options fixed, a model directory cannot select code to run.
        self.backbone = AutoModel.from_config(
            architecture, attn_implementation="eager", trust_remote_code=False, dtype=torch.float32
        ).eval()  # its dropout would depend on the world size
        table = self.backbone.get_input_embeddings()
        table.sparse = True
        self.markers = nn.Parameter(0.02 * torch.randn(len(_MARKERS), table.embedding_dim))
        self.size = (2 if config.pooling == "markers" else 3) * architecture.hidden_size
        self.tokenizer = Tokenizer.from_str(assets.tokenizer)
        self.tokenizer.encode_special_tokens = True  # "[SEP]" in a sentence is text
        probe = self.tokenizer.encode("a")
        text_positions = np.flatnonzero(np.logical_not(probe.special_tokens_mask))
        self.prefix_ids, self.suffix_ids = probe.ids[: text_positions[0]], probe.ids[text_positions[-1] + 1 :]
        # RoBERTa's positions start at 2.
        capacity = (
            getattr(architecture, "max_position_embeddings", 512) - 2 - len(self.prefix_ids + self.suffix_ids)
        )
        self.limit = min(config.max_tokens, capacity)

    @staticmethod
    def load_assets(rows: ShardedTable, config: ClassifierConfig) -> EncoderAssets:
        try:
            backbone, wrapper = load_pretrained(config.encoder, "AutoModel")
        except InputError as error:
            cause = f"--encoder must be bgru, pcnn or a Hugging Face model; {error.cause}"
            raise InputError(cause, config.encoder) from None
        if (tokenizer := getattr(wrapper, "backend_tokenizer", None)) is None:
            raise InputError("this model has no fast tokenizer", config.encoder)
        if backbone.config.is_encoder_decoder:
            raise InputError("this model has a decoder; name an encoder such as BERT", config.encoder)
        tokenizer.no_padding()
        tokenizer.no_truncation()
        # The pooler is unused. If the checkpoint lacks it, its weights come from the global generator.
        state = {name: value for name, value in backbone.state_dict().items() if "pooler." not in name}
        weights = {f"backbone.{name}": value.numpy() for name, value in state.items()}
        marker_ids = [tokenizer.encode(text, add_special_tokens=False).ids[-1] for text in _INITIAL_MARKERS]
        weights["markers"] = backbone.get_input_embeddings().weight[marker_ids].detach().numpy()
        return EncoderAssets([], tokenizer.to_str(), json.loads(backbone.config.to_json_string()), weights)

    def prepare(self, rows: pa.Table) -> Windows:
        starts = range(0, len(rows) or 1, _TOKENIZER_BATCH_ROWS)
        parts = [self._tokenize_with_markers(rows.slice(start, _TOKENIZER_BATCH_ROWS)) for start in starts]
        tokens, lengths, spans = map(np.concatenate, zip(*parts, strict=True))
        offsets = ragged.compute_offsets(lengths)
        windows = crop_windows(tokens, offsets, spans, self.config.context, self.limit)
        ends = [windows.offsets[:-1]] * len(self.prefix_ids) + [windows.offsets[1:]] * len(self.suffix_ids)
        indices = np.array(ends, np.int64).T.ravel()
        tokens = np.insert(windows.tokens, indices, np.tile(self.prefix_ids + self.suffix_ids, len(rows)))
        return Windows(tokens[:, None], ragged.compute_offsets(windows.lengths + len(ends)))

    def _tokenize_with_markers(self, rows: pa.Table) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return token ids with markers inserted, sentence lengths, and spans that include the markers."""
        encodings = self.tokenizer.encode_batch(rows["text"].to_pylist(), add_special_tokens=False)
        tokens = np.fromiter(chain.from_iterable(e.ids for e in encodings), np.int32)
        characters = np.fromiter(chain.from_iterable(e.offsets for e in encodings), (np.int64, 2))
        offsets = ragged.compute_offsets(np.fromiter(map(len, encodings), np.int64))
        edges = np.stack([rows[name].to_numpy() for name in SPAN_COLUMNS], axis=1).clip(0)

        # With the sentence index in the high bits, one search finds the span edges of all sentences.
        starts, ends = characters.T + (ragged.get_segment_ids(offsets) << 32)
        edges = edges + (np.arange(len(rows))[:, None] << 32)
        opens = np.searchsorted(ends, edges[:, ::2], "right")
        closes = np.maximum(np.searchsorted(starts, edges[:, 1::2]), opens)
        indices = np.stack([opens, closes], axis=2).ravel()
        # Where two entities touch, one closes before the other opens.
        order = np.lexsort((edges.ravel(), indices))
        tokens = np.insert(tokens, indices[order], np.tile(_MARKERS, len(rows))[order])
        offsets = offsets + len(_MARKERS) * np.arange(len(offsets))
        spans = (indices + np.argsort(order)).reshape(edges.shape) - offsets[:-1, None] + [0, 1, 0, 1]
        return tokens, np.diff(offsets), spans.astype(np.int32)

    def embed_tokens(self, windows: Windows) -> Tensor:
        tokens = self.to_indices(windows.tokens)
        embeddings = self.backbone.get_input_embeddings()(tokens.clamp(min=0))
        markers = nn.functional.embedding((-1 - tokens).clamp(min=0), self.markers)
        return torch.where(tokens[:, None] < 0, markers, embeddings)

    def encode_embeddings(self, embeddings: Tensor, windows: Windows) -> Tensor:
        """On a CPU, training batches are split into length buckets, to minimize padding."""
        if self.device.type != "cpu" or not torch.is_grad_enabled():
            return self._encode_bucket(embeddings, windows, np.arange(len(windows)))
        order = np.argsort(windows.lengths, kind="stable")
        buckets = np.array_split(order, -(-len(order) // _CPU_BUCKET_SIZE))
        encodings = torch.cat([self._encode_bucket(embeddings, windows, bucket) for bucket in buckets])
        return encodings[self.to_indices(np.argsort(order))]

    def _encode_bucket(self, embeddings: Tensor, windows: Windows, sentences: np.ndarray) -> Tensor:
        lengths = windows.lengths[sentences, None]
        steps = np.arange(lengths.max())
        indices = windows.offsets[sentences, None] + np.minimum(steps, lengths - 1)
        is_token = steps < lengths
        # A copy to a GPU waits for its queued kernels, so all copies precede the backbone.
        index_tensor, mask = self.to_indices(indices), self.to_indices(is_token)
        weights = embeddings.new_tensor(self._compute_pooling_weights(windows.tokens[indices], is_token))
        inputs = nn.functional.embedding(index_tensor, embeddings)
        return (weights @ self.backbone(inputs_embeds=inputs, attention_mask=mask).last_hidden_state).flatten(
            1
        )

    def _compute_pooling_weights(self, tokens: np.ndarray, is_token: np.ndarray) -> np.ndarray:
        """Return [sentence, part, token]. The parts are the head, the tail and, for `spans`, the sentence."""
        is_marker = tokens[:, None] == _MARKERS[:, None]
        parts = is_marker[:, ::2]
        if self.config.pooling == "spans":
            is_closed = is_marker[:, 1::2].cumsum(2) > is_marker[:, 1::2]
            parts = (
                np.concatenate([(parts.cumsum(2) > 0) & ~is_closed, is_token[:, None]], 1) & is_token[:, None]
            )
        return (parts / parts.sum(2, keepdims=True).clip(1)).astype(np.float32)

    def encode_frozen(self, windows: Windows) -> Tensor:
        """Use int8 where it is configured and supported. The weights are quantized on the first call."""
        if not self.config.int8_inference or self.device.type != "cpu":
            return self(windows)
        from prrl.utils.inference import Int8Encoder, is_supported, map_in_threads  # slow to import

        if self not in _int8_backbones:
            architecture = self.backbone.config.to_dict()
            weights = {name: value.numpy() for name, value in self.backbone.state_dict().items()}
            _int8_backbones[self] = Int8Encoder(architecture, weights) if is_supported(architecture) else None
        if (backbone := _int8_backbones[self]) is None:
            return self(windows)
        embeddings = self.embed_tokens(windows).detach().numpy()

        def encode_sentence(index: int) -> np.ndarray:
            span = slice(*windows.offsets[index : index + 2])
            tokens = windows.tokens[None, span]
            [weights] = self._compute_pooling_weights(tokens, np.ones(tokens.shape, bool))
            return (weights @ backbone.encode_embeddings(embeddings[span])).ravel()

        return torch.from_numpy(np.stack(map_in_threads(encode_sentence, range(len(windows)))))

    def get_learning_rate(self, parameter_name: str) -> float:
        if parameter_name.endswith("word_embeddings.weight"):
            return self.config.word_rate
        is_pretrained = parameter_name.startswith("backbone.")
        return self.config.transformer_rate if is_pretrained else self.config.learning_rate
