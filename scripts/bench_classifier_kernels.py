"""Compares PCNN's fused convolution with stock torch, in CPU time on one thread.

The inputs are training batches of a corpus, at the sizes of `--encoder pcnn`. Every variant is checked
against the fused kernel's output before it is timed.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from prrl.corpus import ragged
from prrl.corpus.bags import group_bags
from prrl.corpus.read import read_corpus
from prrl.extractor.config import TrainConfig
from prrl.extractor.convolution import PooledConvolution, convolve_and_pool
from prrl.extractor.model import Classifier, ModelSpec
from prrl.extractor.windows import MAX_DISTANCE


def pool_packed(layer: PooledConvolution, inputs: Tensor, segments: np.ndarray, use_conv1d: bool) -> Tensor:
    """Convolve all sentences as one sequence, separated by zero rows, and pool with `embedding_bag`."""
    indices = torch.from_numpy(np.arange(len(inputs)) + segments // 3)
    packed = inputs.new_zeros(int(indices[-1]) + 3, inputs.shape[1]).index_copy(0, indices + 1, inputs)
    if use_conv1d:
        activations = functional.conv1d(packed.T, layer.weight.permute(1, 2, 0), layer.bias).T.contiguous()
    else:
        unfolded = torch.cat([packed[:-2], packed[1:-1], packed[2:]], 1)
        activations = functional.linear(unfolded, layer.weight.transpose(0, 1).flatten(1), layer.bias)
    offsets = torch.from_numpy(np.searchsorted(segments, np.arange(3 * (segments[-1] // 3 + 1))))
    return functional.embedding_bag(indices, activations, offsets, mode="max").relu()


def pool_bucketed(
    layer: PooledConvolution, inputs: Tensor, segments: np.ndarray, bucket_count: int
) -> Tensor:
    """Pad each length bucket to its longest sentence, and apply `conv1d` and masked max-pooling."""
    lengths = np.bincount(segments // 3)
    order, offsets = np.argsort(lengths), ragged.compute_offsets(lengths)
    inputs, segments, pooled = functional.pad(inputs, (0, 0, 0, 1)), np.append(segments % 3, -1), []
    for bucket in np.array_split(order, bucket_count):
        steps = np.arange(lengths[bucket].max())
        indices = np.where(steps < lengths[bucket, None], offsets[bucket, None] + steps, offsets[-1])
        padded = functional.embedding(torch.from_numpy(indices), inputs)
        activations = functional.conv1d(padded.mT, layer.weight.permute(1, 2, 0), layer.bias, padding=1)
        masks = (torch.from_numpy(segments[indices] != segment)[:, None] for segment in range(3))
        maxima = [functional.max_pool1d(activations - 100 * mask, len(steps)) for mask in masks]
        pooled.append(torch.cat(maxima, 1).relu())
    return torch.cat(pooled)[np.argsort(order)]


def measure_batch(pool: Callable[..., Tensor], inputs: Tensor, segments: np.ndarray, training: bool) -> float:
    start = time.process_time()
    with torch.set_grad_enabled(training):
        pooled = pool(inputs, segments)
        if training:
            pooled.backward(torch.ones_like(pooled))
    return time.process_time() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--batches", type=int, default=5)
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)

    corpus, config = (
        read_corpus(arguments.corpus),
        TrainConfig.load(classifier={"encoder": "pcnn"}).classifier,
    )
    rows = corpus.rows.filter(corpus.usable)
    encoder = Classifier(
        ModelSpec.from_rows(rows, config.model_copy(update={"word_vectors": "none"}))
    ).encoder
    layer, bags, generator, batches = encoder.convolution, group_bags(rows), np.random.default_rng(0), []
    for _ in range(arguments.batches):
        batch = bags.take(generator.choice(len(bags), config.batch_bags))
        sampled = batch.rows[ragged.get_segment_positions(batch.offsets) < config.bag_sentences]
        windows = encoder.prepare(rows.take(sampled))
        segments = 3 * ragged.get_segment_ids(windows.offsets) + (windows.distances > MAX_DISTANCE).sum(1)
        batches.append((torch.randn(len(segments), encoder.input_size, requires_grad=True), segments))

    variants: dict[str, Callable[..., Tensor]] = {
        "fused kernel": layer,
        "packed, linear + embedding_bag": partial(pool_packed, layer, use_conv1d=False),
        "packed, conv1d + embedding_bag": partial(pool_packed, layer, use_conv1d=True),
        "packed, matmul + scatter_reduce": lambda x, ids: convolve_and_pool(x, layer.weight, layer.bias, ids),
        **{f"{n} length buckets, conv1d": partial(pool_bucketed, layer, bucket_count=n) for n in (2, 4)},
    }
    for pool in variants.values():
        torch.testing.assert_close(pool(*batches[0]).flatten(), layer(*batches[0]).flatten())
    # Axes: repeat, batch, variant, training or inference. Interleaving spreads any noise over the variants.
    seconds = np.empty((arguments.repeats, len(batches), len(variants), 2))
    pools = list(variants.values())
    for index in np.ndindex(seconds.shape):
        seconds[index] = measure_batch(pools[index[2]], *batches[index[1]], training=index[3] == 0)
    times = 1000 * seconds.min(0).mean(0)
    for name, (training, inference), ratios in zip(variants, times, times / times[0], strict=True):
        print(
            f"{name:32} forward and backward {training:5.1f} ms ({ratios[0]:.2f}x), "
            f"forward {inference:5.1f} ms ({ratios[1]:.2f}x)"
        )


if __name__ == "__main__":
    main()
