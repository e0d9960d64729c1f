"""PCNN's fused kernel: a convolution of width 3, max-pooling over sentence segments, and a ReLU.

Only the argmax token of each segment and filter has a nonzero gradient, so the CPU backward pass skips the
others. `scripts/bench_classifier_kernels.py` compares it with stock torch.
"""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn
from torch.nn.functional import pad

SEGMENTS_PER_SENTENCE = 3
_BLOCK_TOKENS = 256  # keeps a block's products in cache until they are pooled
_NO_ARGMAX = -1  # no activation in the segment is positive


class PooledConvolution(nn.Module):
    """`weight` has shape [tap, filter, input]. The taps are the previous, current and next token."""

    def __init__(self, input_size: int, filter_count: int) -> None:
        super().__init__()
        uniform = torch.empty(3, filter_count, input_size).uniform_(-1, 1)
        self.weight = nn.Parameter(uniform / (3 * input_size) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(filter_count))

    def forward(self, inputs: Tensor, segments: np.ndarray) -> Tensor:
        """Map [token, input] to [sentence, segment × filter]. Sentence s has the segments 3s to 3s + 2."""
        pool: Any = _SparseBackward.apply if inputs.device.type == "cpu" else convolve_and_pool
        return pool(inputs, self.weight, self.bias, segments).view(-1, SEGMENTS_PER_SENTENCE * len(self.bias))


def convolve_and_pool(inputs: Tensor, weight: Tensor, bias: Tensor, segments: np.ndarray) -> Tensor:
    """The equivalent in stock torch operations, used on a GPU."""
    segment = torch.tensor(segments, device=inputs.device)[:, None]
    joined = (segment // SEGMENTS_PER_SENTENCE).diff(dim=0) == 0  # adjacent tokens of one sentence
    left, current, right = inputs @ weight.mT
    activations = (
        bias + current + pad(left[:-1] * joined, (0, 0, 1, 0)) + pad(right[1:] * joined, (0, 0, 0, 1))
    )
    zeros = activations.new_zeros(_count_segments(segments), len(bias))
    return zeros.scatter_reduce(0, segment.expand_as(activations), activations, "amax")


class _SparseBackward(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: Tensor, weight: Tensor, bias: Tensor, segments: np.ndarray) -> Tensor:
        pooled = np.zeros((_count_segments(segments), len(bias)), bias.detach().numpy().dtype)
        ctx.segments, ctx.argmaxes = segments, np.full(pooled.shape, _NO_ARGMAX, np.int32)
        filters = weight.flatten(0, 1).T.contiguous()
        for start in range(0, len(inputs), _BLOCK_TOKENS):
            products = (inputs[max(start - 1, 0) : start + _BLOCK_TOKENS + 1] @ filters).to(bias.dtype)
            by_tap = products.unflatten(1, (3, -1)).numpy()
            _pool_block(by_tap, start, bias.detach().numpy(), segments, pooled, ctx.argmaxes)
        ctx.save_for_backward(inputs, weight)
        return torch.from_numpy(pooled)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        inputs, weight, grad = (t.detach().contiguous().numpy() for t in (*ctx.saved_tensors, *grads))
        gradients = _compute_gradients(inputs, weight, grad, ctx.argmaxes, ctx.segments)
        return *map(torch.from_numpy, gradients), None


def _count_segments(segments: np.ndarray) -> int:
    return int(SEGMENTS_PER_SENTENCE * (segments[-1] // SEGMENTS_PER_SENTENCE + 1))


@njit(cache=True, nogil=True, fastmath=True)
def _pool_block(
    products: np.ndarray,
    start: int,
    bias: np.ndarray,
    segments: np.ndarray,
    pooled: np.ndarray,
    argmaxes: np.ndarray,
) -> None:
    """Update `pooled` and `argmaxes` with one block. `products` includes the token on each side of it."""
    padding = np.zeros_like(bias)
    for token in range(start, min(start + _BLOCK_TOKENS, len(segments))):
        row = token - max(start - 1, 0)
        left = products[row - 1, 0] if _has_neighbour(segments, token, -1) else padding
        right = products[row + 1, 2] if _has_neighbour(segments, token, 1) else padding
        current = products[row, 1]
        maxima, argmax = pooled[segments[token]], argmaxes[segments[token]]
        for channel in range(len(bias)):
            activation = bias[channel] + left[channel] + current[channel] + right[channel]
            argmax[channel] = np.int32(token) if activation > maxima[channel] else argmax[channel]
            maxima[channel] = max(activation, maxima[channel])


@njit(cache=True, nogil=True, fastmath=True)
def _compute_gradients(
    inputs: np.ndarray,
    weight: np.ndarray,
    grad_pooled: np.ndarray,
    argmaxes: np.ndarray,
    segments: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grad_inputs, grad_weight = np.zeros_like(inputs), np.zeros_like(weight)
    grad_bias = np.zeros(weight.shape[1], weight.dtype)
    for segment in range(len(argmaxes)):
        for channel in range(argmaxes.shape[1]):
            token, gradient = argmaxes[segment, channel], grad_pooled[segment, channel]
            if token == _NO_ARGMAX or gradient == 0:
                continue
            grad_bias[channel] += gradient
            for tap in range(3):
                if _has_neighbour(segments, token, tap - 1):
                    neighbour = token + tap - 1
                    for i in range(inputs.shape[1]):
                        grad_weight[tap, channel, i] += gradient * inputs[neighbour, i]
                    for i in range(inputs.shape[1]):
                        grad_inputs[neighbour, i] += gradient * weight[tap, channel, i]
    return grad_inputs, grad_weight, grad_bias


@njit(inline="always")
def _has_neighbour(segments: np.ndarray, token: int, step: int) -> bool:
    """Return whether `token + step` is in the same sentence as `token`."""
    sentence = segments[token] // SEGMENTS_PER_SENTENCE
    return 0 <= token + step < len(segments) and segments[token + step] // SEGMENTS_PER_SENTENCE == sentence
