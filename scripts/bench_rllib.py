"""Compares the native rollout with RLlib's fastest vectorized setting, on one core and the same bags.

RLlib only samples. The native rollout also computes the gradient. Rates are per second of CPU time.
"""

import argparse
import time
from collections.abc import Callable
from itertools import product

import numpy as np
import torch
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

from prrl.distributed.worker_group import LocalWorkerGroup
from prrl.runtime.local_ray import connect
from prrl.runtime.rllib.environment import BagPool, BagSelection
from prrl.runtime.rllib.reinforce import ReinforceConfig
from prrl.runtime.rllib.training import configure_algorithm, open_algorithm
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.rollout_worker import RolloutRequest, RolloutWorker
from tests.selector.reference import build_shard_factory, build_worker

SAMPLES, UPDATES, REPEATS = 3, 8, 2
ENVIRONMENT_COUNTS = 16, 64, 256, 1024


def measure_best_rate(work: Callable[[], int]) -> float:
    """Return the highest decisions per CPU second of `work`, which returns its decision count."""
    rates = []
    for _ in range(REPEATS):
        start = time.process_time()
        rates.append(work() / (time.process_time() - start))
    return max(rates)


def measure_native_rate(worker: RolloutWorker, samples: int) -> float:
    weights = np.zeros(worker.states.size, np.float32)

    def run_episode() -> int:
        for update in range(UPDATES):
            worker.rollout(RolloutRequest(weights, weights, 0, update, UPDATES, samples, 0.0))
        return samples * len(worker.shifts)

    return measure_best_rate(run_episode)


def configure_stock_runner(bags: BagPool, environments: int, to_numpy: bool) -> AlgorithmConfig:
    config = configure_sharded_runner(bags).environment(
        BagSelection, env_config={"bags": bags}, disable_env_checking=True
    )
    return config.env_runners(
        env_runner_cls=SingleAgentEnvRunner, num_envs_per_env_runner=environments, episodes_to_numpy=to_numpy
    )


def configure_sharded_runner(bags: BagPool) -> AlgorithmConfig:
    return configure_algorithm(ReinforceConfig(), LocalWorkerGroup([bags.worker]), Job(CleanConfig()))


def measure_rllib_rate(config: AlgorithmConfig, steps: int) -> float:
    with open_algorithm(config, seed=0) as algorithm:
        return measure_best_rate(lambda: sum(map(len, algorithm.env_runner.sample(num_timesteps=steps))))


def measure_environment_rate(bags: BagPool, steps: int) -> float:
    environment = BagSelection({"bags": bags})

    def run_steps() -> int:
        environment.reset()
        for step in range(steps):
            if environment.step(step % 2)[2]:
                environment.reset()
        return steps

    return measure_best_rate(run_steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sentences", type=int, default=200_000)
    parser.add_argument("--steps", type=int, default=8192, help="environment steps per RLlib measurement")
    options = parser.parse_args()
    torch.set_num_threads(1)

    # Most bags are tiny and a few are large, as in real corpora. The dimensions are the paper's.
    sizes = np.random.default_rng(0).zipf(2.4, options.sentences).clip(max=500)
    sizes = sizes[: np.searchsorted(sizes.cumsum(), options.sentences) + 1]
    worker = build_worker(build_shard_factory(sizes, width=230, relation_width=50, relations=53, blocks=64)())
    bags = BagPool(worker)
    print(f"{sizes.sum():,} sentences in {len(sizes):,} bags; decisions/s")

    rates = []
    with connect(cores=1, address=None):
        for environments, to_numpy in product(ENVIRONMENT_COUNTS, (True, False)):
            rates.append(
                measure_rllib_rate(configure_stock_runner(bags, environments, to_numpy), options.steps)
            )
            print(f"RLlib, {environments} environments, episodes_to_numpy={to_numpy}: {rates[-1]:,.0f}")
        print(f"ShardedEnvRunner: {measure_rllib_rate(configure_sharded_runner(bags), options.steps):,.0f}")
    best = max(rates)
    without_environment = 1 / (1 / best - 1 / measure_environment_rate(bags, options.steps))
    print(f"RLlib's best, excluding the environment's time: {without_environment:,.0f}")
    for samples in SAMPLES, 1:
        rate = measure_native_rate(worker, samples)
        ratios = f"{rate / best:,.0f} times RLlib's best, {rate / without_environment:,.0f} times that bound"
        print(f"native, samples={samples}: {rate:,.0f}; {ratios}")


if __name__ == "__main__":
    main()
