"""The `best` method: PR-REINFORCE whose reward is the label model's logit.

The policy's state has each row's signals and, where the judge read the sentence, the judge's encoding of it.
"""

from dataclasses import dataclass, replace

import numpy as np

from prrl.corpus.bag_shards import BagShard
from prrl.distributed.exchange import scatter_rows
from prrl.distributed.worker_group import WorkerGroup
from prrl.io.checkpoint import State
from prrl.label_model.encodings import SparseFeatures
from prrl.label_model.model import LabelModel
from prrl.label_model.sentences import Sentences
from prrl.label_model.signals import SIGNALS, TextSignal, compute_signals
from prrl.label_model.text_model import TextModel
from prrl.selector.constraints import Constraints
from prrl.selector.job import Job, Selection
from prrl.selector.policy import States
from prrl.selector.reinforce import compute_keep_logits
from prrl.selector.rewards import LogitSumReward
from prrl.selector.rollout_worker import RolloutWorker

_MIN_STD, _MAX_MOMENT_ROWS = 0.05, 500_000
_PROJECTION_L2_PENALTY, _MAX_PROJECTED_LOGIT = 30.0, 6.0
_MIN_CONTRIBUTION = 0.05  # to the logit, for a signal to be the reason
_SIGNS = np.array([signal.sign for signal in SIGNALS.values()])
_REASONS = np.array(
    [[signal.drop_reason, signal.keep_reason] for signal in SIGNALS.values()]
    + [["this relation's labels are mostly wrong", "nothing speaks against it"]],
    dtype=object,
)
# The fields of SignalSelector, and their stored keys.
_ARRAY_KEYS = {"mean": "centre", "std": "spread", "baselines": "baselines", "weights": "weights"}


def train_signal_selector(job: Job, model: LabelModel, constraints: Constraints) -> Selection:
    """Train the policy by Algorithm 1, from the projection of the constraints."""
    sentences = model.sentences
    claimed = model.signals[sentences.claims[:: len(sentences.claims) // _MAX_MOMENT_ROWS + 1]]
    mean, std = claimed.mean(0), np.maximum(claimed.std(0), _MIN_STD)
    symmetric = [name for name, flag in zip(sentences.relations, sentences.is_symmetric, strict=True) if flag]
    baselines = model.offsets + mean @ model.weights
    selector = SignalSelector(
        sentences.relations, symmetric, model.text_signals, mean, std, baselines, np.empty(0)
    )
    workers = selector.create_workers(
        job, sentences, model.signals, model.encodings, model.logits, constraints.shifts
    )
    start = selector.project_constraints(model, constraints)
    weights, history = job.train_policy(replace(job, initial_weights=start), workers)
    # New rows are scored without the judge, so the selector keeps no weights for encodings.
    is_signal = np.arange(len(weights) // 2 - 1) < len(SIGNALS)
    selector = replace(selector, weights=weights[np.r_[is_signal, True, is_signal, True]])
    logits = compute_keep_logits(workers, weights)
    return Selection(selector, logits, selector.explain_verdicts(workers, logits), constraints, history)


@dataclass(frozen=True)
class SignalSelector:
    """A Selector whose candidates are standardized signals.

    A relation's part of the state is its baseline: the logit of a row with the mean signals.
    """

    relations: list[str]
    symmetric_relations: list[str]
    text_signals: dict[str, TextSignal]
    mean: np.ndarray
    std: np.ndarray
    baselines: np.ndarray
    weights: np.ndarray

    def apply(self, job: Job, sentences: Sentences, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        signals = compute_signals(sentences, self.text_signals)
        workers = self.create_workers(
            job, sentences, signals, SparseFeatures(), np.zeros(len(sentences)), shifts
        )
        logits = compute_keep_logits(workers, self.weights)
        return logits, self.explain_verdicts(workers, logits)

    def create_workers(
        self,
        job: Job,
        sentences: Sentences,
        signals: np.ndarray,
        encodings: SparseFeatures,
        rewards: np.ndarray,
        shifts: np.ndarray,
    ) -> WorkerGroup[RolloutWorker]:
        scaling = self.mean, self.std, self.baselines.astype(np.float32)
        arguments = (
            (
                shard,
                *(column.take(shard.row_ids, axis=0) for column in (signals, rewards, shifts)),
                encodings,
                *scaling,
            )
            for shard in job.split_shards(sentences)
        )
        return job.runtime.create_group(_create_worker, arguments)

    def project_constraints(self, model: LabelModel, constraints: Constraints) -> np.ndarray:
        """Posterior regularization's projection: a ridge fit to the constrained rows' posterior logits."""
        labels = model.sentences.labels
        rows = np.flatnonzero((constraints.shifts != 0) & (labels > 0))
        baselines, judged = self.baselines[labels], model.judge_residuals.rows
        posterior = baselines + constraints.shifts
        posterior[judged] += (model.logits - baselines)[judged]
        posterior[model.encodings.rows] -= model.encodings.values @ model.encoding_weights
        targets = (posterior.clip(-_MAX_PROJECTED_LOGIT, _MAX_PROJECTED_LOGIT) - baselines)[rows]
        candidates = ((model.signals[rows] - self.mean) / self.std).astype(np.float64)
        gram = candidates.T @ candidates + _PROJECTION_L2_PENALTY * np.eye(len(SIGNALS))
        fitted = np.linalg.solve(gram, candidates.T @ targets)
        return np.r_[
            fitted, model.encoding_weights, 1, np.zeros(len(fitted) + len(model.encoding_weights) + 1)
        ]

    def explain_verdicts(self, workers: WorkerGroup[RolloutWorker], logits: np.ndarray) -> np.ndarray:
        """For each row, describe the signal that contributes most to its verdict."""
        weights, keep = self.weights[: len(SIGNALS)], logits >= 0
        # Signals are collinear, so one may get a weight against its sign. That would be a misleading reason.
        strongest = scatter_rows(
            workers.run_all(_find_strongest_signals, weights * (weights * _SIGNS > 0), keep)
        )
        return _REASONS[strongest, keep.view(np.int8)]

    def state_dict(self) -> State:
        arrays = {key: getattr(self, name) for name, key in _ARRAY_KEYS.items()}
        for name, signal in self.text_signals.items():
            table = signal.model.table.astype(np.float16, copy=False)
            arrays |= {
                f"{name}.table": table,
                f"{name}.scales": signal.scales,
                f"{name}.shifts": signal.shifts,
            }
        shared = {name: signal.model.shared for name, signal in self.text_signals.items()}
        values = {"relations": self.relations, "symmetric": self.symmetric_relations, "shared": shared}
        return State(values, arrays)

    @classmethod
    def from_state_dict(cls, state: State) -> SignalSelector:
        arrays, values = state.arrays, state.values
        text_signals = {
            name: TextSignal(
                TextModel(arrays[f"{name}.table"].astype(np.float32), shared),
                arrays[f"{name}.scales"],
                arrays[f"{name}.shifts"],
            )
            for name, shared in values["shared"].items()
        }
        fields = {name: arrays[key] for name, key in _ARRAY_KEYS.items()}
        return cls(values["relations"], values["symmetric"], text_signals, **fields)


def _create_worker(
    shard: BagShard,
    signals: np.ndarray,
    rewards: np.ndarray,
    shifts: np.ndarray,
    encodings: SparseFeatures,
    mean: np.ndarray,
    std: np.ndarray,
    baselines: np.ndarray,
) -> RolloutWorker:
    candidates = np.hstack([(signals - mean) / std, encodings.take(shard.row_ids)])
    states = States(candidates, baselines[shard.labels, None], shard.offsets)
    return RolloutWorker(shard, states, LogitSumReward(rewards), shifts)


def _find_strongest_signals(
    worker: RolloutWorker, weights: np.ndarray, keep: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the worker's row ids, and the signal that supports each row's verdict most, or -1."""
    contributions = worker.states.candidates[:, : len(weights)] * weights.astype(np.float32)
    contributions[~keep[worker.shard.row_ids]] *= -1
    strongest = np.where(contributions.max(1) > _MIN_CONTRIBUTION, contributions.argmax(1), -1)
    return worker.shard.row_ids, strongest.astype(np.int8)
