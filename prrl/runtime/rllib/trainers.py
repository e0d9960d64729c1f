"""Resolves the `trainer` setting without importing Ray."""

import numpy as np

from prrl.distributed.worker_group import WorkerGroup
from prrl.runtime.local_ray import connect
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job, PolicyTrainer
from prrl.selector.reinforce import EpisodeMetrics, JointClassifier, train_policy
from prrl.selector.rollout_worker import RolloutWorker


def get_policy_trainer(config: CleanConfig) -> PolicyTrainer:
    """Return the `Job.train_policy` function that `config.trainer` names."""
    return train_policy if config.trainer == "native" else _train_inside_ray


def _train_inside_ray(
    job: Job, workers: WorkerGroup[RolloutWorker], classifier: JointClassifier | None = None
) -> tuple[np.ndarray, list[EpisodeMetrics]]:
    # Otherwise RLlib would start Ray with its defaults, which contact external addresses.
    with connect(cores=1, address=None):
        from prrl.runtime.rllib.training import train_with_rllib

        return train_with_rllib(job, workers, classifier)
