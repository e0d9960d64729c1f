"""Pretrained word vectors, from a file or from the input layer of a Hugging Face model."""

from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors
from tokenizers import Tokenizer

from prrl.corpus import ragged
from prrl.extractor.config import ClassifierConfig
from prrl.extractor.vector_files import SUFFIXES, read_vectors
from prrl.utils.errors import InputError
from prrl.utils.pretrained import fetch_model_file

_TARGET_STD = 0.5  # every source is scaled to it, so that one learning rate suits them all
_MAX_SUBWORDS = 8


class WordVectors(NamedTuple):
    words: list[str]
    table: np.ndarray  # a row per word, then one per subword of the tokenizer
    tokenizer: str | None = None


def load_word_vectors(words: list[str], config: ClassifierConfig) -> WordVectors:
    """Load vectors for the corpus's `words` and for the vocabulary of `config.word_vectors`."""
    source = Path(config.word_vectors)
    if source.is_file() or (source.suffix in SUFFIXES and not source.is_dir()):
        return _load_from_file(source, words, config.max_words)
    return _load_from_model(config.word_vectors, words, config.word_size)


def split_subwords(words: list[str], tokenizer: Tokenizer) -> tuple[np.ndarray, np.ndarray]:
    """Return the ids of each word's first subwords, and their offsets."""
    # Some tokenizers mark the start of a word by its leading space.
    encodings = tokenizer.encode_batch_fast([f" {word}" for word in words], add_special_tokens=False)
    subwords = [encoding.ids[:_MAX_SUBWORDS] for encoding in encodings]
    lengths = np.fromiter(map(len, subwords), np.int64)
    return np.fromiter(chain.from_iterable(subwords), np.int32), ragged.compute_offsets(lengths)


def _load_from_file(path: Path, words: list[str], max_words: int) -> WordVectors:
    found = read_vectors(path, set(words), max_words)
    words = list(dict.fromkeys([*words, *found]))
    vectors = np.stack(list(found.values()))
    table = _draw_noise(len(words), vectors.shape[1])
    row_of = {word: row for row, word in enumerate(words)}
    table[[row_of[word] for word in found]] = _rescale_vectors(vectors)
    return WordVectors(words, table)


def _load_from_model(name: str, words: list[str], size: int) -> WordVectors:
    """Initialize a word as the scaled sum of its subwords, plus noise that separates unknown words."""
    tokenizer, embeddings = _read_input_embeddings(name)
    subword_table = _rescale_vectors(_project_pca(embeddings[: tokenizer.get_vocab_size()], size))
    subwords, offsets = split_subwords(words, tokenizer)
    lengths, word_ids = np.diff(offsets), ragged.get_segment_ids(offsets)
    unknown = tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or "<unk>")
    known = subwords != unknown
    table = _draw_noise(len(words), subword_table.shape[1])
    terms = subword_table[subwords[known]] / np.sqrt(lengths[word_ids[known], None])
    np.add.at(table, word_ids[known], terms)
    is_single_subword = (lengths == 1) & (np.bincount(word_ids, known, len(words)) == 1)
    rows = np.union1d([0], np.flatnonzero(~is_single_subword))  # other words use the row of their subword
    table = np.vstack([table[rows], subword_table])
    return WordVectors([words[row] for row in rows], table, tokenizer.to_str())


def _read_input_embeddings(name: str) -> tuple[Tokenizer, np.ndarray]:
    """Read the model's files directly, since importing transformers takes longer than an epoch."""
    try:
        tokenizer = Tokenizer.from_file(str(fetch_model_file(name, "tokenizer.json")))
        with safetensors.safe_open(fetch_model_file(name, "model.safetensors"), "pt") as file:
            shapes = {key: file.get_slice(key).get_shape() for key in file.keys()}  # noqa: SIM118
            tables = [k for k, s in shapes.items() if len(s) == 2 and s[0] >= tokenizer.get_vocab_size()]
            embeddings = file.get_tensor(min(tables, key=lambda key: ("word" not in key, shapes[key])))
    except Exception as error:  # the tokenizers library raises plain Exception
        raise InputError(
            f"cannot load word vectors from this model ({error}); "
            "pass --word-vectors with a GloVe or word2vec file, a model directory, or none",
            name,
        ) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer, embeddings.float().numpy()


def _project_pca(vectors: np.ndarray, size: int) -> np.ndarray:
    centred = vectors - vectors.mean(0)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True)
    _, axes = np.linalg.eigh(centred.T @ centred)
    return centred @ axes[:, ::-1][:, :size]


def _rescale_vectors(vectors: np.ndarray) -> np.ndarray:
    return vectors * (_TARGET_STD / (vectors.std() or 1))


def _draw_noise(row_count: int, size: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal((row_count, size), np.float32) * (_TARGET_STD / 5)
