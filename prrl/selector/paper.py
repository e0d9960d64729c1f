"""The paper's method: states from a sentence encoder and TransE, and the classifier's reward."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from prrl.corpus.bag_shards import BagShard
from prrl.corpus.bags import PAIR_COLUMNS, TRIPLE_COLUMNS
from prrl.distributed.worker_group import WorkerGroup
from prrl.extractor.model import Classifier, ModelSpec, get_weights
from prrl.extractor.transe import TransE
from prrl.io.checkpoint import State
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.matching import PatternMatches
from prrl.selector.constraints import build_constraints
from prrl.selector.job import Job, Selection
from prrl.selector.joint import JointTrainer, JointWorker
from prrl.selector.reinforce import compute_keep_logits

_REASONS = np.array(["the policy rates it below one half", "the policy rates it above one half"], object)


def train_paper_selector(
    job: Job, sentences: Sentences, classifier: Classifier, matches: PatternMatches, answers: SparseLogits
) -> Selection:
    """Run Algorithm 1. Without patterns or answers it is plain REINFORCE.

    Args:
        job: The settings, runtime and checkpoint.
        sentences: The rows to select from.
        classifier: The result of `pretrain`. It is not modified.
        matches: Pattern matches, which constrain the policy by Eq. 6.
        answers: Known verdicts, as shifts of the keep logit.

    Returns:
        The selection. Its selector holds the classifier's final target network.
    """
    recipe = job.config.recipe
    constraints = build_constraints(
        len(sentences), matches, np.full(len(matches.patterns), recipe.strength), answers
    )
    facts = sentences.bags.first_rows[sentences.labels[sentences.bags.first_rows] > 0]
    transe = TransE.fit(
        sentences.rows.take(facts, TRIPLE_COLUMNS), sentences.relations, recipe.entity_size, job.config.seed
    )
    workers = create_workers(job, sentences, classifier.spec, transe, constraints.shifts)
    trainer = JointTrainer(job, sentences.rows, workers, classifier)
    weights, history = job.train_policy(job, workers, trainer)
    target = Classifier.from_weights(classifier.spec, trainer.get_state("target"))
    selector = EncodingSelector(target, transe, weights)
    return Selection(selector, *selector.score_rows(workers), constraints, history)


@dataclass(frozen=True)
class EncodingSelector:
    """A `Selector` whose states are sentence encodings and TransE relation vectors."""

    classifier: Classifier
    transe: TransE
    weights: np.ndarray

    @property
    def relations(self) -> list[str]:
        return self.classifier.spec.relations

    def apply(self, job: Job, sentences: Sentences, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.score_rows(create_workers(job, sentences, self.classifier.spec, self.transe, shifts))

    def score_rows(self, workers: WorkerGroup[JointWorker]) -> tuple[np.ndarray, np.ndarray]:
        """Return the keep logit and the reason of each row that `workers` hold."""
        workers.run_all(JointWorker.encode_rows, get_weights(self.classifier))
        log_odds = compute_keep_logits(workers, self.weights)
        return log_odds, _REASONS[(log_odds >= 0).astype(int)]

    def state_dict(self) -> State:
        """Return everything except the classifier, which is saved as a model directory."""
        arrays = {
            "weights": self.weights,
            "entities": self.transe.entities,
            "relations": self.transe.relations,
        }
        return State({"entities": self.transe.names.to_pylist()}, arrays)

    @classmethod
    def from_state_dict(cls, state: State, classifier: Classifier) -> EncodingSelector:
        names = pa.array(state.values["entities"], pa.string())
        transe = TransE(names, state.arrays["entities"], state.arrays["relations"])
        return cls(classifier, transe, state.arrays["weights"])


def create_workers(
    job: Job, sentences: Sentences, spec: ModelSpec, transe: TransE, shifts: np.ndarray
) -> WorkerGroup[JointWorker]:
    """Create one rollout worker per shard of `sentences`. `shifts` has one constraint per row."""

    def build_arguments(shard: BagShard) -> tuple[object, ...]:
        pairs = sentences.rows.take(shard.row_ids[shard.offsets[:-1]], PAIR_COLUMNS)
        rows, vectors = (
            sentences.rows.take_ref(shard.row_ids),
            transe.get_relation_vectors(pairs, shard.labels),
        )
        return shard, rows, vectors, shifts[shard.row_ids], spec, job.config.device

    return job.runtime.create_group(JointWorker, map(build_arguments, job.split_shards(sentences)))
