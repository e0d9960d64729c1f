"""Sets a cleaning run's thresholds, and redraws its verdicts from its scores."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy.special import logit

from prrl.api import run_files as files
from prrl.api.clean_content import RunContent
from prrl.api.clean_run import RunInputs, StoredRun, finish_run
from prrl.corpus.judgments import UNJUDGED
from prrl.corpus.schema import NULL_RELATION
from prrl.corpus.sharding import ShardedCorpus
from prrl.label_model.sentences import Sentences
from prrl.patterns.files import load_patterns
from prrl.selector.constraints import build_constraints
from prrl.selector.outcome import CleaningOutcome, select_answers
from prrl.selector.verdicts import DEFAULT_THRESHOLD
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list

# In a mapping, the key None stands for the relations that it does not name, except the null relation.
type ThresholdUpdates = float | Mapping[str | None, float]


def update_thresholds(
    thresholds: Mapping[str, float], updates: ThresholdUpdates | None, relations: list[str]
) -> dict[str, float]:
    """Return the thresholds of `relations` that differ from the default, after `updates`.

    Raises:
        InputError: If an update names an unknown relation, or is outside [0, 1].
    """
    by_name = updates if isinstance(updates, Mapping) else {} if updates is None else {None: updates}
    for name, value in by_name.items():
        if name is not None and name not in relations:
            raise InputError(f"threshold names the relation {name!r}; the run has {format_list(relations)}")
        if not 0 <= value <= 1:
            raise InputError(f"threshold must be in [0, 1], got {value}")
    others = {name: by_name[None] for name in relations if None in by_name and name != NULL_RELATION}
    merged = {**thresholds, **others} | {name: value for name, value in by_name.items() if name is not None}
    return {n: float(merged[n]) for n in relations if merged.get(n, DEFAULT_THRESHOLD) != DEFAULT_THRESHOLD}


def redraw_run(staging: Path, run: StoredRun, corpus: ShardedCorpus, updates: ThresholdUpdates) -> None:
    """Write `run`, whose rows are `corpus`, to `staging` with new thresholds, and train nothing."""
    metadata, thresholds = run.metadata, update_thresholds(run.thresholds, updates, run.relations)
    run.copy_files(staging, files.SELECTOR_DIRECTORY, files.MODEL_DIRECTORY)
    model = staging / files.MODEL_DIRECTORY
    if model.exists() and files.is_model_current(run.directory):  # version 0.1 recorded no provenance
        files.write_provenance(model, files.compute_answers_digest(run.directory))

    scored = corpus.usable & (corpus.rows.find_labels(run.relations) >= 0)
    sentences, row_scores = Sentences(corpus.rows.filter(scored), run.relations), run.read_row_scores(scored)
    answers = np.where(run.read_answered(), run.read_verdict_columns()[0], UNJUDGED).astype(np.int8)
    matches = sentences.match_patterns(load_patterns([entry["name"] for entry in metadata["patterns"]]))
    weights = np.array([entry["trust"] for entry in metadata["patterns"]])
    constraints = build_constraints(len(sentences), matches, weights, select_answers(answers, scored))
    mined = sentences.mine_patterns(np.where(sentences.labels > 0, logit(row_scores.scores), np.inf))
    outcome = CleaningOutcome(
        run.config, corpus, scored, answers, thresholds, sentences, row_scores, constraints, mined
    )
    unchanged = {key: metadata.get(key, {}) for key in ("hypotheses", "episodes", "judge")}
    counts = outcome.count_rows() | {"judge_questions": metadata["counts"]["judge_questions"]}
    inputs = RunInputs(
        run.read_answers(corpus.rows)[0],
        metadata["remarks"],
        metadata["keep_format"],
        metadata.get("sharded", False),
    )
    finish_run(
        staging, RunContent.from_outcome(outcome), inputs, metadata["notes"], None, **unchanged, counts=counts
    )
