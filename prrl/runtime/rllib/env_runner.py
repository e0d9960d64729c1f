"""An RLlib EnvRunner that rolls out each bag on the worker that holds it.

RLlib's remote EnvRunners would need their own CPUs and copies of the shards, and their samples would depend
on their number. Here the bags and the action noise of an update depend only on the seed.
"""

from copy import copy
from typing import Any, Self

import numpy as np
import torch
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from ray.rllib.core.rl_module import RLModule
from ray.rllib.env import INPUT_ENV_SINGLE_SPACES, INPUT_ENV_SPACES
from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner
from ray.rllib.env.single_agent_episode import SingleAgentEpisode

from prrl.distributed.worker_group import WorkerGroup
from prrl.runtime.rllib.environment import BagPool, BagSelection
from prrl.selector.rollout_worker import RolloutWorker
from prrl.utils.random import derive_key, draw_uniform, mix_key


class EpisodeSampler:
    """Draws bags from the whole corpus, and has their workers roll them out. The states stay on the workers.

    Args:
        workers: The rollout workers. Later changes to their states and rewards take effect.
        seed: Seeds the bags and the actions.
    """

    def __init__(self, workers: WorkerGroup[RolloutWorker], seed: int) -> None:
        self._environments, self._seed, self._call_count = workers.derive_group(_build_environment), seed, 0
        bag_ids, sizes, spaces = zip(*self._environments.run_all(_describe_environment), strict=True)
        order = np.argsort(np.concatenate(bag_ids))
        self._ranks = np.repeat(np.arange(len(sizes)), list(map(len, sizes)))[order]
        self._indices = np.concatenate([np.arange(len(ids)) for ids in bag_ids])[order]
        self.bag_sizes, self.spaces = np.concatenate(sizes)[order], spaces[0]

    def sample_episodes(self, module: RLModule, step_count: int) -> list[SingleAgentEpisode]:
        """Return complete episodes of random bags, the fewest that have `step_count` steps in total."""
        self._call_count += 1
        key = derive_key(self._seed, "rllib", self._call_count)
        bags = np.random.default_rng(key).integers(len(self.bag_sizes), size=step_count)
        bags = bags[: np.searchsorted(self.bag_sizes[bags].cumsum(), step_count) + 1]
        ranks, indices, keys = self._ranks[bags], self._indices[bags], mix_key(key, np.arange(len(bags)))
        arguments = [(module, indices[ranks == r], keys[ranks == r]) for r in range(len(self._environments))]
        episodes = list(map(iter, self._environments.run_each(_roll_out_bags, arguments)))
        return [next(episodes[rank]) for rank in ranks]

    def __deepcopy__(self, memo: object) -> Self:
        return self  # RLlib deep-copies its config, and with it `env_config`, many times


class ShardedEnvRunner(SingleAgentEnvRunner):
    """The driver's EnvRunner. It has no environment, and delegates to `env_config["sampler"]`."""

    def make_env(self) -> None:
        self.spaces = dict.fromkeys(
            [INPUT_ENV_SPACES, INPUT_ENV_SINGLE_SPACES, DEFAULT_MODULE_ID],
            self.config.env_config["sampler"].spaces,
        )

    def sample(self, *, num_timesteps: int | None = None, **_: Any) -> list[SingleAgentEpisode]:
        step_count = num_timesteps or self.config.total_train_batch_size
        episodes = self.config.env_config["sampler"].sample_episodes(self.module, step_count)
        self._increase_sampled_metrics(sum(map(len, episodes)), len(episodes))
        return episodes


def _build_environment(worker: RolloutWorker) -> BagSelection:
    return BagSelection({"bags": BagPool(worker)})


def _describe_environment(environment: BagSelection) -> tuple[np.ndarray, np.ndarray, tuple]:
    spaces = environment.observation_space, environment.action_space
    return environment.bags.ids, environment.bags.sizes, spaces


@torch.no_grad()
def _roll_out_bags(
    template: BagSelection, module: RLModule, indices: np.ndarray, keys: np.ndarray
) -> list[SingleAgentEpisode]:
    """Run one episode per bag index, with one forward pass per step for all unfinished episodes."""
    environments = [copy(template) for _ in indices]
    observations = [env.reset(options={"bag": i})[0] for env, i in zip(environments, indices, strict=True)]
    episodes = [
        SingleAgentEpisode(observations=[observation], len_lookback_buffer=0) for observation in observations
    ]
    sizes = template.bags.sizes[indices]
    for step in range(sizes.max(initial=0)):
        active = np.flatnonzero(sizes > step)
        batch = {Columns.OBS: torch.from_numpy(np.stack([observations[index] for index in active]))}
        inputs = module.forward_exploration(batch)[Columns.ACTION_DIST_INPUTS]
        distribution = module.get_exploration_action_dist_cls().from_logits(inputs)
        keep_probabilities = distribution.logp(torch.ones(len(active))).exp().numpy()
        actions = (draw_uniform(step, keys[active]) < keep_probabilities).astype(np.int64)
        log_probabilities = distribution.logp(torch.from_numpy(actions)).numpy()
        for index, action, logits, logp in zip(
            active, actions, inputs.numpy(), log_probabilities, strict=True
        ):
            observations[index], reward, terminated, _, _ = environments[index].step(action)
            outputs = {Columns.ACTION_DIST_INPUTS: logits, Columns.ACTION_LOGP: logp}
            episodes[index].add_env_step(
                observations[index], action, reward, terminated=terminated, extra_model_outputs=outputs
            )
    return [episode.to_numpy() for episode in episodes]
