"""`prrl clean`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prrl.cli.classifier_options import Encoder, Epochs, WordVectors, build_classifier_overrides
from prrl.cli.corpus_options import Column, DataFiles, NullRelation, Spans, build_read_overrides
from prrl.cli.options import Address, ConfigFile, Device, OutputDirectory, Overwrite, Resume, Seed, Workers
from prrl.cli.terminal import print_line, print_table
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_path

if TYPE_CHECKING:
    from prrl.api.clean_run import CleanResult

THRESHOLD_METAVAR = "[RELATION=]SCORE"
_LISTED_RELATIONS = 12
_PANEL, _JUDGE_PANEL = "Prior knowledge", "Judge"
PatternsFile = Annotated[
    Path | None, typer.Option(help="Lines such as `spouse: {head} married {tail}`.", rich_help_panel=_PANEL)
]
HypothesesFile = Annotated[
    Path | None,
    typer.Option(
        help="For the judge, lines such as `P19: {head} was born in {tail}.`", rich_help_panel=_PANEL
    ),
]
Judge = Annotated[
    str | None,
    typer.Option(
        help="An entailment model, by name or directory. With --judge-url, the server's model.",
        rich_help_panel=_JUDGE_PANEL,
    ),
]
JudgeUrl = Annotated[
    str | None,
    typer.Option(
        help="Ask a language model at this OpenAI-compatible URL. The key is PRRL_JUDGE_API_KEY.",
        rich_help_panel=_JUDGE_PANEL,
    ),
]
JudgeBudget = Annotated[
    int | None,
    typer.Option(
        help="The most calls to --judge-url for each seed (500), or else entailment queries.",
        rich_help_panel=_JUDGE_PANEL,
    ),
]
NoLocalJudge = Annotated[
    bool,
    typer.Option(
        "--no-local-judge",
        help="With --judge-url, run no entailment model first.",
        rich_help_panel=_JUDGE_PANEL,
    ),
]
NoJudge = Annotated[
    bool, typer.Option("--no-judge", help="Use no judge, and download nothing.", rich_help_panel=_JUDGE_PANEL)
]


def build_judge_overrides(
    judge: str | None,
    no_judge: bool,
    url: str | None = None,
    budget: int | None = None,
    no_local: bool = False,
) -> dict[str, object]:
    return {
        "judge.model": judge,
        "judge.enabled": False if no_judge else None,
        "judge.url": url,
        "judge.budget": budget,
        "judge.local": False if no_local else None,
    }


def parse_thresholds(options: list[str] | None) -> dict[str | None, float] | None:
    thresholds: dict[str | None, float] = {}
    for text in options or []:
        relation, _, score = text.rpartition("=")
        try:
            thresholds[relation or None] = float(score)
        except ValueError:
            raise InputError(f"--threshold expects SCORE or RELATION=SCORE, got {text!r}") from None
    return thresholds or None


def clean(
    data: DataFiles,
    output: OutputDirectory,
    method: Annotated[str | None, typer.Option(help="best (default), paper or reinforce.")] = None,
    trainer: Annotated[
        str | None, typer.Option(help="native (default), rllib-reinforce or rllib-ppo.")
    ] = None,
    judge: Judge = None,
    judge_url: JudgeUrl = None,
    judge_budget: JudgeBudget = None,
    no_local_judge: NoLocalJudge = False,
    no_judge: NoJudge = False,
    no_model: Annotated[
        bool, typer.Option("--no-model", help="Give verdicts, but train no classifier.")
    ] = False,
    from_run: Annotated[Path | None, typer.Option("--from", help="Apply this run's selector.")] = None,
    threshold: Annotated[
        list[str] | None,
        typer.Option(
            metavar=THRESHOLD_METAVAR, help="Keep rows from this score up (0.5). NA=0 keeps all NA rows."
        ),
    ] = None,
    keep_format: Annotated[
        bool, typer.Option("--keep-format", help="Also write the kept records, unchanged, to RUN/kept.")
    ] = False,
    sharded: Annotated[
        bool, typer.Option("--sharded", help="Write RUN/cleaned.jsonl as a directory of shards.")
    ] = False,
    overwrite: Overwrite = False,
    patterns: PatternsFile = None,
    hypotheses: HypothesesFile = None,
    answers: Annotated[
        Path | None, typer.Option(help="Known verdicts, as JSON Lines.", rich_help_panel=_PANEL)
    ] = None,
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
    """Keep or drop each sentence of a distantly supervised corpus."""
    from prrl.api import clean as api

    settings: dict = {
        "method": method,
        "trainer": trainer,
        "seed": seed,
        "device": device,
        "train_model": False if no_model else None,
        **build_judge_overrides(judge, no_judge, judge_url, judge_budget, no_local_judge),
        **build_read_overrides(column, null_relation, spans),
        **build_classifier_overrides(encoder, word_vectors, epochs),
    }
    result = api.clean(
        data,
        output,
        patterns=patterns,
        hypotheses=hypotheses,
        answers=answers,
        from_run=from_run,
        threshold=parse_thresholds(threshold),
        keep_format=keep_format,
        sharded=sharded,
        config=config,
        workers=workers,
        address=address,
        resume=resume,
        overwrite=overwrite,
        **settings,
    )
    print_clean_summary(result, output)


def print_clean_summary(result: CleanResult, run: Path) -> None:
    from prrl.report.cleaning import describe_counts

    counts, relations = result.summary["counts"], result.summary["relations"]
    print_table(
        ["relation" if len(relations) <= _LISTED_RELATIONS else "most frequent relations", "rows", "kept"],
        (
            [r["name"], f"{r['rows']:,}", f"{r['kept'] / r['rows']:.0%}"]
            for r in relations[:_LISTED_RELATIONS]
        ),
    )
    print_line()
    for index, line in enumerate(describe_counts(counts)):
        print_line(line, "" if index else "bold")
    if patterns := result.summary["patterns"]:
        print_line(f"{sum(p['rows'] > 0 for p in patterns)} of your {len(patterns)} patterns matched.")
    judge = result.summary["judge"]
    if judge.get("language") not in (None, "en"):
        print_line(
            "The language is {language!r}, so the entailment model is {entailment_model}.".format_map(judge)
        )
    if "calls" in judge:
        print_line(
            "The judge answered {answers:,} of {questions:,} questions: {calls:,} calls, {cached:,} cached "
            "responses, {prompt_tokens:,} prompt and {completion_tokens:,} completion tokens.".format_map(
                judge
            )
        )
    for note in result.notes:
        print_line(note, "yellow")
    if counts["new_facts"]:
        print_line(f"New facts ({counts['new_facts']:,}): {format_path(run / 'new-facts.parquet')}")
    print_line(f"Report: {format_path(run / 'report.html')}")
