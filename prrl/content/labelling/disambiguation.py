"""Naive Bayes filtering of spurious matches by their context.

Every match of a decoy query is spurious by construction. The ratio of decoy matches to real matches in a
context therefore estimates the probability that a real match there is spurious.
"""

import numpy as np

from prrl.content.labelling.collectives import Collective, all_reduce_sum
from prrl.content.labelling.queries import Queries
from prrl.content.labelling.tokens import Tokens, hash_rows

_PRIOR_MATCHES = 5  # pseudo-count that smooths each estimate towards the coarser one


def estimate_spurious_probability(
    tokens: Tokens, queries: Queries, capital: np.ndarray, mentions: np.ndarray
) -> Collective[np.ndarray]:
    """Return the probability for each mention. `capital` marks the queries with a capitalized value."""
    query, first, last = mentions["query"], mentions["start"], mentions["end"] - 1
    path, decoy, word = queries.path[query], queries.weight[query], tokens.key

    def estimate_ratio(group: np.ndarray, coarser: np.ndarray | float) -> Collective[np.ndarray]:
        decoy_count, real_count = yield from all_reduce_sum(group, decoy, decoy == 0)
        return (decoy_count + _PRIOR_MATCHES * coarser) / (real_count + _PRIOR_MATCHES)

    # A name written in lower case may be a common noun; one beside another capital may be another name.
    lost_capital = capital[query] & ~tokens.capital[first]
    before = tokens.get_neighbours(tokens.capital, first, -1)
    after = tokens.get_neighbours(tokens.capital, last, 1)
    beside_capital = ((before == 1) | (after == 1)) & (mentions["coverage"] < 1)
    kind = hash_rows(path, mentions["kind"], lost_capital, beside_capital)
    prior = yield from estimate_ratio(kind, (yield from estimate_ratio(path, 1e-3)))

    probability = prior.copy()
    context = tokens.get_neighbours(word, first, -1), tokens.get_neighbours(word, last, 1)
    for feature in queries.value[query], *context:
        probability *= (yield from estimate_ratio(hash_rows(kind, feature), prior)) / prior
    return np.minimum(probability, 1)
