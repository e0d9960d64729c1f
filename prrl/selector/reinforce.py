"""Algorithm 1: posterior-regularized REINFORCE.

    for episode m = 1 to M
        for each bag
            for each sentence: sample an action from π_r(θ') if it is constrained, else from π(θ')
            R = the terminal reward of the selection
            θ ← θ + α Σ R ∇ log π
        θ' ← τθ + (1 − τ)θ'
        update the classifier

The inner two loops are `RolloutWorker.rollout`. The paper updates after every bag, which cannot be sharded;
here an episode is a fixed number of minibatches.
"""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from typing import Protocol

import numpy as np

from prrl.distributed.exchange import scatter_rows
from prrl.distributed.worker_group import Runtime, WorkerGroup
from prrl.io.checkpoint import Checkpoint, State
from prrl.selector.config import CleanConfig
from prrl.selector.learner import Learner, sum_blocks
from prrl.selector.rollout_worker import TOTALS, RolloutRequest, RolloutWorker
from prrl.utils.progress import track
from prrl.utils.random import derive_key


@dataclass(frozen=True)
class EpisodeMetrics:
    reward: float  # per bag, of the sampled selections
    keep_rate: float  # of the sampled actions

    @classmethod
    def from_totals(cls, totals: np.ndarray) -> EpisodeMetrics:
        bags, steps, reward, kept = totals.tolist()
        return cls(reward / max(bags, 1), kept / max(steps, 1))


# Called after each episode. The function computes every row's logit under the policy without Eq. 6.
type EpisodeObserver = Callable[[EpisodeMetrics, Callable[[], np.ndarray]], None]


class TrainingContext(Protocol):
    """What the loop needs of a job. Without `initial_weights` the policy starts at zero."""

    @property
    def config(self) -> CleanConfig: ...
    @property
    def runtime(self) -> Runtime: ...
    @property
    def checkpoint(self) -> Checkpoint: ...
    @property
    def observe(self) -> EpisodeObserver | None: ...
    @property
    def initial_weights(self) -> np.ndarray | None: ...


class JointClassifier(Protocol):
    """A classifier that gives the reward, and learns from each episode's selection."""

    learner: WorkerGroup[Learner]

    def refresh_rewards(self) -> None: ...

    def update(self) -> None: ...


def train_policy(
    job: TrainingContext, workers: WorkerGroup[RolloutWorker], classifier: JointClassifier | None = None
) -> tuple[np.ndarray, list[EpisodeMetrics]]:
    """Run Algorithm 1, from the last checkpoint if there is one.

    Args:
        job: The settings, the runtime and the checkpoint.
        workers: The rollout workers, each with a shard of bags.
        classifier: For the paper's method, the classifier that is trained jointly.

    Returns:
        The policy's weights, and each episode's metrics.
    """
    config, size = job.config.recipe, workers.run_all(_get_state_size)[0]
    start = np.zeros(size) if job.initial_weights is None else job.initial_weights
    learner = job.runtime.create_group(Learner, [(start, config.optimizer, config.tau)], reserve_cpu=False)
    learners = {"policy": learner} | ({"classifier": classifier.learner} if classifier else {})
    history = _restore_checkpoint(job.checkpoint.get_stage("policy").latest, learners)
    [(weights, target)] = learner.run_all(Learner.get_weights)

    for episode in track(range(len(history), config.episodes), "Training the selector"):
        if classifier:
            classifier.refresh_rewards()
        key, totals = derive_key(job.config.seed, "episode", episode), np.zeros(len(TOTALS))
        remaining = 1 - episode / config.episodes if config.anneal else 1
        for update in range(config.updates):
            request = RolloutRequest(
                weights, target, key, update, config.updates, config.samples, config.pull * remaining**2
            )
            sums = sum_blocks(workers.run_all(RolloutWorker.rollout, request), len(TOTALS) + size)
            totals += sums[: len(TOTALS)]
            [(weights, target)] = learner.run_all(
                Learner.apply_gradient, sums[len(TOTALS) :], config.learning_rate * remaining
            )
        [(weights, target)] = learner.run_all(Learner.soft_update)
        if classifier:
            classifier.update()

        history.append(EpisodeMetrics.from_totals(totals))
        job.checkpoint.get_stage("policy").save(_build_checkpoint(history, learners))
        if job.observe:
            job.observe(history[-1], partial(compute_keep_logits, workers, weights, constrained=False))
    return weights, history


def compute_keep_logits(
    workers: WorkerGroup[RolloutWorker], weights: np.ndarray, *, constrained: bool = True
) -> np.ndarray:
    """Every row's keep logit: under π_r, or under the policy itself."""
    return scatter_rows(
        workers.run_all(RolloutWorker.compute_greedy_logits, weights, constrained=constrained)
    )


def _get_state_size(worker: RolloutWorker) -> int:
    return worker.states.size


def _build_checkpoint(history: list[EpisodeMetrics], learners: dict[str, WorkerGroup[Learner]]) -> State:
    states = {name: State({}, learner.run_all(Learner.state_dict)[0]) for name, learner in learners.items()}
    return State.from_parts(states | {"history": State({"episodes": list(map(asdict, history))})})


def _restore_checkpoint(
    state: State | None, learners: dict[str, WorkerGroup[Learner]]
) -> list[EpisodeMetrics]:
    if state is None:
        return []
    parts = state.parts()
    for name, learner in learners.items():
        learner.run_all(Learner.load_state_dict, parts[name].arrays)
    return [EpisodeMetrics(**episode) for episode in parts["history"].values["episodes"]]
