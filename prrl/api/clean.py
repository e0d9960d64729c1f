"""Keeps or drops each sentence of a distantly supervised corpus."""

import logging
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from prrl.api import run_files as files
from prrl.api.clean_apply import apply_selector
from prrl.api.clean_content import RunContent
from prrl.api.clean_run import CleanResult, RunInputs, StoredRun, finish_run, merge_answers, train_final_model
from prrl.api.thresholds import ThresholdUpdates, update_thresholds
from prrl.corpus.id_history import record_id_history
from prrl.corpus.judgments import UNJUDGED, JudgmentSource, match_answers
from prrl.corpus.originals import get_original_names
from prrl.corpus.read import CorpusSource, read_sharded_corpus
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.session import run_job
from prrl.distributed.worker_group import Runtime
from prrl.io.checkpoint import Checkpoint
from prrl.io.files import FilePath
from prrl.io.output import stage_output_directory
from prrl.io.uris import resolve_location
from prrl.judge.config import CONNECTION_SETTINGS
from prrl.judge.hypotheses import HypothesisSource, add_relation_labels, read_hypotheses
from prrl.label_model.sentences import Sentences
from prrl.patterns.files import PatternSource, load_patterns
from prrl.patterns.language import Pattern
from prrl.runtime.rllib.trainers import get_policy_trainer
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.outcome import CleaningOutcome, select_answers
from prrl.selector.pipeline import prepare_selector, train_selector
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list, format_path

logger = logging.getLogger(__name__)


def clean(
    data: CorpusSource,
    output: FilePath | None = None,
    *,
    patterns: PatternSource | None = None,
    hypotheses: HypothesisSource | None = None,
    answers: JudgmentSource | None = None,
    from_run: FilePath | None = None,
    threshold: ThresholdUpdates | None = None,
    keep_format: bool = False,
    sharded: bool = False,
    config: CleanConfig | Mapping[str, Any] | FilePath | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    notes: Sequence[str] = (),
    **settings: Any,
) -> CleanResult:
    """Give every row a verdict, and train a classifier on the verdicts.

    Args:
        data: A corpus file, an Arrow table, a DataFrame, or a list of these.
        output: The run's directory or URI. With None, nothing is written.
        patterns: A patterns file, or its lines.
        hypotheses: Each relation's hypothesis or description for the judge, as a file or a mapping.
        answers: Known verdicts, as JSON Lines or a mapping from ids to booleans. Answers that are saved
            in `output` are always used too, and take precedence.
        from_run: A run whose selector and thresholds are applied, with no training.
        threshold: The lowest score of a kept row, or a mapping from relations to those, in which the key
            None stands for the others. The null relation must be named: `{"NA": 0}` keeps all its rows.
        keep_format: Whether to also write the kept records in the inputs' formats.
        sharded: Whether cleaned.jsonl is a directory of shards.
        config: A CleanConfig, a mapping or a YAML file.
        workers: The number of Ray workers. With neither this nor `address`, Ray is not used.
        address: The address of a Ray cluster.
        resume: Whether to continue from the checkpoint in `output`, if there is one.
        overwrite: Whether an earlier run in `output` may be replaced.
        notes: Extra notes for the report.
        **settings: Fields of CleanConfig, such as `method="paper"` or `judge=False`. `judge` also takes
            a model's name, a mapping such as `{"model": NAME, "url": URL}`, or a function that takes a
            Question and returns True, False, a probability or None.

    Returns:
        The verdicts, the summary and the classifier.

    Raises:
        InputError: If an input or a setting is invalid, or `output` cannot be replaced safely.
    """
    options = CleanConfig.load(config, **settings)
    check_unused_arguments(options, from_run, patterns, hypotheses)
    stored = StoredRun.open(from_run) if from_run else None
    if stored:
        update = {"read": options.read, "device": options.device, "train_model": False}
        options = stored.config.model_copy(update=update)
    writes = [files.RUN_FILE, files.REPORT_FILE, files.MINED_FILE, files.ROWS_FILE, files.VERDICTS_FILE]
    writes += [files.CLEANED_FILE, files.NEW_FACTS_FILE] + [files.SELECTOR_DIRECTORY] * (not stored)
    writes += [files.MODEL_DIRECTORY] * options.train_model + [files.ORIGINALS_DIRECTORY] * keep_format
    inputs = data, patterns, hypotheses, answers, from_run, config

    with (
        stage_output_directory(
            output, command="clean", writes=writes, inputs=inputs, overwrite=overwrite, resume=resume
        )
        if output
        else nullcontext() as staging
    ):
        user_patterns = load_patterns(patterns or [])
        identity = {
            **build_checkpoint_identity(options),
            "the patterns": compute_digest(user_patterns),
            "--from": bool(stored),
        }
        checkpoint = Checkpoint(Path(output) if output else None, identity, resume=resume)
        answers_digest = files.compute_answers_digest(resolve_location(output)) if output else ""

        def run(runtime: Runtime) -> CleanResult:
            corpus = read_sharded_corpus(runtime, data, options.read)
            if keep_format:
                get_original_names(corpus.sources)
            provided, merged, answer_notes = _read_answers(corpus, answers, output)
            job = Job(options, runtime, checkpoint, train_policy=get_policy_trainer(options))
            run_inputs = RunInputs(provided, [*notes, *answer_notes], keep_format, sharded)
            if stored:
                thresholds = update_thresholds(
                    stored.thresholds, threshold, stored.selector.selector.relations
                )
                content, caveats = apply_selector(job, stored.selector, corpus, merged, thresholds)
                return finish_run(staging, content, run_inputs, run_inputs.notes + caveats, None)
            outcome = _learn_verdicts(job, corpus, user_patterns, hypotheses, merged, threshold)
            model, content = train_final_model(job, outcome), RunContent.from_outcome(outcome)
            return finish_run(staging, content, run_inputs, run_inputs.notes + outcome.list_notes(), model)

        result = run_job(run, checkpoint, workers, address, options.device)
        if staging and result.model:
            files.write_provenance(staging / files.MODEL_DIRECTORY, answers_digest)
    return result


def build_checkpoint_identity(options: CleanConfig) -> dict[str, Any]:
    """Return the settings that may not change when a run resumes."""
    connection = {f"judge.{name}": None for name in CONNECTION_SETTINGS}
    return {**options.resolve_settings(), "device": None, **connection}


def build_usable_sentences(corpus: ShardedCorpus) -> Sentences:
    """Return the usable rows, or raise InputError if none of them has a non-null relation."""
    sentences = Sentences(corpus.rows.filter(corpus.usable))
    if len(sentences.claims) == 0:
        cause = "no usable row claims a relation, so there is nothing to clean"
        raise InputError(cause, corpus.sources[0].name)
    return sentences


def check_unused_arguments(
    options: CleanConfig, from_run: object, patterns: object, hypotheses: object
) -> None:
    """Raise InputError for an argument that the run would ignore."""
    if from_run and (patterns or hypotheses):
        raise InputError("--from applies a selector as it was trained, so it takes no patterns or hypotheses")
    if from_run and options.model_fields_set & {
        "method",
        "seed",
        "judge",
        "label_model",
        "policy",
        "classifier",
    }:
        raise InputError("--from applies a selector as it was trained, so it takes no settings for training")
    if patterns and options.method == "reinforce":
        raise InputError("--method reinforce is the paper's method without patterns; use --method paper")
    if options.judge.is_external and not (options.method == "best" and options.judge.enabled):
        raise InputError("a judge's URL or function needs --method best, without --no-judge")
    if hypotheses and not (options.method == "best" and options.judge.enabled):
        raise InputError("hypotheses are for the judge, which this run does not use")


def _read_answers(
    corpus: ShardedCorpus, answers: JudgmentSource | None, output: FilePath | None
) -> tuple[np.ndarray, np.ndarray, list[str]]:
    """Return `answers` by row, the same merged with those saved in `output`, and notes about both."""
    saved_file = Path(output, files.ANSWERS_FILE) if output else None
    has_saved = saved_file is not None and resolve_location(saved_file).exists()
    (provided, unknown), (saved, unknown_saved) = (
        match_answers(source or {}, corpus) for source in (answers, saved_file if has_saved else None)
    )
    record_id_history(corpus)
    notes, merged = [], merge_answers(provided, saved)
    if unknown_ids := list(dict.fromkeys(unknown + unknown_saved)):
        notes.append(f"No row has these answers' ids: {format_list(unknown_ids)}.")
    if conflict_count := int(((provided != UNJUDGED) & (provided != merged)).sum()):
        notes.append(f"{format_path(saved_file)} overrides {conflict_count:,} of the answers in --answers.")
    # Answers that are in answers.jsonl are not stored twice, so that editing that file takes effect.
    return np.where(saved == UNJUDGED, provided, UNJUDGED).astype(np.int8), merged, notes


def _learn_verdicts(
    job: Job,
    corpus: ShardedCorpus,
    patterns: list[Pattern],
    hypotheses: HypothesisSource | None,
    answers: np.ndarray,
    threshold: ThresholdUpdates | None,
) -> CleaningOutcome:
    sentences = build_usable_sentences(corpus)
    thresholds = update_thresholds({}, threshold, sentences.relations)
    user_hypotheses = add_relation_labels(read_hypotheses(hypotheses or {}), corpus)
    inputs = {
        "the data": corpus.rows.compute_digest(),
        "the hypotheses": compute_digest(user_hypotheses),
        "the answers": compute_digest(np.trim_zeros(answers - UNJUDGED, "b")),
    }
    job.checkpoint.verify_inputs(
        inputs | {"the thresholds": compute_digest(thresholds) if thresholds else None}
    )
    if absent := sorted(user_hypotheses.keys() - set(corpus.rows.list_relations())):
        logger.warning("The corpus lacks these relations of --hypotheses: %s", format_list(absent))
    prepared = prepare_selector(job, sentences, sentences.match_patterns(patterns), user_hypotheses)
    selection = train_selector(job, prepared, select_answers(answers, corpus.usable))
    return CleaningOutcome.from_selection(
        job.config,
        corpus,
        corpus.usable,
        answers,
        thresholds,
        sentences,
        selection,
        prepared.judgments,
        prepared.judge_record,
    )
