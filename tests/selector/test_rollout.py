import numpy as np
import pytest
import torch
from scipy.special import logit

from prrl.selector.learner import Learner, sum_blocks
from prrl.selector.policy import compute_keep_probability
from prrl.selector.rewards import LogitSumReward
from prrl.selector.rollout_worker import TOTALS, RolloutRequest, RolloutWorker
from tests.selector.reference import (
    build_classifier_reward,
    build_shard_factory,
    build_worker,
    run_reference_rollout,
)

SIZES = np.array([1, 4, 2, 9, 1, 1, 3, 17, 2, 5])


@pytest.mark.parametrize(("before", "after"), [(0.01, 0.027), (0.1, 0.232), (0.5, 0.731), (0.9, 0.961)])
def test_equation_6(before, after):
    assert compute_keep_probability(logit(before), 1.0) == pytest.approx(after, abs=5e-4)


def assert_matches_reference(worker, compute_reward, pull):
    weights, sampler = np.random.default_rng(1).normal(0, 0.5, (2, worker.states.size)).astype(np.float32)
    request = RolloutRequest(weights, sampler, key=7, update=0, updates=1, samples=3, pull=pull)
    sums = sum_blocks([worker.rollout(request)], len(TOTALS) + len(weights))
    gradient, reward, actions = run_reference_rollout(worker, request, range(len(SIZES)), compute_reward)
    assert worker.selected.tolist() == actions
    assert sums[TOTALS.index("reward")] == pytest.approx(reward, rel=1e-5)
    np.testing.assert_allclose(sums[len(TOTALS) :], gradient, rtol=1e-3, atol=1e-4)


def test_the_papers_rollout_reward_and_gradient_match_autograd():
    arguments = build_shard_factory(SIZES)()
    worker = build_worker(arguments)
    assert_matches_reference(worker, build_classifier_reward(worker, arguments[-1]), pull=0)


def test_the_logit_sum_reward_and_the_kl_penalty_match_autograd():
    shard, states, shifts, _ = build_shard_factory(SIZES)()
    logits = np.random.default_rng(2).normal(0, 2, SIZES.sum())

    def compute_reward(bag, rows, actions, log_probabilities):
        step_rewards = actions * logits[rows]
        return step_rewards.sum(), torch.tensor(step_rewards) - log_probabilities

    assert_matches_reference(
        RolloutWorker(shard, states, LogitSumReward(logits), shifts), compute_reward, pull=0.7
    )


def test_the_papers_target_moves_an_eighth_of_the_way_in_25_episodes():
    learner = Learner(np.zeros(1), "sgd", tau=0.005)
    learner.apply_gradient(np.array([100.0]), learning_rate=0.01)
    weights, target = [learner.soft_update() for _ in range(25)][-1]
    assert (weights[0], target[0]) == pytest.approx((1, 0.1178), abs=1e-4)
