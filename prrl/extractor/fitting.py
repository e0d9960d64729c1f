"""The training loop: validation split, early stopping, checkpoints, and final epochs on all rows."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np
import pyarrow.compute as pc

from prrl.corpus.bags import group_bags
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.schema import NULL_RELATION, list_relations
from prrl.corpus.sharding import Rows, ShardedTable
from prrl.distributed.worker_group import Runtime
from prrl.extractor.augmentation import append_rows, generate_rows
from prrl.extractor.config import TrainConfig
from prrl.extractor.encoder import Weights
from prrl.extractor.model import Classifier, ModelSpec
from prrl.extractor.training import TrainerGroup
from prrl.io.checkpoint import Checkpoint, State
from prrl.utils.errors import InputError
from prrl.utils.random import derive_key, draw_uniform

_MAX_VALIDATION_PAIRS = 10_000
_MIN_VALIDATION_FACTS = 20  # with fewer, the validation AUC is too noisy to select an epoch
_MIN_AUC_IMPROVEMENT = 0.001
_FINAL_EPOCHS = 2  # run after the best epoch, with the validation rows included
_PAIR_SCORES = {
    "separate": {"pair_score": "supported"},
    # Relabelled bags never mix positive and negative sentences, so attention cannot learn to select.
    "relabel": {"pair_score": "best-sentence"},
}


@dataclass(frozen=True)
class EpochMetrics:
    number: int  # from 1
    loss: float  # mean per bag
    validation_auc: float | None


@dataclass(frozen=True)
class FitResult:
    model: Classifier
    epochs: list[EpochMetrics]
    best_epoch: int  # the last epoch if there are no validation pairs
    validation_pairs: int


def fit_classifier(
    runtime: Runtime,
    rows: Rows,
    config: TrainConfig,
    *,
    keep: np.ndarray | None = None,
    scores: np.ndarray | None = None,
    hypotheses: Mapping[str, str] | None = None,
    checkpoint: Checkpoint | None = None,
    on_epoch: Callable[[EpochMetrics], None] = lambda epoch: None,
) -> FitResult:
    """Train a new classifier.

    Args:
        runtime: Hosts the trainers.
        rows: Usable training rows.
        config: Training settings.
        keep: The verdict of `clean` for each row, applied according to `config.verdicts`.
        scores: The probability that each row's label is correct. Defaults to `keep`.
        hypotheses: Templates from which sentences are generated. Their relations need no rows.
        checkpoint: Saved after each epoch. Training resumes from its latest state.
        on_epoch: Called after each epoch's checkpoint.

    Returns:
        The model, on the CPU and with averaged weights, and the training history.

    Raises:
        InputError: If no row has a relation or is kept, or pretrained assets cannot be loaded.
    """
    rows = ShardedTable.from_table(rows)
    if not {*list_relations(rows.group_keys), *(hypotheses or ())} - {NULL_RELATION}:
        raise InputError("no row has a relation, so there is nothing to learn")
    confidence = None if keep is None else _compute_confidence(rows, keep, scores)
    generated = generate_rows(rows, confidence, hypotheses or {}, config)
    classifier_config = config.classifier
    if keep is not None:
        changes = {"sentence_head": config.verdicts == "separate"} | _PAIR_SCORES.get(config.verdicts, {})
        classifier_config = classifier_config.model_copy(update=changes)
    spec = ModelSpec.from_rows(rows, classifier_config, generated)
    if keep is not None and confidence is not None:
        rows, confidence = _apply_verdicts(rows, keep, confidence, config.verdicts)
    is_validation, validation_pairs = _split_validation(rows, config)
    rows, is_validation = append_rows(rows, generated), np.pad(is_validation, (0, len(generated)))
    if confidence is not None:
        confidence = np.pad(confidence, (0, len(generated)), constant_values=1)
    trainers = TrainerGroup(
        runtime,
        rows,
        spec,
        seed=config.seed,
        device=config.device,
        confidence=confidence,
        soft_labels=config.verdicts == "soft",
    )
    checkpoint = checkpoint or Checkpoint()
    history = _History.from_state(checkpoint.latest) if checkpoint.latest else _History()
    if history.epochs:
        trainers.load_state_dict(history.latest)

    def train_epoch(number: int) -> float:
        return trainers.train_epoch(derive_key(config.seed, "fit", number), f"epoch {number}")

    trainers.select_rows(~is_validation)
    max_epochs = _count_epochs(rows, config)
    while len(history.epochs) < min(max_epochs, history.best_epoch + config.patience):
        number = len(history.epochs) + 1
        loss = train_epoch(number)
        epoch = EpochMetrics(number, loss, trainers.compute_auc(is_validation) if validation_pairs else None)
        history.record_epoch(epoch, trainers.state_dict())
        checkpoint.save(history.to_state())
        on_epoch(epoch)

    if validation_pairs:
        trainers.load_state_dict(history.best)
        trainers.select_rows(np.ones_like(is_validation))
        for offset in range(1, _FINAL_EPOCHS + 1):
            train_epoch(history.best_epoch + offset)
    model = Classifier.from_weights(spec, trainers.get_weights(averaged=True))
    return FitResult(model, history.epochs, history.best_epoch, validation_pairs)


@dataclass
class _History:
    """The content of a checkpoint: the metrics, and the trainer state after the latest and the best epoch."""

    epochs: list[EpochMetrics] = field(default_factory=list)
    best_epoch: int = 0
    latest: Weights = field(default_factory=dict)
    best: Weights = field(default_factory=dict)

    def record_epoch(self, epoch: EpochMetrics, trainer_state: Weights) -> None:
        self.epochs.append(epoch)
        self.latest = trainer_state
        best_auc = self.epochs[self.best_epoch - 1].validation_auc if self.best_epoch else None
        auc = epoch.validation_auc
        if best_auc is None or auc is None or auc >= best_auc + _MIN_AUC_IMPROVEMENT:
            self.best_epoch, self.best = epoch.number, trainer_state

    def to_state(self) -> State:
        latest = State({"epochs": list(map(vars, self.epochs)), "best_epoch": self.best_epoch}, self.latest)
        best = State({}, {} if self.best is self.latest else self.best)
        return State.from_parts({"latest": latest, "best": best})

    @classmethod
    def from_state(cls, state: State) -> _History:
        latest, best = state.parts()["latest"], state.parts()["best"]
        epochs = [EpochMetrics(**epoch) for epoch in latest.values["epochs"]]
        return cls(epochs, latest.values["best_epoch"], latest.arrays, best.arrays or latest.arrays)


def _compute_confidence(rows: ShardedTable, keep: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
    """Return the probability that each label is correct. A row of the null relation has only a verdict."""
    if not keep.any():
        raise InputError("no sentence was kept, so there is nothing to learn")
    if scores is None:
        return keep.astype(np.float32)
    # Where the two disagree, the user's threshold overrode the score.
    return np.where(_find_claims(rows) & (keep == (scores >= 0.5)), scores, keep).astype(np.float32)


def _apply_verdicts(
    rows: ShardedTable, keep: np.ndarray, confidence: np.ndarray, mode: str
) -> tuple[ShardedTable, np.ndarray | None]:
    """Return the training rows and, if `mode` uses it, their `confidence`."""
    # A dropped row of the null relation states an unknown relation, so it is no negative example.
    used = keep if mode == "drop" else keep | _find_claims(rows)
    rows = rows.filter(used)
    if mode == "relabel":
        return rows.replace_relation(~keep[used], NULL_RELATION), None
    return rows, None if mode == "drop" else confidence[used]


def _find_claims(rows: ShardedTable) -> np.ndarray:
    return pc.not_equal(rows.group_keys["relation"], NULL_RELATION).to_numpy()


def _count_epochs(rows: ShardedTable, config: TrainConfig) -> int:
    """Return the number of epochs, from 1 to `classifier.epochs`, that comes closest to `sentence_budget`."""
    if not config.sentence_budget:
        return config.classifier.epochs
    epoch_size = np.minimum(group_bags(rows.group_keys).sizes, config.classifier.bag_sentences).sum()
    return min(max(round(config.sentence_budget / epoch_size), 1), config.classifier.epochs)


def _split_validation(rows: ShardedTable, config: TrainConfig) -> tuple[np.ndarray, int]:
    """Return the validation row mask and its pair count. The split is by unordered entity pair."""
    if not config.validation_share:
        return np.zeros(len(rows), bool), 0
    hashes = rows.map_partitions(hash_pairs)
    fraction = min(config.validation_share, _MAX_VALIDATION_PAIRS / len(np.unique(hashes)))
    mask = draw_uniform(derive_key(config.seed, "validation"), hashes) < fraction
    if len(np.unique(hashes[mask & _find_claims(rows)])) < _MIN_VALIDATION_FACTS:
        mask[:] = False
    return mask, len(np.unique(hashes[mask]))
