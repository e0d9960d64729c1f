"""Small corpora and models for the tests of the classifier and of its commands."""

import string
from collections import Counter

import pyarrow as pa
import torch

from prrl.corpus.read import read_corpus
from prrl.datasets.relations import generate_corpus

SMALL_CLASSIFIER = {
    "word_vectors": "none",
    "word_size": 16,
    "hidden_size": 24,
    "name_size": 8,
    "dropout": 0.1,
    "adversarial": 0,
    "learning_rate": 0.01,
    "word_rate": 0.03,
    "transformer_rate": 0.003,
    "batch_bags": 20,
    "epochs": 3,
    "precision": "float32",
}


def generate_test_corpus(sentence_count, **options):
    return read_corpus(generate_corpus(sentence_count, **options).records)


def build_corpus(*records):
    """Build a corpus from (text, head, tail, relation) tuples."""
    return read_corpus(pa.table(list(zip(*records, strict=True)), ["text", "head", "tail", "relation"]))


def build_tiny_bert(directory):
    """Save a random BERT whose vocabulary is the common generated words and single letters."""
    from transformers import BertConfig, BertModel, BertTokenizer

    counts = Counter(" ".join(generate_test_corpus(500).rows["text"].to_pylist()).split())
    words = [word for word, count in counts.items() if word.islower() and count > 1]
    letters = [*string.ascii_lowercase, *(f"##{letter}" for letter in string.ascii_lowercase), *",.[]"]
    tokens = list(dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *words]))
    BertTokenizer(vocab={token: index for index, token in enumerate(tokens)}).save_pretrained(directory)
    sizes = {"hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = BertModel(BertConfig(vocab_size=len(tokens), max_position_embeddings=64, **sizes))
    model.save_pretrained(directory)
    return directory
