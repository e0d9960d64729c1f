"""REINFORCE as an RLlib algorithm, with the batch's mean return as the baseline."""

from typing import Any

from ray.rllib.algorithms import Algorithm, AlgorithmConfig
from ray.rllib.connectors.connector_v2 import ConnectorV2
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModuleSpec
from ray.rllib.env.single_agent_episode import SingleAgentEpisode
from ray.rllib.execution.rollout_ops import synchronous_parallel_sample
from ray.rllib.utils.metrics import ENV_RUNNER_RESULTS, LEARNER_RESULTS
from scipy.signal import lfilter
from torch import Tensor

from prrl.runtime.rllib.module import LinearSelector, PosteriorRegularized
from prrl.runtime.rllib.objective import SelectorLearner

_RETURNS = "returns"


class Reinforce(Algorithm):
    @classmethod
    def get_default_config(cls) -> ReinforceConfig:
        return ReinforceConfig()

    def training_step(self) -> None:
        episodes, sampling_metrics = synchronous_parallel_sample(
            worker_set=self.env_runner_group,
            max_env_steps=self.config.total_train_batch_size,
            sample_timeout_s=self.config.sample_timeout_s,
            _uses_new_env_runners=True,
            _return_metrics=True,
        )
        self.metrics.aggregate(sampling_metrics, key=ENV_RUNNER_RESULTS)
        self.metrics.aggregate(self.learner_group.update(episodes=episodes), key=LEARNER_RESULTS)
        self.env_runner_group.sync_weights(from_worker_or_learner_group=self.learner_group)


class ReinforceConfig(AlgorithmConfig):
    def __init__(self, algo_class: type | None = None) -> None:
        super().__init__(algo_class or Reinforce)

    def get_default_rl_module_spec(self) -> RLModuleSpec:
        return RLModuleSpec(LinearSelector)

    def get_default_learner_class(self) -> type[ReinforceLearner]:
        return ReinforceLearner


class ReinforceLearner(SelectorLearner):
    def build(self) -> None:
        super().build()
        self._learner_connector.prepend(_AddReturns(self.config.gamma))

    def compute_loss_for_module(self, *, batch: dict[str, Any], fwd_out: dict[str, Any], **_: Any) -> Tensor:
        returns = batch[_RETURNS] + self.compute_entropy_bonus(batch)
        # The actions were sampled from π_r. With log π, a state-independent baseline would add bias.
        policy = PosteriorRegularized.from_logits(fwd_out[Columns.ACTION_DIST_INPUTS])
        objective = (returns - returns.mean()) * policy.logp(batch[Columns.ACTIONS])
        return self.compute_kl_penalty(batch, fwd_out) - objective.mean()


class _AddReturns(ConnectorV2):
    """Adds each step's discounted return."""

    def __init__(self, gamma: float) -> None:
        super().__init__()
        self._gamma = gamma

    def __call__(self, *, batch: dict[str, Any], episodes: list[SingleAgentEpisode], **_: Any) -> dict:
        for episode in episodes:
            returns = lfilter([1], [1, -self._gamma], episode.get_rewards()[::-1])[::-1]
            self.add_n_batch_items(batch, _RETURNS, returns.astype("float32"), len(episode), episode)
        return batch
