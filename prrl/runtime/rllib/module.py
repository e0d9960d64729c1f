"""The linear policy as an RLModule, and Eq. 6 as its action distribution."""

from typing import Any

import numpy as np
import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchCategorical
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor


class PosteriorRegularized(TorchCategorical):
    """π_r over drop and keep. Its two inputs are the policy's keep logit and the constraint's shift."""

    @classmethod
    def from_logits(cls, logits: Tensor, **kwargs: Any) -> TorchCategorical:
        return _build_categorical(logits.sum(-1))


def _build_categorical(keep_logit: Tensor) -> TorchCategorical:
    return TorchCategorical(logits=torch.stack([torch.zeros_like(keep_logit), keep_logit], -1))


def build_unconstrained_distribution(inputs: Tensor) -> TorchCategorical:
    """Return π, from the distribution inputs of π_r."""
    return _build_categorical(inputs[..., 0])


class LinearSelector(TorchRLModule, ValueFunctionAPI):
    """Eq. 3, with the weight layout of the native policy. Only PPO uses the value function.

    The initial weights are `model_config["start"]`, or zero.
    """

    def setup(self) -> None:
        self.action_dist_cls = PosteriorRegularized
        start = self.model_config.get("start")
        start = np.zeros(self.observation_space.shape[0] - 1) if start is None else start
        self.policy = torch.nn.Parameter(torch.tensor(start, dtype=torch.float32))
        self.value = torch.nn.Parameter(torch.zeros_like(self.policy))

    def _forward(self, batch: dict[str, Any], **kwargs: Any) -> dict[str, Tensor]:
        states, shifts = batch[Columns.OBS][:, :-1], batch[Columns.OBS][:, -1]
        logits = (states * self.policy).sum(1)  # the rounding of a matrix product depends on the batch
        return {Columns.ACTION_DIST_INPUTS: torch.stack([logits, shifts], -1)}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return batch[Columns.OBS][:, :-1] @ self.value

    def get_policy_weights(self) -> np.ndarray:
        return self.policy.detach().numpy().copy()
