"""The context that a selection method runs in, and what it returns."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from prrl.corpus.bag_shards import BagShard, split_bag_shards
from prrl.distributed.worker_group import LocalRuntime, Runtime
from prrl.io.checkpoint import Checkpoint, State
from prrl.label_model.sentences import Sentences
from prrl.selector.alternatives import Alternatives
from prrl.selector.config import CleanConfig
from prrl.selector.constraints import Constraints
from prrl.selector.reinforce import EpisodeMetrics, EpisodeObserver, train_policy

# Takes what `train_policy` takes, and returns the weights and each episode's metrics.
type PolicyTrainer = Callable[..., tuple[np.ndarray, list[EpisodeMetrics]]]


@dataclass(frozen=True)
class Job:
    """A TrainingContext with a replaceable training loop."""

    config: CleanConfig
    runtime: Runtime = field(default_factory=LocalRuntime)
    checkpoint: Checkpoint = field(default_factory=Checkpoint)
    observe: EpisodeObserver | None = None
    train_policy: PolicyTrainer = train_policy
    initial_weights: np.ndarray | None = None

    def split_shards(self, sentences: Sentences) -> list[BagShard]:
        return split_bag_shards(
            sentences.rows, sentences.relations, self.runtime.world_size, self.config.recipe.blocks
        )


class Selector(Protocol):
    """A trained policy, and the models that turn sentences into its states."""

    @property
    def relations(self) -> list[str]: ...

    def apply(self, job: Job, sentences: Sentences, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows' keep logits, and the policy's reasons for them."""

    def state_dict(self) -> State: ...


@dataclass(frozen=True)
class Selection:
    """`logits` are the trained policy's under the constraints; a row is kept from zero up."""

    selector: Selector
    logits: np.ndarray
    reasons: np.ndarray
    constraints: Constraints
    history: list[EpisodeMetrics] = field(default_factory=list)
    alternatives: Alternatives | None = None

    def add_alternatives(self, alternatives: Alternatives | None) -> Selection:
        """Attach `alternatives`, and drop the rows that they refute."""
        if not alternatives:
            return self
        logits, reasons = (
            alternatives.refute_labels(self.logits, self.constraints.shifts),
            self.reasons.copy(),
        )
        reasons[logits < self.logits.clip(max=0)] = "another relation or direction fits far better"
        return replace(self, logits=logits, reasons=reasons, alternatives=alternatives)
