import numpy as np
import pytest
import torch
from gymnasium.utils.env_checker import check_env

from prrl.corpus.bag_shards import split_bag_shards
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import list_relations
from prrl.datasets.relations import generate_corpus
from prrl.distributed.worker_group import LocalWorkerGroup
from prrl.runtime.rllib.env_runner import EpisodeSampler
from prrl.runtime.rllib.environment import BagPool, BagSelection
from prrl.runtime.rllib.module import LinearSelector, PosteriorRegularized, build_unconstrained_distribution
from prrl.selector.policy import States, roll_out
from prrl.selector.rewards import BagLikelihoodReward, LogitSumReward
from prrl.selector.rollout_worker import RolloutWorker

ROWS = read_corpus(generate_corpus(120).records).rows
NOISE = np.random.default_rng(0).standard_normal((len(ROWS), 8), np.float32)
REWARDS = {
    "evidence": lambda noise, labels: LogitSumReward(noise[:, 0].copy()),
    "classifier": lambda noise, labels: BagLikelihoodReward(
        noise[:, :6].copy(), noise[:, 6].copy(), labels, -2.0
    ),
}


def build_workers(reward="evidence", world_size=1):
    workers = []
    for shard in split_bag_shards(ROWS, list_relations(ROWS), world_size, 8):
        noise = NOISE[shard.row_ids]
        states = States(noise[:, :4].copy(), noise[shard.offsets[:-1], 4:6].copy(), shard.offsets)
        workers.append(RolloutWorker(shard, states, REWARDS[reward](noise, shard.labels), noise[:, 7].copy()))
    return workers


@pytest.mark.filterwarnings("ignore:.*infinity")
def test_environment_passes_gymnasium_checks():
    check_env(BagSelection({"bags": BagPool(*build_workers())}), skip_render_check=True)


@pytest.mark.parametrize("reward", REWARDS)
def test_episode_matches_native_rollout_logits_and_reward(reward):
    [worker], generator = build_workers(reward), np.random.default_rng(1)
    bags = BagPool(worker)
    environment = BagSelection({"bags": bags})
    weights = generator.standard_normal(worker.states.size, np.float32)
    for index, bag in enumerate(bags):
        shifts, draws = worker.shifts[bag.rows], generator.random((1, len(bag.rows)))
        actions, logits = roll_out(worker.states, bag.bags, weights, weights, shifts, draws)

        (observation, _), episode_return, done = environment.reset(options={"bag": index}), 0, False
        for action, logit, shift in zip(actions[0], logits[0], shifts, strict=True):
            assert not done
            assert (observation[:-1] @ weights, observation[-1]) == pytest.approx((logit, shift), abs=1e-4)
            observation, step_reward, done, _, _ = environment.step(action)
            episode_return += step_reward
        assert done
        [final], [empty] = worker.reward.compute_terminal_rewards(bag, np.r_[actions, np.zeros_like(actions)])
        assert episode_return == pytest.approx(final - empty, abs=1e-5)


def test_sampled_episodes_are_complete_and_independent_of_world_size():
    def sample_twice(world_size):
        sampler = EpisodeSampler(LocalWorkerGroup(build_workers("classifier", world_size)), seed=0)
        assert sampler.bag_sizes.sum() == (ROWS["relation"].to_numpy() != "NA").sum()
        observations, actions = sampler.spaces
        module = LinearSelector(
            observation_space=observations, action_space=actions, model_config={"start": NOISE[:11, 0]}
        )
        batches = [sampler.sample_episodes(module, step_count) for step_count in (1, 60)]
        assert len(batches[0]) == 1 and sum(map(len, batches[1][:-1])) < 60 <= sum(map(len, batches[1]))
        assert all(episode.is_terminated for episode in batches[1])
        return [
            (e.get_observations(), e.get_actions(), e.get_rewards(), e.get_extra_model_outputs("action_logp"))
            for batch in batches
            for e in batch
        ]

    np.testing.assert_equal(sample_twice(3), sample_twice(1))


def test_distribution_matches_equation_6():
    probabilities, keep = torch.tensor([0.01, 0.1, 0.5, 0.9]), torch.ones(4)
    inputs = torch.stack([probabilities.logit(), torch.ones(4)], -1)
    regularized = PosteriorRegularized.from_logits(inputs).logp(keep).exp()
    assert regularized.tolist() == pytest.approx([0.027, 0.232, 0.731, 0.961], abs=1e-3)
    assert build_unconstrained_distribution(inputs).logp(keep).exp().tolist() == pytest.approx(
        probabilities.tolist()
    )
