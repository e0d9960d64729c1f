"""The weak signals. Stored selectors depend on their order and values."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from prrl.label_model.features import FeatureWorker
from prrl.label_model.sentences import Sentences
from prrl.label_model.text_model import TextModel


class Signal(NamedTuple):
    """A signal whose `sign` is +1 or −1 can be the reason for keeping or dropping a row."""

    sign: int = 0
    keep_reason: str = ""
    drop_reason: str = ""


SIGNALS = {
    # From text models.
    "typical": Signal(1, "worded like this relation", "not worded like this relation"),
    "lone": Signal(1, "reads like a pair's only sentence", "reads like a passing mention"),
    "consensus": Signal(1, "worded like the relation's best sentences", "worded like doubtful sentences"),
    "judge": Signal(1, "like sentences that the judge accepted", "like sentences that the judge rejected"),
    "answers": Signal(1, "like sentences that you accepted", "like sentences that you rejected"),
    # From the bag.
    "bag_size": Signal(-1, "the pair is seldom mentioned", "one of many mentions of the pair"),
    "alone": Signal(1, "the only sentence for this fact", "one of several sentences for this fact"),
    "other_relations": Signal(-1, "the pair has no other relation", "the pair has other relations too"),
    "tail_facts": Signal(),
    # From the sentence's layout.
    "gap": Signal(-1, "the entities are close together", "the entities are far apart"),
    "head_named": Signal(1, "the head is named in full", "the head is named only in part"),
    "tail_named": Signal(1, "the tail is named in full", "the tail is named only in part"),
    "overlap": Signal(),
    "lead": Signal(),
    "length": Signal(),
    "pairs": Signal(),
}
SIGNAL_INDEX = {name: index for index, name in enumerate(SIGNALS)}
TEXT_SIGNALS = "typical", "lone", "consensus", "judge", "answers"
BAG_SIGNALS = "lone", "bag_size", "alone", "other_relations", "tail_facts"
_MAX_BAG_SIZE = 50  # so that size alone cannot drop a bag


@dataclass(frozen=True)
class TextSignal:
    """A text model whose score is scaled and shifted by relation."""

    model: TextModel
    scales: np.ndarray
    shifts: np.ndarray

    def score_sentences(self, sentences: Sentences) -> np.ndarray:
        return np.concatenate(sentences.feature_workers.run_all(_score_partition, self))


def _score_partition(worker: FeatureWorker, signal: TextSignal) -> np.ndarray:
    scores = signal.scales[worker.labels] * worker.score_phrases(signal.model) + signal.shifts[worker.labels]
    return scores.astype(np.float32)


def compute_signals(
    sentences: Sentences, text_signals: dict[str, TextSignal], disabled: tuple[str, ...] = ()
) -> np.ndarray:
    """Return [row, signal] in the order of SIGNALS. A disabled or unfitted signal is zero."""
    signals = np.empty((len(sentences), len(SIGNALS)), np.float32)
    names = list(sentences.counts)
    counts = (
        dict(zip(names, local, strict=True)) for local in sentences.rows.split(*sentences.counts.values())
    )
    blocks = sentences.feature_workers.stream_each(_compute_fixed_signals, zip(counts))
    for [target], block in zip(sentences.rows.split(signals), blocks, strict=True):
        target[:] = block
    for name, signal in text_signals.items():
        signals[:, SIGNAL_INDEX[name]] = signal.score_sentences(sentences)
    signals[:, [SIGNAL_INDEX[name] for name in disabled if name in SIGNALS]] = 0
    return signals


def _compute_fixed_signals(worker: FeatureWorker, counts: dict[str, np.ndarray]) -> np.ndarray:
    """Compute the signals that need no text model."""
    columns = {
        "bag_size": np.log(np.minimum(counts["bag_size"], _MAX_BAG_SIZE)),
        "alone": counts["bag_size"] == 1,
        "other_relations": np.log(counts["pair_facts"]),
        "tail_facts": np.log(counts["tail_facts"]),
        "pairs": np.log(counts["text_pairs"]),
        **worker.compute_layout_signals(),
    }
    signals = np.zeros((len(worker.rows), len(SIGNALS)), np.float32)
    for name, column in columns.items():
        signals[:, SIGNAL_INDEX[name]] = column
    return signals
