"""Bag selection as a Gymnasium environment."""

from collections.abc import Mapping
from typing import Any, Self

import gymnasium
import numpy as np

from prrl.selector.policy import get_state_vector
from prrl.selector.rewards import Batch
from prrl.selector.rollout_worker import RolloutWorker


class BagPool:
    """The bags with a relation in one worker's shard, with their global `ids` and their `sizes`."""

    def __init__(self, worker: RolloutWorker) -> None:
        self.worker, self._bags = worker, np.flatnonzero(worker.shard.labels > 0)
        self.ids, self.sizes = worker.shard.bag_ids[self._bags], np.diff(worker.shard.offsets)[self._bags]

    def __len__(self) -> int:
        return len(self._bags)

    def __getitem__(self, index: int) -> Batch:
        return self.worker.get_batch(self._bags[[index]])

    def __deepcopy__(self, memo: object) -> Self:
        return self  # RLlib deep-copies its config, and with it `env_config`, many times


class BagSelection(gymnasium.Env):
    """An episode is one bag, with one step per sentence. Action 1 keeps the sentence, and 0 drops it.

    An observation is the policy's state followed by the constraint's shift of the keep logit (Eq. 6). A
    step's reward is the change in the selection's reward, so an episode's return is the terminal reward
    minus that of the empty selection.

    Args:
        config: RLlib's `env_config`, with a `BagPool` under "bags".
    """

    def __init__(self, config: Mapping[str, Any]) -> None:
        self.bags: BagPool = config["bags"]
        self._worker = self.bags.worker
        size = self._worker.states.size + 1
        self.observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self.action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple[np.ndarray, dict]:
        """Start an episode on the bag at index `options["bag"]`, or on a random bag."""
        super().reset(seed=seed)
        index = options["bag"] if options else self.np_random.integers(len(self.bags))
        self._bag = self.bags[int(index)]
        self._actions = np.zeros((1, len(self._bag.rows)), bool)
        self._step, self._reward = 0, self._compute_reward()
        return self._get_observation(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        self._actions[0, self._step] = action
        self._step += 1
        previous, self._reward = self._reward, self._compute_reward()
        return self._get_observation(), self._reward - previous, self._step == len(self._bag.rows), False, {}

    def _compute_reward(self) -> float:
        return self._worker.reward.compute_terminal_rewards(self._bag, self._actions).item()

    def _get_observation(self) -> np.ndarray:
        step = min(self._step, len(self._bag.rows) - 1)  # the terminal observation is unused
        state = get_state_vector(self._worker.states, self._bag.bags, self._actions, step)
        return np.append(state, np.float32(self._worker.shifts[self._bag.rows[step]]))
