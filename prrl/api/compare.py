"""Compares the cleaning methods and baselines over several seeds."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from prrl.api.clean import build_checkpoint_identity, build_usable_sentences, check_unused_arguments
from prrl.corpus.judgments import UNJUDGED, JudgmentSource, match_answers
from prrl.corpus.pairs import find_shared_pair_rows
from prrl.corpus.read import CorpusSource, read_corpus
from prrl.corpus.schema import Corpus
from prrl.corpus.sharding import ShardedCorpus
from prrl.distributed.session import run_job
from prrl.distributed.worker_group import Runtime
from prrl.evaluation.verdicts import compute_verdict_metrics
from prrl.extractor.evaluation import evaluate_classifier
from prrl.io.checkpoint import Checkpoint, State
from prrl.io.files import FilePath
from prrl.io.output import stage_output_directory
from prrl.io.tables import write_table
from prrl.judge.hypotheses import HypothesisSource, add_relation_labels, read_hypotheses
from prrl.label_model.sentences import Sentences
from prrl.patterns.files import PatternSource, load_patterns
from prrl.report.comparison import render_comparison_report
from prrl.selector.baselines import BEST, PAPER, REINFORCE, UNCONSTRAINED, MethodResult, run_methods
from prrl.selector.classifier_training import train_on_selection
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.verdicts import DEFAULT_THRESHOLD
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError
from prrl.utils.progress import track

_RECALLS = np.linspace(0, 1, 101)
_ACCURACY_TOLERANCE = 0.005


@dataclass(frozen=True)
class CompareResult:
    """The result of `compare`.

    Attributes:
        runs: One row for each method and seed. Rows of the null relation count only in the `null_` metrics.
        table: One row for each method, with the `mean` and `std` of each metric.
        notes: Caveats, such as rows that were left out.
    """

    runs: pd.DataFrame
    table: pd.DataFrame
    notes: list[str]


def compare(
    data: CorpusSource,
    output: FilePath | None = None,
    *,
    test: CorpusSource | None = None,
    judged: JudgmentSource | None = None,
    patterns: PatternSource | None = None,
    hypotheses: HypothesisSource | None = None,
    seeds: int = 3,
    config: CleanConfig | Mapping[str, Any] | FilePath | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    **settings: Any,
) -> CompareResult:
    """Score each method's verdicts against `judged`, and a classifier trained on them against `test`.

    Args:
        data: The corpus to clean.
        output: The directory for table.csv, runs.csv and report.html. With None, nothing is written.
        test: Test data for the classifiers. Entity pairs that are in `data` are left out.
        judged: Judgments to score the verdicts against. No method is trained on them.
        patterns: A patterns file, or its lines.
        hypotheses: The judge's hypothesis for each relation, as a file or a mapping.
        seeds: The number of consecutive seeds to run.
        config: A CleanConfig, a mapping or a YAML file.
        workers: The number of Ray workers. With neither this nor `address`, Ray is not used.
        address: The address of a Ray cluster.
        resume: Whether to continue from the checkpoint in `output`, if there is one.
        overwrite: Whether an earlier comparison in `output` may be replaced.
        **settings: Fields of CleanConfig.

    Returns:
        The metrics of each run, and their means and standard deviations.

    Raises:
        InputError: If an input or a setting is invalid, or `output` cannot be replaced safely.
    """
    options = CleanConfig.load(config, **settings)
    check_unused_arguments(options.model_copy(update={"method": "best"}), None, patterns, hypotheses)
    with (
        stage_output_directory(
            output,
            command="compare",
            writes=("runs.csv", "table.csv", "report.html"),
            inputs=(data, test, judged, patterns, hypotheses, config),
            overwrite=overwrite,
            resume=resume,
        )
        if output
        else nullcontext() as staging
    ):
        corpus = read_corpus(data, options.read)
        sharded, notes = ShardedCorpus.from_corpus(corpus), list[str]()
        held_out = (
            None if test is None else _drop_shared_pairs(read_corpus(test, options.read), corpus, notes)
        )
        judgments = None if judged is None else _read_usable_judgments(judged, sharded, notes)
        sentences, user_patterns = build_usable_sentences(sharded), load_patterns(patterns or [])
        user_hypotheses = add_relation_labels(read_hypotheses(hypotheses or {}), sharded)
        if not user_patterns:
            notes.append(
                "No patterns were given, so the paper and `patterns only` use those that `best` mined."
            )
        inputs = (
            corpus.compute_digest(),
            held_out and held_out.compute_digest(),
            user_patterns,
            user_hypotheses,
            judgments is not None and judgments.tolist(),
        )
        identity = build_checkpoint_identity(options) | {"an input": compute_digest(inputs)}
        checkpoint = Checkpoint(Path(output) if output else None, identity, resume=resume)

        def run_seeds(runtime: Runtime) -> list[dict[str, Any]]:
            records = checkpoint.latest.values["records"] if checkpoint.latest else []
            done = {record["seed"] for record in records}
            for seed in track(
                [s for s in range(options.seed, options.seed + seeds) if s not in done], "Seeds"
            ):
                job = Job(options.model_copy(update={"seed": seed}), runtime)
                results = run_methods(job, sentences, user_patterns, user_hypotheses)
                records = records + [_score_method(job, r, sentences, judgments, held_out) for r in results]
                checkpoint.save(State({"records": records}))
            return records

        records = run_job(run_seeds, checkpoint, workers, address, options.device)

        runs = pd.DataFrame([{**record, **record["measures"]} for record in records]).drop(
            columns=["measures", "curves"]
        )
        if "accuracy" in runs:
            runs["episodes"] = _count_episodes_to_baseline(records)
        table = (
            runs.drop(columns="seed")
            .astype(dict.fromkeys(runs.columns[2:], float))
            .groupby("method", sort=False)
            .agg(["mean", "std"])
        )
        if staging:
            flat_table = table.set_axis(list(map("_".join, table.columns)), axis=1).reset_index()
            write_table(pa.Table.from_pandas(runs), staging / "runs.csv")
            write_table(pa.Table.from_pandas(flat_table), staging / "table.csv")
            report = render_comparison_report(table, records, _RECALLS, notes)
            (staging / "report.html").write_text(report, encoding="utf-8")
    return CompareResult(runs, table, notes)


def _drop_shared_pairs(test: Corpus, corpus: Corpus, notes: list[str]) -> Corpus:
    shared = find_shared_pair_rows(test, corpus)
    if shared.all():
        raise InputError("every entity pair of the test data is in the training data", test.sources[0].name)
    if shared.any():
        notes.append(f"Left out {shared.sum():,} test rows whose entity pairs are in the training data.")
    return test.take(np.flatnonzero(~shared))


def _read_usable_judgments(judged: JudgmentSource, corpus: ShardedCorpus, notes: list[str]) -> np.ndarray:
    by_row, unknown = match_answers(judged, corpus)
    if (by_row[corpus.usable] == UNJUDGED).all():
        raise InputError("no judgment is about a usable row")
    if skipped_count := len(unknown) + int((by_row[~corpus.usable] != UNJUDGED).sum()):
        notes.append(f"Left out {skipped_count:,} judgments about rows that are absent or cannot be used.")
    return by_row[corpus.usable]


def _score_method(
    job: Job, result: MethodResult, sentences: Sentences, judgments: np.ndarray | None, test: Corpus | None
) -> dict[str, Any]:
    keep, is_claim = result.scores >= DEFAULT_THRESHOLD, sentences.labels > 0
    metrics, curves = {}, {"reward": result.rewards}
    for prefix, group in ("", is_claim), ("null_", ~is_claim):
        if group.any():
            metrics[f"{prefix}kept"] = float(keep[group].mean())
        if judgments is not None and (judged := group & (judgments != UNJUDGED)).any():
            quality = compute_verdict_metrics(keep[judged], result.scores[judged], judgments[judged])
            metrics |= {prefix + name: value for name, value in quality.items()}
    if judgments is not None and (judged := is_claim & (judgments != UNJUDGED)).any():
        curves["accuracy"] = [
            float((choice[judged] == judgments[judged]).mean()) for choice in result.choices
        ]
    if test is not None and keep.any():
        model = train_on_selection(replace(job, checkpoint=Checkpoint()), sentences.rows, keep)
        held_out = evaluate_classifier(model, test)
        metrics["test_auc"] = held_out.auc
        reached = np.searchsorted(held_out.curve.recall, np.maximum(_RECALLS, 1e-9))
        curves["precision"] = np.append(held_out.curve.precision, 0)[reached].tolist()
    return {"method": result.name, "seed": job.config.seed, "measures": metrics, "curves": curves}


def _count_episodes_to_baseline(records: list[dict[str, Any]]) -> list[float]:
    """Count the episodes until a policy stays at plain REINFORCE's final accuracy under the same reward."""
    accuracies = {(record["method"], record["seed"]): record["curves"]["accuracy"] for record in records}
    baselines = {BEST: UNCONSTRAINED, UNCONSTRAINED: UNCONSTRAINED, PAPER: REINFORCE, REINFORCE: REINFORCE}
    episodes = []
    for (method, seed), curve in accuracies.items():
        below = (
            np.array(curve) < accuracies[baselines[method], seed][-1] - _ACCURACY_TOLERANCE
            if method in baselines
            else [True]
        )
        episodes.append(np.nan if below[-1] else np.flatnonzero(below).max(initial=-1) + 2.0)
    return episodes
