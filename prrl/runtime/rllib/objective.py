"""The optimizer and loss terms that match an RLlib learner to the native training loop."""

from typing import Any

import torch
from ray.rllib.algorithms import AlgorithmConfig
from ray.rllib.core.columns import Columns
from ray.rllib.core.learner.torch.torch_learner import TorchLearner
from torch import Tensor

from prrl.runtime.rllib.module import PosteriorRegularized, build_unconstrained_distribution
from prrl.selector.learner import ADAM_BETAS


class SelectorLearner(TorchLearner):
    """Reads the coefficients `entropy` and `pull` (of the KL penalty) from `learner_config_dict`."""

    schedule_factor = 1.0

    def configure_optimizers_for_module(self, module_id: str, config: AlgorithmConfig) -> None:
        """Use the native learner's Adam betas. Torch's defaults overshoot within a few hundred updates."""
        weights = self.get_parameters(self.module[module_id])
        adam = torch.optim.Adam(weights, betas=ADAM_BETAS)
        self.register_optimizer(
            module_id=module_id, optimizer=adam, params=weights, lr_or_lr_schedule=config.lr
        )

    def set_schedule_factor(self, factor: float) -> None:
        """Scale the learning rate by `factor`, and the KL penalty by its square."""
        self.schedule_factor = factor
        self._set_optimizer_lr(self.get_optimizer(), self.config.lr * factor)

    def compute_entropy_bonus(self, batch: dict[str, Any]) -> Tensor:
        """Return -log π of each action. RLlib's built-in bonus uses π_r, which cancels the constraints."""
        policy = build_unconstrained_distribution(batch[Columns.ACTION_DIST_INPUTS])
        return -self.config.learner_config_dict["entropy"] * policy.logp(batch[Columns.ACTIONS])

    def compute_kl_penalty(self, batch: dict[str, Any], fwd_out: dict[str, Any]) -> Tensor:
        """Return KL(π_r ‖ π) with π_r detached, which generalizes constraints to similar sentences."""
        inputs = fwd_out[Columns.ACTION_DIST_INPUTS]
        regularized = PosteriorRegularized.from_logits(inputs.detach())
        divergence = regularized.kl(build_unconstrained_distribution(inputs))
        loss_mask = batch.get(Columns.LOSS_MASK, torch.ones_like(divergence, dtype=torch.bool))
        coefficient = self.config.learner_config_dict["pull"] * self.schedule_factor**2
        return coefficient * divergence[loss_mask].mean()
