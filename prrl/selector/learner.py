"""The learner: applies gradient updates to the policy, and the soft update to its target."""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

type OnlineAndTarget = tuple[np.ndarray, np.ndarray]  # θ and θ'

# A short memory, since a run has only a few hundred updates.
ADAM_BETAS = 0.8, 0.95


class Learner:
    """Gradient ascent on a weight vector, in NumPy so that a run without a judge never imports torch."""

    def __init__(self, weights: np.ndarray, optimizer: Literal["adam", "sgd"], tau: float) -> None:
        self.optimizer, self.tau = optimizer, tau
        self.weights, self.target = weights.astype(np.float64), weights.astype(np.float64)
        self.mean, self.square, self.steps = np.zeros(len(weights)), np.zeros(len(weights)), np.zeros(1)

    def apply_gradient(self, gradient: np.ndarray, learning_rate: float) -> OnlineAndTarget:
        if self.optimizer == "adam":
            beta1, beta2 = ADAM_BETAS
            self.steps += 1
            self.mean += (1 - beta1) * (gradient - self.mean)
            self.square += (1 - beta2) * (gradient**2 - self.square)
            scale = np.sqrt(self.square / (1 - beta2**self.steps))
            gradient = self.mean / (1 - beta1**self.steps) / (scale + 1e-8)
        self.weights += learning_rate * gradient
        return self.get_weights()

    def soft_update(self) -> OnlineAndTarget:
        """The soft target sync (Polyak averaging): θ' ← τθ + (1 − τ)θ'."""
        self.target += self.tau * (self.weights - self.target)
        return self.get_weights()

    def get_weights(self) -> OnlineAndTarget:
        return self.weights.astype(np.float32), self.target.astype(np.float32)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {name: value.copy() for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        vars(self).update({name: value.copy() for name, value in state.items()})


def sum_blocks(sums: Sequence[Mapping[int, np.ndarray]], size: int) -> np.ndarray:
    """Add the workers' sums in block order, so that rounding does not depend on the number of workers."""
    by_block = {block: values for worker in sums for block, values in worker.items()}
    return sum((by_block[block] for block in sorted(by_block)), np.zeros(size))
