"""Attention over variable-length segments: the tokens of a sentence, or the sentences of a bag."""

import numpy as np
import torch
from torch import Tensor, nn

from prrl.corpus import ragged

# Adam's step size is the same for all weights, so this one feature among hundreds is scaled up.
_COUNT_SCALE = 3


def pool_with_attention(values: Tensor, scores: Tensor, offsets: np.ndarray) -> Tensor:
    """Return each segment's mean of `values`, weighted by the softmax of its `scores`."""
    count, segment = len(offsets) - 1, torch.from_numpy(ragged.get_segment_ids(offsets)).to(values.device)
    maxima = scores.new_zeros(count).scatter_reduce(0, segment, scores.detach(), "amax", include_self=False)
    weights = (scores - maxima[segment]).exp()
    weights = weights / weights.new_zeros(count).index_add(0, segment, weights)[segment]
    return values.new_zeros(count, values.shape[1]).index_add(0, segment, values * weights[:, None])


class BagAttention(nn.Module):
    """Sentence attention with one query for all relations, followed by the output layer of Eq. 1.

    Args:
        size: Size of a sentence encoding.
        relation_count: Number of relations, including the null relation.
        max_count: The log of the bag size, clipped to this value, is an extra feature. The paper has none,
            which corresponds to 1.
    """

    def __init__(self, size: int, relation_count: int, max_count: int = 1) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(size))
        self.output = nn.Linear(size, relation_count)
        self.max_count, self.count_weights = max_count, nn.Parameter(torch.zeros(relation_count))

    def score_sentences(self, encodings: Tensor) -> tuple[Tensor, Tensor]:
        """Return logits and attention scores. The output layer is linear, so pooling can follow it."""
        return self.output(encodings), encodings @ self.query

    def pool_logits(self, logits: Tensor, scores: Tensor, offsets: np.ndarray) -> Tensor:
        """Return bag logits from sentence logits and attention scores."""
        counts = logits.new_tensor(np.diff(offsets).clip(1, self.max_count))
        count_logits = _COUNT_SCALE * counts.log()[:, None] * self.count_weights
        return pool_with_attention(logits, scores, offsets) + count_logits

    def forward(self, encodings: Tensor, offsets: np.ndarray) -> Tensor:
        return self.pool_logits(*self.score_sentences(encodings), offsets)
