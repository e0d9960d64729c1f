"""Reads a sweep's inputs into the study of its target."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prrl.api.clean import build_usable_sentences, check_unused_arguments
from prrl.api.content_learn import compute_run_identity, require_texts
from prrl.content.config import ContentConfig
from prrl.content.frames.reader import read_frames
from prrl.content.frames.records import get_source_path
from prrl.content.generator import generate_frames
from prrl.content.selections import read_gold
from prrl.corpus.judgments import UNJUDGED, match_answers
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import NULL_RELATION, Corpus, describe_first_problem
from prrl.corpus.sharding import ShardedCorpus
from prrl.datasets.relations import generate_corpus
from prrl.extractor.config import TrainConfig
from prrl.io.files import is_path
from prrl.judge.hypotheses import add_relation_labels, read_hypotheses
from prrl.patterns.files import load_patterns
from prrl.selector.config import CleanConfig
from prrl.tuning.classifier import ClassifierStudy
from prrl.tuning.config import SweepConfig
from prrl.tuning.content import ContentStudy
from prrl.tuning.selector import SelectorStudy
from prrl.tuning.study import Study, assign_folds
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list

# Per class. With fewer, sampling noise decides which trial is best.
MIN_JUDGMENTS = 10
_GENERATED_SENTENCES, _GENERATED_FRAMES = 2000, 300


@dataclass(frozen=True)
class SweepInputs:
    """A study, the digests of its data for the checkpoint, and notes for the user."""

    study: Study
    identity: dict[str, Any]
    notes: list[str] = field(default_factory=list)


def read_selector_inputs(
    sweep: SweepConfig,
    config: CleanConfig,
    data: Any,
    judged: Any = None,
    patterns: Any = None,
    hypotheses: Any = None,
) -> SweepInputs:
    check_unused_arguments(config, None, patterns, hypotheses)
    if config.judge.function:
        raise InputError("a sweep stores its settings, so its judge cannot be a function")
    if config.judge.url:  # other settings change the questions, so every trial would pay for its own
        _require_tunable(sweep, "policy.")
    elif config.method == "best":
        _require_tunable(sweep, "policy.", "label_model.", *(["judge."] if config.judge.enabled else []))
    else:
        _require_tunable(sweep, "policy.", "classifier.")
    if data is None:
        generated = generate_corpus(_GENERATED_SENTENCES)
        data = generated.records
        judged = dict(zip(data["id"].to_pylist(), generated.correct.tolist(), strict=True))
    if judged is None:
        raise InputError("a selector sweep is scored on judgments: pass --judged, or see `prrl review`")
    corpus = read_corpus(data, config.read)
    sharded = ShardedCorpus.from_corpus(corpus)
    sentences = build_usable_sentences(sharded)
    by_row, unknown_ids = match_answers(judged, sharded)
    judgments = by_row[corpus.usable]
    rows = sentences.claims[judgments[sentences.claims] != UNJUDGED]
    incorrect_count, correct_count = np.bincount(judgments[rows], minlength=2)
    if min(incorrect_count, correct_count) < MIN_JUDGMENTS:
        raise InputError(
            f"a sweep needs {MIN_JUDGMENTS} judgments of correct labels and {MIN_JUDGMENTS} of incorrect "
            f"labels on rows with a relation; there are {correct_count} and {incorrect_count}"
        )
    patterns, hypotheses = (
        load_patterns(patterns or []),
        add_relation_labels(read_hypotheses(hypotheses or {}), sharded),
    )
    notes = [f"No row has these judgments' ids: {format_list(unknown_ids)}."] if unknown_ids else []
    return SweepInputs(
        SelectorStudy(sentences, sentences.match_patterns(patterns), hypotheses, rows, judgments[rows] == 1),
        {
            "the data": corpus.compute_digest(),
            "the judgments": compute_digest(by_row.tobytes()),
            "the patterns": compute_digest(patterns),
            "the hypotheses": compute_digest(hypotheses),
        },
        _describe_unusable_rows(corpus) + notes,
    )


def read_classifier_inputs(sweep: SweepConfig, config: TrainConfig, data: Any) -> SweepInputs:
    _require_tunable(sweep, "classifier.", "validation_share", "patience")
    full_corpus = read_corpus(
        generate_corpus(_GENERATED_SENTENCES).records if data is None else data, config.read
    )
    corpus = full_corpus.take(np.flatnonzero(full_corpus.usable))
    folds = assign_folds(hash_pairs(corpus.rows), sweep.folds, sweep.seed)
    if len(np.unique(folds[corpus.rows["relation"].to_numpy() != NULL_RELATION])) < sweep.folds:
        raise InputError(
            f"too few entity pairs have a relation for {sweep.folds} folds", full_corpus.sources[0].name
        )
    return SweepInputs(
        ClassifierStudy(corpus, folds, sweep.folds),
        {"the data": full_corpus.compute_digest()},
        _describe_unusable_rows(full_corpus),
    )


def read_content_inputs(
    sweep: SweepConfig, config: ContentConfig, data: Any, gold: Any = None
) -> SweepInputs:
    # Labelling and alpha define the objective, so varying them would make scores incomparable.
    _require_tunable(
        sweep, *(f"search.{name}" for name in type(config.search).model_fields if name != "alpha")
    )
    if data is None:
        data, _ = generate_frames(_GENERATED_FRAMES, 0, omissions=0.1)
    elif isinstance(data, list) and data and is_path(data[0]):
        if len(data) > 1:
            raise InputError("content rules are learned from one file of frames", data[1])
        [data] = data
    frames = read_frames(data, config.frames)
    labels = None if gold is None else read_gold(gold, frames)
    if labels is None:
        require_texts(frames, data, config, ", or provide selections with --gold")
    if (labels.known if labels else frames.has_text).sum() < sweep.folds:
        raise InputError(
            f"too few frames have a text or selections for {sweep.folds} folds", get_source_path(data)
        )
    return SweepInputs(
        ContentStudy(frames, labels, sweep.folds, sweep.seed),
        compute_run_identity(config, frames, gold=labels),
    )


def _require_tunable(sweep: SweepConfig, *prefixes: str) -> None:
    for name in sweep.space:
        if not name.startswith(prefixes):
            allowed = ", ".join(prefix + "*" * prefix.endswith(".") for prefix in prefixes)
            raise InputError(f"this sweep can vary only {allowed}", record=f"setting space.{name}")


def _describe_unusable_rows(corpus: Corpus) -> list[str]:
    count = int((~corpus.usable).sum())
    return (
        [f"{count:,} rows could not be used, such as {describe_first_problem(corpus.rows)}."] if count else []
    )
