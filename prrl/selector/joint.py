"""The classifier's side of Algorithm 1.

The online classifier, encoder included, trains on each episode's selection. Its target network follows it by
a soft update, and provides the policy's states and the reward of Eq. 2.
"""

import numpy as np
import pyarrow as pa
import torch

from prrl.corpus.bag_shards import BagShard
from prrl.corpus.sharding import ShardedTable
from prrl.distributed.worker_group import LocalWorkerGroup, ObjectRef, WorkerGroup
from prrl.extractor.encoder import Weights
from prrl.extractor.model import Classifier, ModelSpec, get_weights, load_weights
from prrl.extractor.training import TrainerGroup
from prrl.io.config import flatten_mapping
from prrl.selector.job import Job
from prrl.selector.learner import Learner
from prrl.selector.policy import States
from prrl.selector.rewards import BagLikelihoodReward
from prrl.selector.rollout_worker import RolloutWorker
from prrl.utils.devices import resolve_device
from prrl.utils.random import derive_key, draw_uniform

# Passes over the selected bags, summed over all episodes. Each episode trains on its fraction of them.
_JOINT_EPOCHS = 3


class JointWorker(RolloutWorker):
    """A rollout worker with a replica of the target network. `encode_rows` must precede any rollout."""

    reward: BagLikelihoodReward

    def __init__(
        self,
        shard: BagShard,
        rows: ObjectRef[pa.Table],
        relation_vectors: np.ndarray,
        shifts: np.ndarray,
        spec: ModelSpec,
        device: str,
    ) -> None:
        self._model = Classifier(spec).to(resolve_device(device))
        self._inputs = self._model.encoder.prepare(rows.get())
        empty = np.empty((0, self._model.encoder.size), np.float32)
        reward = BagLikelihoodReward(empty, empty, shard.labels)
        super().__init__(shard, States(empty, relation_vectors, shard.offsets), reward, shifts)

    @torch.no_grad()
    def encode_rows(self, weights: Weights) -> np.ndarray:
        """Recompute the states and rewards under `weights`, and return each full bag's log-likelihood."""
        load_weights(self._model, weights)
        encodings, head = self._model.encode(self._inputs), self._model.head
        logits, attention = head.score_sentences(torch.from_numpy(encodings).to(head.query.device))
        self.states = self.states._replace(candidates=encodings)
        self.reward = BagLikelihoodReward(logits.cpu().numpy(), attention.cpu().numpy(), self.shard.labels)
        all_bags = self.get_batch(np.arange(len(self.shard.labels)))
        return self.reward.compute_terminal_rewards(all_bags, np.ones((1, len(encodings)), bool))[0]

    def set_empty_reward(self, reward: float) -> None:
        self.reward.empty_reward = reward

    def sample_selected_rows(self, key: int, fraction: float) -> np.ndarray:
        """Return the ids of the last rollout's selected rows, in a random `fraction` of the bags."""
        is_sampled = draw_uniform(key, self.shard.bag_ids) < fraction
        return self.shard.row_ids[self.selected & np.repeat(is_sampled, np.diff(self.shard.offsets))]


class JointTrainer:
    """A `JointClassifier` that trains all the parameters of a classifier.

    Args:
        job: Provides the runtime, the seed, `tau` and the number of episodes.
        rows: The rows that `workers` hold.
        workers: The rollout workers.
        classifier: The pre-trained classifier, which initializes both networks and is not modified.
    """

    def __init__(
        self, job: Job, rows: ShardedTable, workers: WorkerGroup[JointWorker], classifier: Classifier
    ) -> None:
        self._config, self._workers, self._row_count = job.config, workers, len(rows)
        weights = get_weights(classifier)
        self._trainers = TrainerGroup(
            job.runtime, rows, classifier.spec, device=job.config.device, weights=weights
        )
        # `train_policy` checkpoints and restores the arrays of this learner, so it holds all mutable state.
        self.learner = LocalWorkerGroup([Learner(np.zeros(0), "sgd", job.config.recipe.tau)])
        self._store_state(0, weights)

    def refresh_rewards(self) -> None:
        """Recompute the workers' states and rewards from the target network."""
        log_likelihoods = self._workers.run_all(JointWorker.encode_rows, self.get_state("target"))
        self._workers.run_all(JointWorker.set_empty_reward, np.concatenate(log_likelihoods).mean())

    def update(self) -> None:
        """Train the online network on the episode's selection, then soft-update the target network."""
        recipe, episode = self._config.recipe, self.get_state("progress")["episodes"].item()
        key, mask = derive_key(self._config.seed, "joint", episode), np.zeros(self._row_count, bool)
        row_ids = self._workers.run_all(
            JointWorker.sample_selected_rows, derive_key(key, "bags"), _JOINT_EPOCHS / recipe.episodes
        )
        mask[np.concatenate(row_ids)] = True
        self._trainers.load_state_dict(self.get_state("trainer"))
        self._trainers.select_rows(mask)
        self._trainers.train_epoch(key, f"episode {episode + 1}")
        target = self.get_state("target")
        for name, online in self._trainers.get_weights().items():
            target[name] += (recipe.tau * (online - target[name])).astype(online.dtype)
        self._store_state(episode + 1, target)

    def get_state(self, part: str) -> Weights:
        """Return a copy of one part of the state: "target", "trainer" or "progress"."""
        [state], prefix = self.learner.run_all(Learner.state_dict), f"{part}."
        return {name.removeprefix(prefix): array for name, array in state.items() if name.startswith(prefix)}

    def _store_state(self, episode_count: int, target: Weights) -> None:
        progress = {"episodes": np.array([episode_count])}
        state = {"progress": progress, "target": target, "trainer": self._trainers.state_dict()}
        self.learner.run_all(Learner.load_state_dict, flatten_mapping(state))
