"""RLlib's PPO, with the selector's objective."""

from typing import Any

from ray.rllib.algorithms.ppo import PPOConfig
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core.columns import Columns
from torch import Tensor

from prrl.runtime.rllib.objective import SelectorLearner


def ppo_config() -> PPOConfig:
    """Return the config of `rllib-ppo`: four full-batch epochs per update, with clipping and no KL loss."""
    config = PPOConfig().learners(learner_class=PPOLearner)
    return config.training(
        num_epochs=4, minibatch_size=None, shuffle_batch_per_epoch=False, use_kl_loss=False
    )


class PPOLearner(SelectorLearner, PPOTorchLearner):
    def compute_loss_for_module(
        self, *, module_id: str, config: PPOConfig, batch: dict[str, Any], fwd_out: dict[str, Any]
    ) -> Tensor:
        # RLlib standardizes advantages, but scores are log-odds only at the scale of the rewards.
        values = self.module[module_id].compute_values(batch).detach()
        advantages = batch[Columns.VALUE_TARGETS] - values + self.compute_entropy_bonus(batch)
        batch = {**batch, Columns.ADVANTAGES: advantages - advantages[batch[Columns.LOSS_MASK]].mean()}
        loss = super().compute_loss_for_module(
            module_id=module_id, config=config, batch=batch, fwd_out=fwd_out
        )
        return loss + self.compute_kl_penalty(batch, fwd_out)
