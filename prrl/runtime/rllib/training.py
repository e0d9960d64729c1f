"""Trains the selector's policy with an RLlib algorithm. Ray must be running: see `trainers.py`."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from math import ceil
from operator import methodcaller
from unittest.mock import patch
from warnings import catch_warnings

import numpy as np
import torch
from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.core.rl_module import RLModuleSpec

from prrl.distributed.worker_group import WorkerGroup
from prrl.io.checkpoint import State
from prrl.runtime.rllib.env_runner import EpisodeSampler, ShardedEnvRunner
from prrl.runtime.rllib.module import LinearSelector
from prrl.runtime.rllib.ppo import ppo_config
from prrl.runtime.rllib.reinforce import ReinforceConfig
from prrl.selector.job import Job
from prrl.selector.learner import Learner, sum_blocks
from prrl.selector.reinforce import EpisodeMetrics, JointClassifier, compute_keep_logits
from prrl.selector.rewards import LogitSumReward
from prrl.selector.rollout_worker import TOTALS, RolloutRequest, RolloutWorker
from prrl.utils.progress import track
from prrl.utils.random import derive_key

ALGORITHMS: dict[str, Callable[[], AlgorithmConfig]] = {
    "rllib-reinforce": ReinforceConfig,
    "rllib-ppo": ppo_config,
}
_MAX_STEPS_PER_UPDATE = 1024  # makes the sampling time independent of the corpus size
_POLICY_KEY = "policy"


def train_with_rllib(
    job: Job, workers: WorkerGroup[RolloutWorker], classifier: JointClassifier | None = None
) -> tuple[np.ndarray, list[EpisodeMetrics]]:
    """Train the policy with the algorithm that `job.config.trainer` names.

    Only the final result is checkpointed, because RLlib's state is a pickle.

    Args:
        job: The settings, checkpoint, observer and initial weights.
        workers: The rollout workers, which hold the states and rewards.
        classifier: If provided, it computes the states and rewards, and is updated after each episode.

    Returns:
        The policy's weights, and the metrics of each episode.
    """
    checkpoint = job.checkpoint.get_stage("policy")
    if saved := checkpoint.latest:
        arrays = dict(saved.arrays)
        weights = arrays.pop(_POLICY_KEY)
        if classifier:
            classifier.learner.run_all(Learner.load_state_dict, arrays)
        return weights, [EpisodeMetrics(**episode) for episode in saved.values["history"]]

    if classifier:
        classifier.refresh_rewards()
    recipe, history = job.config.recipe, []
    config = configure_algorithm(ALGORITHMS[job.config.trainer](), workers, job)
    with open_algorithm(config, job.config.seed) as algorithm:
        for episode in track(range(recipe.episodes), "Training the selector with RLlib"):
            if classifier and episode:
                classifier.refresh_rewards()
            if recipe.anneal:
                factor = 1 - episode / recipe.episodes
                algorithm.learner_group.foreach_learner(methodcaller("set_schedule_factor", factor))
            for _ in range(recipe.updates):
                algorithm.train()
            weights = algorithm.get_module().get_policy_weights()
            key = derive_key(job.config.seed, "episode", episode)
            history.append(_roll_out_all_bags(workers, weights, key))
            if classifier:
                classifier.update()
            if job.observe:
                job.observe(history[-1], partial(compute_keep_logits, workers, weights, constrained=False))
    arrays = classifier.learner.run_all(Learner.state_dict)[0] if classifier else {}
    checkpoint.save(State({"history": list(map(asdict, history))}, arrays | {_POLICY_KEY: weights}))
    return weights, history


def configure_algorithm(
    config: AlgorithmConfig, workers: WorkerGroup[RolloutWorker], job: Job
) -> AlgorithmConfig:
    """Configure an algorithm to sample on `workers` and learn in this process, with the native objective."""
    recipe, sampler = job.config.recipe, EpisodeSampler(workers, job.config.seed)
    # As in `EvidenceSum.returns`, a step's return is its immediate reward plus an entropy bonus.
    is_per_step = workers.run_all(_has_per_step_reward)[0]
    step_count = ceil(sampler.bag_sizes.sum() * recipe.samples / recipe.updates)
    return (
        config.environment(env_config={"sampler": sampler}, normalize_actions=False)
        .env_runners(env_runner_cls=ShardedEnvRunner, num_env_runners=0, rollout_fragment_length="auto")
        .rl_module(rl_module_spec=RLModuleSpec(LinearSelector, model_config={"start": job.initial_weights}))
        .learners(learner_config_dict={"entropy": float(is_per_step), "pull": recipe.pull})
        .training(
            lr=recipe.learning_rate / config.num_epochs,  # PPO takes `num_epochs` steps per update
            gamma=0.0 if is_per_step else 1.0,
            train_batch_size_per_learner=min(step_count, _MAX_STEPS_PER_UPDATE),
        )
        .debugging(log_sys_usage=False)
    )


@contextmanager
def open_algorithm(config: AlgorithmConfig, seed: int) -> Iterator[Algorithm]:
    """Build an algorithm that writes nothing to ~/ray_results, and restore torch's generator on exit.

    RLlib's `seed` setting would reseed every global generator, and leave torch in deterministic mode.
    """
    logging.getLogger("ray.rllib").setLevel(logging.ERROR)  # it logs a warning for every algorithm
    with (
        tempfile.TemporaryDirectory(prefix="prrl-rllib-") as log_directory,
        torch.random.fork_rng(devices=[]),
    ):
        with (
            patch("ray.tune.trainable.trainable.DEFAULT_STORAGE_PATH", log_directory),
            catch_warnings(action="ignore"),  # the environment may already be registered
        ):
            algorithm = config.build_algo()
        torch.default_generator.manual_seed(seed)
        try:
            yield algorithm
        finally:
            algorithm.stop()


def _has_per_step_reward(worker: RolloutWorker) -> bool:
    return isinstance(worker.reward, LogitSumReward)


def _roll_out_all_bags(workers: WorkerGroup[RolloutWorker], weights: np.ndarray, key: int) -> EpisodeMetrics:
    """RLlib samples a subset of the bags, but the metrics and the joint classifier need all of them."""
    request = RolloutRequest(weights, weights, key, update=0, updates=1, samples=1, pull=0)
    sums = sum_blocks(workers.run_all(RolloutWorker.rollout, request), len(TOTALS) + len(weights))
    return EpisodeMetrics.from_totals(sums[: len(TOTALS)])
