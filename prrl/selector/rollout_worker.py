"""Holds a shard's states, samples trajectories, and returns gradient sums. On Ray it is the rollout actor."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from prrl.corpus import ragged
from prrl.corpus.bag_shards import BagShard
from prrl.selector.policy import States, compute_logit_gradient, draw_action_noise, roll_out
from prrl.selector.rewards import Batch, Reward
from prrl.utils.random import derive_key, mix_key

# What a worker reports for each block, before the gradient.
TOTALS = ("bags", "steps", "reward", "kept")


@dataclass(frozen=True)
class RolloutRequest:
    """One minibatch to roll out."""

    weights: np.ndarray  # θ
    target: np.ndarray  # θ', the target that actions are sampled from
    key: int  # of the episode
    update: int
    updates: int
    samples: int
    pull: float  # weight of KL(π_r ‖ π) on the constrained rows


class RolloutWorker:
    """`shifts` holds each row's constraint, as the amount that Eq. 6 adds to its keep logit."""

    def __init__(self, shard: BagShard, states: States, reward: Reward, shifts: np.ndarray) -> None:
        self.shard, self.states, self.reward, self.shifts = shard, states, reward, shifts
        # Bags of the null relation claim nothing that could be wrong, so they are kept as they are.
        self._claiming_bags = np.flatnonzero(shard.labels > 0)
        self.selected = np.ones(len(shard.row_ids), bool)

    def rollout(self, request: RolloutRequest) -> dict[int, np.ndarray]:
        """For each block: TOTALS and then the policy gradient."""
        update_of_bag = (
            mix_key(derive_key(request.key, "batch"), self.shard.bag_ids[self._claiming_bags])
            % request.updates
        )
        batch = self.get_batch(self._claiming_bags[update_of_bag == request.update])
        shifts = self.shifts[batch.rows]
        noise = draw_action_noise(request.key, self.shard.row_ids[batch.rows], request.samples)
        trajectories = roll_out(self.states, batch.bags, request.weights, request.target, shifts, noise)
        actions, logits = trajectories
        self.selected[batch.rows] = actions[0]

        terminal = self.reward.compute_terminal_rewards(batch, actions)
        returns = self.reward.compute_returns(batch, trajectories, terminal)
        advantages, keep = returns - returns.mean(0), expit(logits)
        # d log π(action) / d logit is action − π, and −d KL(π_r ‖ π) / d logit is π_r − π.
        logit_gradients = advantages * (actions - keep)
        if request.pull:
            logit_gradients += request.pull * (expit(logits + shifts) - keep)
        logit_gradients /= request.samples

        sums, rewards = {}, terminal.mean(0)
        for block, bags in self.split_by_block(batch.bags).items():
            steps = slice(batch.offsets[bags.start], batch.offsets[bags.stop])
            block_actions = np.ascontiguousarray(actions[:, steps])
            gradient = compute_logit_gradient(
                self.states, batch.bags[bags], block_actions, np.ascontiguousarray(logit_gradients[:, steps])
            )
            totals = (
                bags.stop - bags.start,
                block_actions.shape[1],
                rewards[bags].sum(),
                block_actions.sum() / request.samples,
            )
            sums[block] = np.concatenate([totals, gradient])
        return sums

    def compute_greedy_logits(
        self, weights: np.ndarray, *, constrained: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the row ids, and their keep logits on the greedy trajectory: infinite in null bags."""
        batch = self.get_batch(self._claiming_bags)
        shifts = self.shifts[batch.rows] if constrained else np.zeros(len(batch.rows))
        greedy = roll_out(self.states, batch.bags, weights, weights, shifts, np.full((1, len(shifts)), 0.5))
        logits = np.full(len(self.shifts), np.inf)
        logits[batch.rows] = greedy.logits[0] + shifts
        return self.shard.row_ids, logits

    def split_by_block(self, bags: np.ndarray) -> dict[int, slice]:
        """Return each block's slice of some ascending `bags`."""
        blocks, starts = np.unique(self.shard.blocks[bags], return_index=True)
        return dict(
            zip(blocks.tolist(), (slice(*ends) for ends in pairwise([*starts, len(bags)])), strict=True)
        )

    def get_batch(self, bags: np.ndarray) -> Batch:
        return Batch(bags, *ragged.select_segments(self.shard.offsets, bags))
