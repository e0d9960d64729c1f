"""The report of `prrl clean`."""

from itertools import chain, zip_longest
from typing import Any

import numpy as np

from prrl.corpus.marking import mark_entities
from prrl.distributed.worker_group import WorkerGroup
from prrl.report.page import render_page
from prrl.report.plots import draw_line_plot, encode_data_uri
from prrl.selector.outcome import CleaningOutcome
from prrl.selector.verdicts import NO_SUGGESTION, get_thresholds

_MAX_ROWS, MAX_FACTS = 4000, 50
_BIN_COUNT = 20


def describe_counts(counts: dict[str, int]) -> list[str]:
    """Return the lines of a run's summary, which counts the rows of the null relation apart."""
    rows, kept = counts["rows"] - counts["null_rows"], counts["kept"] - counts["null_kept"]
    null_dropped = counts["null_rows"] - counts["null_kept"]
    scope = ", not counting NA" if counts["null_rows"] else ""
    unusable = f"; {counts['unusable']:,} could not be used" if counts["unusable"] else ""
    dropped = counts["dropped"] - null_dropped
    lines = [f"Kept {kept:,} of {rows:,} rows{scope}. Dropped {dropped:,} as wrong{unusable}."]
    if counts["null_rows"]:
        cause = f" Dropped {null_dropped:,} that seem to state a relation." if null_dropped else ""
        lines.append("Kept {null_kept:,} of {null_rows:,} NA rows.".format_map(counts) + cause)
    if counts["suggested_relations"] or counts["suggested_null"]:
        lines.append(
            "Suggested a relation for {suggested_relations:,} dropped rows "
            "({suggested_reversed:,} reversed), and NA for {suggested_null:,}.".format_map(counts)
        )
    return lines


def render_cleaning_report(
    outcomes: WorkerGroup[CleaningOutcome], summary: dict[str, Any], **context: Any
) -> str:
    """Render the report of a corpus whose rows are divided among `outcomes`.

    `context` has the `sources`' names, the `mined` patterns and the first MAX_FACTS `new_facts`.
    """
    samples = outcomes.run_all(_list_rows, -(-_MAX_ROWS // len(outcomes)))
    histograms = outcomes.run_all(_compute_histograms)
    history = summary["episodes"]
    episodes = range(1, len(history) + 1)
    curves = {
        "Reward per bag": [e["reward"] for e in history],
        "Fraction kept while sampling": [e["keep_rate"] for e in history],
    }
    plots = {
        name: encode_data_uri(draw_line_plot({name: (episodes, values)}, "Episode", name))
        for name, values in curves.items()
        if history
    }

    return render_page(
        "cleaning.html",
        **summary,
        **context,
        plots=plots,
        rows=list(filter(None, chain.from_iterable(zip_longest(*samples)))),
        histograms={name: np.sum([h[name] for h in histograms], axis=0).tolist() for name in histograms[0]},
    )


def _compute_histograms(outcome: CleaningOutcome) -> dict[str, np.ndarray]:
    """For each relation, the count of all rows and of dropped rows in each score bin."""
    sentences, verdicts = outcome.sentences, outcome.verdicts
    bins = np.minimum(verdicts.score[outcome.scored] * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    cells, size = sentences.labels * _BIN_COUNT + bins, len(sentences.relations) * _BIN_COUNT
    layers = cells, cells[~verdicts.keep[outcome.scored]]
    counts = np.stack(
        [np.bincount(layer, minlength=size).reshape(-1, _BIN_COUNT) for layer in layers], axis=1
    )
    return dict(zip(sentences.relations, counts, strict=True))


def _list_rows(outcome: CleaningOutcome, count: int) -> list[dict[str, Any]]:
    """Return the rows to show, those with a score nearest their relation's threshold first."""
    sentences, verdicts = outcome.sentences, outcome.verdicts
    labels = np.full(len(outcome.scored), -1, np.int32)
    labels[outcome.scored] = sentences.labels
    margins = np.abs(verdicts.score - get_thresholds(sentences, outcome.thresholds)[labels])
    margins[(labels < 0) | ((labels == 0) & (verdicts.alternatives.labels == 0))] = np.inf  # unchecked
    indices = _sample_rows(margins, 2 * (labels + 1) + verdicts.keep, count)
    return [
        {
            **row,
            "verdict": "kept" if verdicts.keep[index] else "unusable" if row["problem"] else "dropped",
            "score": verdicts.score[index],
            "reason": verdicts.reason[index],
            "suggestion": None
            if (label := verdicts.suggestion[index]) == NO_SUGGESTION
            else sentences.relations[label],
            "is_reversed": label > 0 and verdicts.alternatives.is_reversed[index],
            "segments": mark_entities(row),
        }
        for index, row in zip(indices, outcome.corpus.rows.take(indices).to_pylist(), strict=True)
    ]


def _sample_rows(margins: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Choose half of `count` rows by smallest margin, and the rest at random, evenly from the groups."""
    generator = np.random.default_rng(0)
    # Only these can be chosen, so only they are sorted.
    is_candidate = (
        generator.random(len(groups), np.float32) < (2 * count / np.bincount(groups).clip(1))[groups]
    )
    is_candidate[np.argpartition(margins, min(count, len(margins) - 1))[:count]] = True
    rows = np.flatnonzero(is_candidate)
    margins, groups, shuffled = margins[rows], groups[rows], generator.permutation(len(rows))
    order = shuffled[np.argsort(groups[shuffled], kind="stable")]
    ranks = np.empty_like(order)  # each row's position in its shuffled group
    ranks[order] = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    by_margin = np.argsort(margins, kind="stable")
    ranks[by_margin[: count // 2]] = -1
    return rows[by_margin[np.sort(np.argsort(ranks[by_margin], kind="stable")[:count])]]
