"""Sentence encoders over word and position embeddings: the paper's BGRU, and PCNN."""

import numpy as np
import pyarrow as pa
import torch
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from prrl.corpus import ragged
from prrl.corpus.schema import find_indices
from prrl.corpus.sharding import ShardedTable
from prrl.corpus.tokens import Tokens, count_words, tokenize
from prrl.extractor.attention import pool_with_attention
from prrl.extractor.config import NO_VECTORS, ClassifierConfig
from prrl.extractor.convolution import SEGMENTS_PER_SENTENCE, PooledConvolution
from prrl.extractor.encoder import Encoder, EncoderAssets
from prrl.extractor.windows import DISTANCE_COUNT, MAX_DISTANCE, UNKNOWN_WORD, Windows, crop_windows
from prrl.extractor.word_vectors import load_word_vectors, split_subwords

EMBEDDING_PARAMETER = "words.weight"


class WordEncoder(Encoder):
    """The common input layer. Its embedding table has a row per word, then one per subword of a tokenizer."""

    def __init__(self, config: ClassifierConfig, assets: EncoderAssets) -> None:
        super().__init__(config, assets)
        self.vocabulary = pa.array(assets.words, pa.string())
        self.tokenizer = Tokenizer.from_str(assets.tokenizer) if assets.tokenizer else None
        subword_count = self.tokenizer.get_vocab_size() if self.tokenizer else 0
        self.words = nn.Embedding(len(self.vocabulary) + subword_count, config.word_size, sparse=True)
        nn.init.normal_(self.words.weight, std=0.1)
        self.head_distances = nn.Embedding(DISTANCE_COUNT, config.position_size)
        self.tail_distances = nn.Embedding(DISTANCE_COUNT, config.position_size)
        self.input_size = config.word_size + 2 * config.position_size

    @staticmethod
    def load_assets(rows: ShardedTable, config: ClassifierConfig) -> EncoderAssets:
        words = _build_vocabulary(rows, config.max_words)
        if config.word_vectors == NO_VECTORS:
            return EncoderAssets(words)
        words, table, tokenizer = load_word_vectors(words, config)
        return EncoderAssets(words, tokenizer, initial_weights={EMBEDDING_PARAMETER: table})

    def prepare(self, rows: pa.Table) -> Windows:
        return crop_windows(*self._look_up_ids(tokenize(rows)), self.config.context, self.config.max_tokens)

    def _look_up_ids(self, tokens: Tokens) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return embedding ids, sentence offsets and entity spans. Unknown words are split into subwords."""
        word_ids = find_indices(tokens.words, self.vocabulary, UNKNOWN_WORD)
        if self.tokenizer is None:
            return word_ids[tokens.ids], tokens.offsets, tokens.spans
        unknown = np.flatnonzero(word_ids == UNKNOWN_WORD)
        subwords, subword_offsets = split_subwords(tokens.words.take(unknown).to_pylist(), self.tokenizer)
        lengths = np.ones(len(word_ids), np.int64)
        lengths[unknown] = np.maximum(np.diff(subword_offsets), 1)
        ids, id_offsets = np.repeat(word_ids, lengths), ragged.compute_offsets(lengths)
        starts = id_offsets[unknown][ragged.get_segment_ids(subword_offsets)]
        ids[starts + ragged.get_segment_positions(subword_offsets)] = subwords + len(self.vocabulary)

        indices, token_starts = ragged.select_segments(id_offsets, tokens.ids)
        offsets = token_starts[tokens.offsets]
        spans = token_starts[tokens.offsets[:-1, None] + tokens.spans] - offsets[:-1, None]
        return ids[indices], offsets, spans.astype(np.int32)

    def embed_tokens(self, windows: Windows) -> Tensor:
        return self.words(self.to_indices(windows.tokens))

    def append_positions(self, embeddings: Tensor, windows: Windows) -> Tensor:
        """Append the embeddings of each token's distances to the head and the tail."""
        to_head, to_tail = self.to_indices(windows.distances).T
        return torch.cat([embeddings, self.head_distances(to_head), self.tail_distances(to_tail)], 1)

    def get_learning_rate(self, parameter_name: str) -> float:
        return self.config.word_rate if parameter_name == EMBEDDING_PARAMETER else self.config.learning_rate


class BGRUEncoder(WordEncoder):
    """A bidirectional GRU with word attention (Zhou et al. 2016)."""

    def __init__(self, config: ClassifierConfig, assets: EncoderAssets) -> None:
        super().__init__(config, assets)
        self.size = config.hidden_size
        self.gru = nn.GRU(self.input_size, self.size, bidirectional=True)
        self.query = nn.Parameter(torch.zeros(self.size))

    def encode_embeddings(self, embeddings: Tensor, windows: Windows) -> Tensor:
        run = self.run_cells if self.device.type == "cpu" else self.run_packed
        states = run(self.append_positions(embeddings, windows), windows).float()
        return pool_with_attention(states, (states.tanh() @ self.query).float(), windows.offsets).tanh()

    def run_packed(self, inputs: Tensor, windows: Windows) -> Tensor:
        """Return each token's sum of the forward and backward states, from one call to `nn.GRU`."""
        order, batch_sizes = _pack_tokens(windows, reverse=False)
        packed = PackedSequence(inputs[self.to_indices(order)], torch.tensor(batch_sizes))
        with torch.autocast("cuda", enabled=False):  # float16 in cuDNN would need loss scaling
            forward, backward = self.gru(packed)[0].data.chunk(2, 1)
        return (forward + backward)[self.to_indices(np.argsort(order))]

    def run_cells(self, inputs: Tensor, windows: Windows) -> Tensor:
        """Equivalent to `run_packed`, with a faster backward pass on a CPU."""
        outputs = []
        for reverse, weights in zip((False, True), self.gru.all_weights, strict=True):
            order, batch_sizes = _pack_tokens(windows, reverse)
            states = [inputs.new_zeros(len(windows), self.size)]
            for step_inputs in inputs.index_select(0, self.to_indices(order)).split(batch_sizes):
                states.append(torch.gru_cell(step_inputs, states[-1][: len(step_inputs)], *weights))
            outputs.append(torch.cat(states[1:]).index_select(0, self.to_indices(np.argsort(order))))
        return outputs[0] + outputs[1]


class PCNNEncoder(WordEncoder):
    """A convolution, max-pooled before, between and after the entities (Zeng et al. 2015).

    With `name_size` > 0, a linear layer over the two entity names adds features of their types.
    """

    def __init__(self, config: ClassifierConfig, assets: EncoderAssets) -> None:
        super().__init__(config, assets)
        self.size = SEGMENTS_PER_SENTENCE * config.hidden_size + config.name_size
        self.convolution = PooledConvolution(self.input_size, config.hidden_size)
        self.names = nn.Linear(2 * config.word_size, config.name_size) if config.name_size else None

    def encode_embeddings(self, embeddings: Tensor, windows: Windows) -> Tensor:
        sentence_ids = ragged.get_segment_ids(windows.offsets)
        segments = SEGMENTS_PER_SENTENCE * sentence_ids + (windows.distances > MAX_DISTANCE).sum(1)
        features = self.convolution(self.append_positions(embeddings, windows), segments)
        if self.names is None:
            return features
        name_features = self.names(self._embed_names(embeddings, windows, sentence_ids)).relu()
        return torch.cat([features, name_features], 1)

    def _embed_names(self, embeddings: Tensor, windows: Windows, sentence_ids: np.ndarray) -> Tensor:
        """Sum the head's embeddings and the tail's, each divided by the square root of its token count."""
        tokens, entities = np.nonzero(windows.distances == MAX_DISTANCE)
        names = 2 * sentence_ids[tokens] + entities
        words = embeddings.index_select(0, self.to_indices(tokens))
        words = words * words.new_tensor(np.bincount(names)[names, None] ** -0.5)
        sums = words.new_zeros(2 * len(windows), words.shape[1]).index_add(0, self.to_indices(names), words)
        return sums.view(len(windows), -1)


def _pack_tokens(windows: Windows, reverse: bool) -> tuple[np.ndarray, list[int]]:
    """Return the token order of a PackedSequence (by step, then longest sentence) and its batch sizes."""
    lengths = np.repeat(windows.lengths, windows.lengths)
    positions = ragged.get_segment_positions(windows.offsets)
    steps = lengths - 1 - positions if reverse else positions
    return np.lexsort((-lengths, steps)), np.bincount(steps).tolist()


def _build_vocabulary(rows: ShardedTable, max_words: int) -> list[str]:
    """Words that occur once are excluded, so that the embeddings for unknown words are trained."""
    word_counts = pa.concat_tables(rows.partitions.run_all(count_words))
    words = word_counts["word"].combine_chunks().dictionary_encode()
    counts = np.bincount(words.indices.to_numpy(), word_counts["count"].to_numpy())
    ranked = np.argsort(-counts, kind="stable")[: min(max_words, np.count_nonzero(counts > 1))]
    return ["<unknown>", *words.dictionary.take(ranked).to_pylist()]
