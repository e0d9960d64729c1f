"""Named-entity models with known answers."""

import re

import torch

from prrl.alignment.entity_types import TypedSpan


def build_span_finder(types):
    """Return a SpanFinder that finds the longest of the names in `types`, which maps names to types."""
    pattern = re.compile("|".join(rf"\b{re.escape(name)}\b" for name in sorted(types, key=len, reverse=True)))
    return lambda texts: [[TypedSpan(*m.span(), types[m[0]]) for m in pattern.finditer(t)] for t in texts]


def build_ner_model(directory, labels, **settings):
    """Save a token classifier that gives each token its entry of `labels`, or else `O`."""
    from transformers import BertConfig, BertForTokenClassification, BertTokenizer

    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *labels]
    vocabulary = {token: index for index, token in enumerate(tokens)}
    BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(directory)
    names = list(dict.fromkeys(["O", *labels.values()]))
    sizes = {
        "hidden_size": len(names),
        "num_hidden_layers": 1,
        "intermediate_size": 4,
        "num_attention_heads": 1,
    } | settings
    config = BertConfig(
        vocab_size=len(tokens), max_position_embeddings=32, id2label=dict(enumerate(names)), **sizes
    )
    model, identity = BertForTokenClassification(config).requires_grad_(False), torch.eye(len(names))
    embeddings = model.bert.embeddings
    embeddings.word_embeddings.weight.copy_(identity[[names.index(labels.get(t, "O")) for t in tokens]])
    model.classifier.weight.copy_(identity)
    model.save_pretrained(directory)
    return str(directory)
