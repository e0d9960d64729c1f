from pathlib import Path

import numpy as np
import pytest
import torch
from ray.train.constants import DEFAULT_STORAGE_PATH
from scipy.special import expit

import prrl
from prrl.corpus.bag_shards import split_bag_shards
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import list_relations
from prrl.datasets.relations import generate_corpus
from prrl.distributed.worker_group import LocalWorkerGroup
from prrl.io.checkpoint import Checkpoint
from prrl.runtime.rllib.trainers import get_policy_trainer
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.policy import States
from prrl.selector.reinforce import compute_keep_logits
from prrl.selector.rewards import BagLikelihoodReward, LogitSumReward
from prrl.selector.rollout_worker import RolloutWorker
from tests.selector.test_joint import select_rows

pytestmark = pytest.mark.usefixtures("local_ray")
each_trainer = pytest.mark.parametrize("trainer", ["rllib-reinforce", "rllib-ppo"])

RECORDS = generate_corpus(400).records
ROWS = read_corpus(RECORDS).rows.filter(RECORDS["relation"].to_numpy() != "NA")
[SHARD] = split_bag_shards(ROWS, list_relations(ROWS), 1, 1)
# The only feature of a sentence is +1 if its label is correct, and -1 otherwise.
CORRECT = np.random.default_rng(0).random(len(ROWS)) < 0.5
SIGN = np.where(CORRECT, 1, -1).astype(np.float32)
STATES = States(SIGN[:, None], np.zeros((len(SHARD.labels), 1), np.float32), SHARD.offsets)


def train_keep_probabilities(
    trainer, reward, shifts=0 * SIGN, checkpoint=None, seed=0, initial_weights=None, **policy
):
    """Train a policy, and return its unconstrained keep probabilities in shard order."""
    policy = {"episodes": 6, "updates": 4, "samples": 2, "learning_rate": 0.2, **policy}
    config = CleanConfig.load(trainer=trainer, seed=seed, policy=policy)
    workers = LocalWorkerGroup([RolloutWorker(SHARD, STATES, reward, shifts.astype(float))])
    weights, history = get_policy_trainer(config)(
        Job(config, checkpoint=checkpoint or Checkpoint(), initial_weights=initial_weights), workers
    )
    assert len(history) == policy["episodes"]
    return expit(compute_keep_logits(workers, weights, constrained=False)[SHARD.row_ids])


@each_trainer
def test_evidence_reward_gives_calibrated_probabilities(trainer):
    # With pull=0, constraints affect only the sampling and must not bias the unconstrained policy.
    keep = train_keep_probabilities(trainer, LogitSumReward(SIGN), shifts=1.0 * ~CORRECT, pull=0)
    assert (keep[CORRECT].mean(), keep[~CORRECT].mean()) == pytest.approx((expit(1), expit(-1)), abs=0.06)


@each_trainer
def test_kl_penalty_transfers_constraints_to_the_policy(trainer):
    keep = train_keep_probabilities(
        trainer, LogitSumReward(0 * SIGN), shifts=2 * SIGN, episodes=3, pull=1, anneal=False
    )
    assert keep[CORRECT].mean() > 0.7 > 0.3 > keep[~CORRECT].mean()


@each_trainer
def test_classifier_reward_drops_rows_that_lower_the_likelihood(trainer):
    logits = np.zeros((len(ROWS), 6), np.float32)
    logits[np.arange(len(ROWS)), np.repeat(SHARD.labels, np.diff(SHARD.offsets))] = 4 * SIGN
    keep = train_keep_probabilities(
        trainer, BagLikelihoodReward(logits, 0 * SIGN, SHARD.labels, -2.0), episodes=3
    )
    # A second correct sentence does not change the reward, so its action is arbitrary.
    assert keep[CORRECT].mean() > 0.55 > 0.3 > keep[~CORRECT].mean()


def test_training_starts_from_initial_weights():
    frozen = {"episodes": 1, "updates": 1, "learning_rate": 1e-9}
    keep = train_keep_probabilities(
        "rllib-reinforce", LogitSumReward(SIGN), initial_weights=np.array([-2.0, 0, 0, 1]), **frozen
    )
    assert keep == pytest.approx(expit(1 - 2 * SIGN), abs=1e-4)


def test_training_is_reproducible_and_restores_a_finished_policy():
    def train_ppo(sign=1, **options):
        return train_keep_probabilities(
            "rllib-ppo", LogitSumReward(sign * SIGN), episodes=1, updates=2, **options
        ).tolist()

    checkpoint, generator = Checkpoint(), torch.get_rng_state()
    first = train_ppo(checkpoint=checkpoint)
    assert first == train_ppo() != train_ppo(seed=1)
    assert train_ppo(sign=-1, checkpoint=checkpoint) == first
    assert torch.equal(generator, torch.get_rng_state())


def test_ray_workers_give_the_policy_of_one_process():
    settings = {"judge": False, "train_model": False, "policy": {"episodes": 1, "updates": 2}}
    local, remote = (
        prrl.clean(RECORDS, trainer="rllib-ppo", workers=workers, **settings).verdicts
        for workers in (None, 2)
    )
    assert remote["score"].equals(local["score"])


def test_finished_checkpoint_restores_the_joint_classifier():
    checkpoint, trainer = Checkpoint(), "rllib-reinforce"
    options = {"checkpoint": checkpoint, "train_policy": get_policy_trainer(CleanConfig(trainer=trainer))}
    trained, restored = (select_rows(options, trainer=trainer).logits for _ in range(2))
    np.testing.assert_equal(restored, trained)


@pytest.mark.parametrize(
    "settings",
    [
        {"trainer": "rllib-ppo"},
        {"trainer": "rllib-reinforce", "method": "paper", "classifier": {"hidden_size": 8, "epochs": 1}},
    ],
)
def test_clean_saves_an_applicable_policy_and_writes_no_logs(tmp_path, settings):
    logs = sorted(Path(DEFAULT_STORAGE_PATH).glob("*"))
    quick = {"judge": False, "train_model": False, "policy": {"episodes": 2, "updates": 2, "samples": 2}}
    scores = prrl.clean(RECORDS, tmp_path, **quick, **settings).verdicts["score"].to_numpy()
    native = prrl.clean(RECORDS, **quick, **settings | {"trainer": "native"}).verdicts["score"].to_numpy()
    assert scores != pytest.approx(native)
    assert prrl.clean(RECORDS, from_run=tmp_path).verdicts["score"].to_numpy() == pytest.approx(
        scores, abs=1e-4
    )
    assert sorted(Path(DEFAULT_STORAGE_PATH).glob("*")) == logs
