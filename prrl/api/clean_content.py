"""The source of a cleaning run's files: one outcome on the driver, or one per bucket on the workers."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from prrl.corpus.judgments import UNJUDGED
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.worker_group import LocalObjectRef, LocalWorkerGroup, ObjectRef, WorkerGroup
from prrl.patterns.mining import MinedPattern
from prrl.selector.outcome import BAG_SIZES, CleaningOutcome
from prrl.selector.store import StoredSelector

type RowColumns = dict[str, np.ndarray]


@dataclass(frozen=True)
class RunContent:
    """The verdicts of a whole corpus.

    Attributes:
        outcomes: They cover each row once.
        columns: For each partition of `corpus`, its rows of `get_row_columns`.
        iter_new_facts: Yields the new facts by descending score, in tables of at most the given length.
        selector: The selector, if it was trained on this corpus.
    """

    corpus: ShardedCorpus
    relations: list[str]
    mined: list[MinedPattern]
    outcomes: WorkerGroup[CleaningOutcome]
    columns: Sequence[ObjectRef[RowColumns]]
    iter_new_facts: Callable[[int], Iterator[pa.Table]]
    selector: StoredSelector | None = None

    @classmethod
    def from_outcome(cls, outcome: CleaningOutcome) -> Self:
        columns = get_row_columns(outcome)
        parts = outcome.corpus.rows.split(*columns.values())
        return cls(
            outcome.corpus,
            outcome.sentences.relations,
            outcome.mined,
            LocalWorkerGroup([outcome]),
            [LocalObjectRef(dict(zip(columns, part, strict=True))) for part in parts],
            outcome.new_facts.iter_tables,
            outcome.selector,
        )

    def summarize(self) -> dict[str, Any]:
        """Return the summary of run.json, without its notes."""
        summary, *others = summaries = self.outcomes.run_all(_summarize_outcome)
        if not others:
            return summary
        relations, bag_sizes = (
            _add_by_name([s[key] for s in summaries]) for key in ("relations", "bag_sizes")
        )
        return summary | {
            "counts": {name: sum(s["counts"][name] for s in summaries) for name in summary["counts"]},
            "relations": sorted(relations, key=lambda r: (-r["rows"], self.relations.index(r["name"]))),
            "bag_sizes": sorted(bag_sizes, key=lambda size: list(BAG_SIZES.values()).index(size["name"])),
            "patterns": [
                entries[0] | _add_by_name([entries])[0]
                for entries in zip(*(s["patterns"] for s in summaries), strict=True)
            ],
        }


def get_row_columns(outcome: CleaningOutcome) -> RowColumns:
    """Return the values that the run's files hold for each row of the outcome's corpus."""
    verdicts, other = outcome.verdicts, outcome.verdicts.alternatives
    return {
        **{
            name: getattr(verdicts, name)
            for name in ("keep", "score", "reason", "suggestion", "suggestion_score")
        },
        "answered": outcome.answers != UNJUDGED,
        "alternative_label": other.labels,
        "alternative_reversed": other.is_reversed,
        "alternative_score": other.scores,
    }


def _summarize_outcome(outcome: CleaningOutcome) -> dict[str, Any]:
    return {
        "config": outcome.config.resolve_settings(),
        "counts": outcome.count_rows(),
        "notes": [],
        "relations": outcome.summarize_relations(),
        "bag_sizes": outcome.summarize_bag_sizes(),
        "patterns": outcome.summarize_patterns(),
        "hypotheses": outcome.summarize_hypotheses(),
        "judge": outcome.judge_record.summary,
        "episodes": [asdict(episode) for episode in outcome.history],
        "thresholds": outcome.thresholds,
    }


def _add_by_name(tables: Sequence[Sequence[dict[str, Any]]]) -> list[dict[str, Any]]:
    totals: dict[str, Counter[str]] = {}
    for entry in (entry for table in tables for entry in table):
        totals.setdefault(entry["name"], Counter()).update(rows=entry["rows"], kept=entry["kept"])
    return [{"name": name, **counts} for name, counts in totals.items()]
