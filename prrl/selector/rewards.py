"""The rewards of the paper and of `best`."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numba import njit

from prrl.corpus import ragged
from prrl.selector.policy import Trajectories


@dataclass(frozen=True)
class Batch:
    """Some of a shard's bags. Its steps are `rows`, and bag b has steps `offsets[b]` to `offsets[b + 1]`."""

    bags: np.ndarray
    rows: np.ndarray
    offsets: np.ndarray


class Reward(Protocol):
    def compute_terminal_rewards(self, batch: Batch, actions: np.ndarray) -> np.ndarray:
        """[sample, bag]: the reward of each selection."""

    def compute_returns(self, batch: Batch, trajectories: Trajectories, terminal: np.ndarray) -> np.ndarray:
        """[sample, step]: the return of each decision."""


@dataclass
class BagLikelihoodReward:
    """Eq. 2: log P(relation | selected sentences), from each sentence's cached logits and attention score."""

    logits: np.ndarray
    attention: np.ndarray
    labels: np.ndarray
    empty_reward: float = 0.0  # undefined in the paper; Feng et al. 2018 use the training set's mean

    def compute_terminal_rewards(self, batch: Batch, actions: np.ndarray) -> np.ndarray:
        labels = self.labels[batch.bags]
        return _compute_log_likelihoods(
            self.logits, self.attention, labels, batch.rows, batch.offsets, actions, self.empty_reward
        )

    def compute_returns(self, batch: Batch, trajectories: Trajectories, terminal: np.ndarray) -> np.ndarray:
        return terminal[:, ragged.get_segment_ids(batch.offsets)]


@dataclass(frozen=True)
class LogitSumReward:
    """The sum over the kept sentences of the out-of-fold log-odds that the label is right.

    Dropping a wrong sentence pays, and dropping a right one costs. Each decision is credited with its own
    term and an entropy bonus. The optimal policy then keeps a sentence with the probability of its label.
    """

    logits: np.ndarray

    def compute_terminal_rewards(self, batch: Batch, actions: np.ndarray) -> np.ndarray:
        return np.add.reduceat(actions * self.logits[batch.rows], batch.offsets[:-1], axis=1)

    def compute_returns(self, batch: Batch, trajectories: Trajectories, terminal: np.ndarray) -> np.ndarray:
        actions, policy_logits = trajectories
        entropy_bonus = np.logaddexp(0, np.where(actions, -policy_logits, policy_logits))
        return actions * self.logits[batch.rows] + entropy_bonus


@njit(cache=True, nogil=True, fastmath=True)
def _compute_log_likelihoods(
    logits: np.ndarray,
    attention: np.ndarray,
    labels: np.ndarray,
    rows: np.ndarray,
    offsets: np.ndarray,
    actions: np.ndarray,
    empty_reward: float,
) -> np.ndarray:
    rewards = np.full((len(actions), len(labels)), empty_reward)
    scores = np.empty(logits.shape[1], np.float32)
    for bag in range(len(labels)):
        for sample in range(len(actions)):
            # A running softmax: `scores` is the attention-weighted mean of the logits so far.
            peak, total = np.float32(-1e30), np.float32(0)
            scores[:] = 0
            for step in range(offsets[bag], offsets[bag + 1]):
                if actions[sample, step]:
                    row = rows[step]
                    if attention[row] > peak:
                        total, peak = total * np.exp(peak - attention[row]), attention[row]
                    weight = np.exp(attention[row] - peak)
                    total += weight
                    for relation in range(len(scores)):
                        scores[relation] += weight / total * (logits[row, relation] - scores[relation])
            if total > 0:
                top, normaliser = scores.max(), np.float32(0)
                for score in scores:
                    normaliser += np.exp(score - top)
                rewards[sample, bag] = scores[labels[bag]] - top - np.log(normaliser)
    return rewards
