"""`prrl review`."""

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from rich.prompt import Prompt
from rich.text import Text

from prrl.cli.clean import print_clean_summary
from prrl.cli.options import Overwrite
from prrl.cli.terminal import escape_text, print_line
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_path

if TYPE_CHECKING:
    from prrl.judge.questions import Question

_STYLES = {"head": "bold cyan", "tail": "bold yellow", "": ""}
RunDirectory = Annotated[Path, typer.Argument(help="A directory that `clean` wrote.")]


def review(
    run: RunDirectory,
    questions: Annotated[
        int, typer.Option("--questions", "-n", min=0, help="The maximum number of questions.")
    ] = 100,
    answers: Annotated[
        Path | None,
        typer.Option(help="The answers file (default RUN/answers.jsonl), or a Label Studio export."),
    ] = None,
    no_model: Annotated[
        bool, typer.Option("--no-model", help="Delete a stale RUN/model instead of retraining it.")
    ] = False,
    export: Annotated[
        Path | None,
        typer.Option(help="Write the questions to this .json file as Label Studio tasks, and ask none."),
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Answer a few questions about a run's least certain sentences, and update the run."""
    from prrl.api import review as api

    if export:
        if answers:
            raise InputError("--export takes no --answers; apply those first, with `-n 0`")
        exported = api.export_questions(run, export, questions=questions, overwrite=overwrite)
        print_line(f"Wrote {exported.task_count:,} tasks to {format_path(export)}.", "bold")
        print_line(f"Labeling config: {format_path(exported.config_file)}")
        return
    result = api.review(
        run, create_prompt(questions), questions=questions, answers_file=answers, train_model=not no_model
    )
    print_clean_summary(result, run)


def create_prompt(question_count: int) -> Callable[[Question], bool | None]:
    """Return an `answer` callback that asks in the terminal."""
    from prrl.corpus.schema import NULL_RELATION
    from prrl.judge.questions import StopReview

    numbers = itertools.count(1)

    def ask_question(question: Question) -> bool | None:
        print_line(f"\n{next(numbers)} of {question_count}", "dim")
        print_line(Text.assemble(*(escape_text(part.text, _STYLES[part.role]) for part in question.segments)))
        head, tail = escape_text(question.head, _STYLES["head"]), escape_text(question.tail, _STYLES["tail"])
        print_line(Text.assemble("  ", head, escape_text(f" → {question.relation} → "), tail))
        is_null = question.relation == NULL_RELATION
        prompt = "Does it state none of the corpus's relations?" if is_null else "Does it say so?"
        try:
            reply = Prompt.ask(f"{prompt} Yes, no, skip or quit", choices=list("ynsq"), case_sensitive=False)
        except EOFError, KeyboardInterrupt:
            reply = "q"
        if reply == "q":
            raise StopReview
        return None if reply == "s" else reply == "y"

    return ask_question
