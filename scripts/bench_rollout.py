"""Rollouts with reward and gradient, against a per-step PyTorch loop, both on one core."""

import argparse
import sys
import time
from pathlib import Path

import numpy as np
import torch

from prrl.selector.rollout_worker import RolloutRequest

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.selector.reference import (
    build_classifier_reward,
    build_shard_factory,
    build_worker,
    run_reference_rollout,
)

SAMPLES, UPDATES, REFERENCE_BAGS = 3, 8, 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=500_000)
    sentences = parser.parse_args().sentences
    torch.set_num_threads(1)

    # Most bags are tiny and a few are large, as in real corpora.
    sizes = np.random.default_rng(0).zipf(2.4, sentences).clip(max=500)
    sizes = sizes[: np.searchsorted(sizes.cumsum(), sentences) + 1]
    arguments = build_shard_factory(sizes, width=230, relation_width=50, relations=53, blocks=64)()
    worker = build_worker(arguments)
    weights = np.random.default_rng(1).normal(0, 0.02, worker.states.size).astype(np.float32)
    requests = [
        RolloutRequest(weights, weights, 0, update, UPDATES, SAMPLES, 0.0) for update in range(UPDATES)
    ]

    def measure_decision_rate(work, steps: int) -> float:
        seconds = []
        for _ in range(3):
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
        return SAMPLES * steps / min(seconds)

    prrl_rate = measure_decision_rate(lambda: [worker.rollout(request) for request in requests], sizes.sum())
    reward = build_classifier_reward(worker, arguments[-1])
    reference_rate = measure_decision_rate(
        lambda: run_reference_rollout(worker, requests[0], range(len(sizes))[:REFERENCE_BAGS], reward),
        sizes[:REFERENCE_BAGS].sum(),
    )
    print(f"{sizes.sum():,} sentences in {len(sizes):,} bags")
    ratio = prrl_rate / reference_rate
    print(f"prrl {prrl_rate:,.0f} decisions/s; per-step loop {reference_rate:,.0f}; ratio {ratio:,.0f}")


if __name__ == "__main__":
    main()
