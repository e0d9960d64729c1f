"""Precision, recall and F of selections against gold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from prrl.content.frames.graph import Frames
from prrl.content.selections import Labels, Selections

_RESAMPLES = 1000


@dataclass(frozen=True)
class Scores:
    """Micro-averaged scores. The counts of a frame with several annotators are averaged over them."""

    frames: int
    selected: int
    precision: float
    recall: float
    f1: float
    f1_interval: tuple[float, float]
    """The 95% bootstrap interval over frames."""
    mean_f1: float
    """The mean of the per-frame F1 scores."""


def compute_f_measure(hits: Any, selected: Any, relevant: Any, alpha: float = 1.0) -> Any:
    """Return F_α = (α² + 1) P R / (α² P + R), with P = hits / selected and R = hits / relevant.

    >>> compute_f_measure(hits=3, selected=4, relevant=6)
    0.6
    """
    total = alpha**2 * relevant + selected
    return (alpha**2 + 1) * hits / (total + (total == 0))


def maximize_f_measure(hits: np.ndarray, sizes: np.ndarray, alpha: float) -> tuple[float, np.ndarray]:
    """Return the maximum F_α from selecting whole groups of facts, and the mask of those groups."""
    order = np.argsort(-hits / np.maximum(sizes, 1), kind="stable")
    f = compute_f_measure(np.cumsum(hits[order]), np.cumsum(sizes[order]), hits.sum(), alpha)
    return float(f.max()), np.argsort(order) <= f.argmax()


def score_facts(frames: Frames, selected: np.ndarray, gold: Labels) -> Scores:
    """Score a mask over `Frames.facts` on the frames that `gold` labels."""
    columns = selected * gold.target, selected, gold.target
    counts = np.array([np.bincount(frames.fact_frame, column, len(frames))[gold.known] for column in columns])
    return _summarize_counts(counts, _compute_frame_f1(*counts))


def score_selections(selections: dict[str, set[str]], gold: Selections) -> Scores:
    """Score all ids of `gold`. One that `selections` lacks has an empty selection."""
    pairs = [(selections.get(name, set()), annotation) for name in gold for annotation in gold[name]]
    counts = np.array([(len(actual & expected), len(actual), len(expected)) for actual, expected in pairs]).T
    annotators = np.array([*map(len, gold.values())])
    starts = np.cumsum(annotators) - annotators
    means = np.add.reduceat([*counts, _compute_frame_f1(*counts)], starts, axis=1) / annotators
    return _summarize_counts(means[:3], means[3])


def _compute_frame_f1(hits: np.ndarray, selected: np.ndarray, relevant: np.ndarray) -> np.ndarray:
    return np.where(selected + relevant > 0, compute_f_measure(hits, selected, relevant), 1.0)


def _summarize_counts(counts: np.ndarray, frame_f1: np.ndarray) -> Scores:
    """Summarize `counts`, which has the rows hits, selected and relevant, and a column per frame."""
    (hits, selected, relevant), frames = counts.sum(axis=1).tolist(), counts.shape[1]
    # Many frames have equal counts, so a resample is a multinomial draw over the distinct counts.
    distinct, sizes = np.unique(counts, axis=1, return_counts=True)
    rng = np.random.default_rng(0)
    resampled = np.array([distinct @ rng.multinomial(frames, sizes / frames) for _ in range(_RESAMPLES)])
    low, high = np.percentile(compute_f_measure(*resampled.T), [2.5, 97.5]).tolist()
    return Scores(
        frames=frames,
        selected=round(selected),
        precision=hits / selected if selected else 0.0,
        recall=hits / relevant if relevant else 0.0,
        f1=compute_f_measure(hits, selected, relevant),
        f1_interval=(low, high),
        mean_f1=float(frame_f1.mean()),
    )
