"""`prrl audit`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

from prrl.cli.clean import THRESHOLD_METAVAR, parse_thresholds
from prrl.cli.review import RunDirectory, create_prompt
from prrl.cli.terminal import print_line, print_table

_DEFAULT_QUESTIONS = 100


def audit(
    run: RunDirectory,
    questions: Annotated[
        int | None,
        typer.Option(
            "--questions",
            "-n",
            min=0,
            help="The maximum number of questions (default 100, or 0 with --judged, --threshold or --json).",
        ),
    ] = None,
    judged: Annotated[Path | None, typer.Option(help="Score these judgments instead of asking.")] = None,
    null_rows: Annotated[
        bool, typer.Option("--null-rows", help="Ask about NA rows instead of the others.")
    ] = False,
    threshold: Annotated[
        list[str] | None,
        typer.Option(metavar=THRESHOLD_METAVAR, help="Rewrite the run to keep rows from this score up."),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="The seed of the sample.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
) -> None:
    """Estimate a run's accuracy, precision and recall from a random sample, or change its thresholds."""
    from prrl.api import audit as api

    if questions is None:
        questions = 0 if judged or threshold or as_json else _DEFAULT_QUESTIONS
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = api.audit(
            run,
            create_prompt(questions) if questions else None,
            questions=questions,
            judged=judged,
            null_rows=null_rows,
            threshold=parse_thresholds(threshold),
            seed=seed,
        )
    if as_json:
        print(json.dumps(result.as_json(), indent=2))
        return
    if result.relations:
        print_table(*result.format_table())
        auroc = "" if result.auroc is None else f" AUROC {result.auroc:.3f}."
        print_line(f"\nIntervals are at 95%, and assume that the judged rows are a random sample.{auroc}")
    print_line(f"The run keeps {result.kept:,} of the {result.rows:,} rows that an audit covers.", "bold")
    if result.null_rows:
        print_line(f"Apart from those, it keeps {result.null_kept:,} of {result.null_rows:,} NA rows.")
    for note in result.notes:
        print_line(note, "yellow")
