"""`prrl compare`."""

from pathlib import Path
from typing import Annotated

import typer

from prrl.cli.classifier_options import Encoder, Epochs, WordVectors, build_classifier_overrides
from prrl.cli.clean import (
    HypothesesFile,
    Judge,
    JudgeBudget,
    JudgeUrl,
    NoJudge,
    NoLocalJudge,
    PatternsFile,
    build_judge_overrides,
)
from prrl.cli.corpus_options import Column, DataFiles, NullRelation, Spans, build_read_overrides
from prrl.cli.options import Address, ConfigFile, Device, OutputDirectory, Overwrite, Resume, Seed, Workers
from prrl.cli.terminal import print_line, print_table
from prrl.utils.formatting import format_path


def compare(
    data: DataFiles,
    output: OutputDirectory,
    test: Annotated[
        list[Path] | None, typer.Option(help="Train a classifier on each selection, and test it on this.")
    ] = None,
    judged: Annotated[Path | None, typer.Option(help="Judgments to score the verdicts against.")] = None,
    seeds: Annotated[int, typer.Option(min=1, help="The number of seeds to run.")] = 3,
    judge: Judge = None,
    judge_url: JudgeUrl = None,
    judge_budget: JudgeBudget = None,
    no_local_judge: NoLocalJudge = False,
    no_judge: NoJudge = False,
    overwrite: Overwrite = False,
    patterns: PatternsFile = None,
    hypotheses: HypothesesFile = None,
    column: Column = None,
    null_relation: NullRelation = None,
    spans: Spans = None,
    encoder: Encoder = None,
    word_vectors: WordVectors = None,
    epochs: Epochs = None,
    seed: Seed = None,
    config: ConfigFile = None,
    device: Device = None,
    resume: Resume = False,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Run the cleaning methods and baselines side by side, over several seeds."""
    from prrl.api import compare as api
    from prrl.report.comparison import format_comparison_table

    settings: dict = {
        "seed": seed,
        "device": device,
        **build_judge_overrides(judge, no_judge, judge_url, judge_budget, no_local_judge),
        **build_read_overrides(column, null_relation, spans),
        **build_classifier_overrides(encoder, word_vectors, epochs),
    }
    result = api.compare(
        data,
        output,
        test=test or None,
        judged=judged,
        patterns=patterns,
        hypotheses=hypotheses,
        seeds=seeds,
        config=config,
        workers=workers,
        address=address,
        resume=resume,
        overwrite=overwrite,
        **settings,
    )
    print_table(*format_comparison_table(result.table, deviations=False))
    for note in result.notes:
        print_line(note, "yellow")
    print_line(f"Report, with deviations and curves: {format_path(output / 'report.html')}")
