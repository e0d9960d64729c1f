"""Training targets for the text models that need nothing but the corpus."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.label_model.sentences import Sentences
from prrl.label_model.text_model import MAX_EXAMPLES, Examples, sample_relations
from prrl.utils.random import mix_key

_NEGATIVES_PER_ROW = 3


def build_contrastive_examples(sentences: Sentences, seed: int) -> Examples:
    """Label a relation's sentences 1, and an equal weight of sentences about pairs without it 0.

    Each bag has a total weight of 1, since large bags hold most of the wrong labels.
    """
    claims, labels, weights = sentences.claims, sentences.labels, 1 / sentences.bag_sizes
    claims = claims[sample_relations(labels[claims], MAX_EXAMPLES // (1 + _NEGATIVES_PER_ROW), seed)]
    relations, odds = np.tile(labels[claims], _NEGATIVES_PER_ROW), np.sqrt(weights)
    negatives = np.random.default_rng(seed).choice(len(labels), len(relations), p=odds / odds.sum())
    facts = sentences.bags.first_rows
    known = pa.array(mix_key(sentences.pair_keys[facts], labels[facts]))
    is_unrelated = ~np.asarray(pc.is_in(mix_key(sentences.pair_keys[negatives], relations), known))
    negatives, relations = negatives[is_unrelated], relations[is_unrelated]
    negative_weights = np.tile(weights[claims], _NEGATIVES_PER_ROW)[is_unrelated]
    totals = np.bincount(relations, negative_weights, len(sentences.relations))
    negative_weights *= sentences.sum_by_relation(weights[claims], claims)[relations] / totals[relations]
    return Examples(
        np.r_[claims, negatives],
        np.r_[labels[claims], relations],
        np.r_[np.ones(len(claims)), np.zeros(len(negatives))],
        np.r_[weights[claims], negative_weights],
    )


def build_bag_size_examples(sentences: Sentences) -> Examples:
    """Label the sentences of small bags high: a pair's only sentence is likelier to state the fact."""
    claims, inverse_sizes = sentences.claims, 1 / sentences.bag_sizes
    odds = (inverse_sizes / sentences.average_by_relation(inverse_sizes)[sentences.labels])[claims]
    return Examples(claims, sentences.labels[claims], odds / (odds + 1), (odds + 1) / 2)
