"""`prrl content`: which facts are worth saying?"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

import prrl
from prrl.cli.options import (
    Address,
    ConfigFile,
    OutputDirectory,
    OutputFile,
    Overwrite,
    Resume,
    Seed,
    Workers,
)
from prrl.cli.terminal import print_line, print_table
from prrl.utils.formatting import format_list

if TYPE_CHECKING:
    from prrl.api.content_learn import LearnResult
    from prrl.content.labelling.verbalisations import Verbalisation
    from prrl.content.scoring import Scores

app = typer.Typer(help="Learn which facts are worth saying, as rules you can edit.", no_args_is_help=True)

_MAX_PRINTED_RULES = 8
_INPUT_PANEL = "Reading frames"
Frames = Annotated[
    Path,
    typer.Argument(
        help="Records (JSON Lines, JSON, CSV, xlsx, Parquet, RDF), or a directory with a file each."
    ),
]
Texts = Annotated[
    Path | None,
    typer.Option(
        help="Separate texts: a table with ids, one per line, or a directory of ID.txt files.",
        rich_help_panel=_INPUT_PANEL,
    ),
]
IdField = Annotated[
    str | None, typer.Option(help="The field with ids (default id).", rich_help_panel=_INPUT_PANEL)
]
TextField = Annotated[
    str | None, typer.Option(help="The field with texts (default text).", rich_help_panel=_INPUT_PANEL)
]
Unit = Annotated[
    str | None, typer.Option(help="Select whole records, as in '/events/*'.", rich_help_panel=_INPUT_PANEL)
]
EntityType = Annotated[
    str | None, typer.Option(help="In RDF, the type of the entities.", rich_help_panel=_INPUT_PANEL)
]
CpuOnly = Annotated[
    Literal["auto", "cpu"], typer.Option(help="Content selection runs on the CPU.", rich_help_panel="Running")
]


@app.command()
def label(
    frames: Frames,
    output: OutputFile,
    texts: Texts = None,
    id_field: IdField = None,
    text_field: TextField = None,
    unit: Unit = None,
    entity_type: EntityType = None,
    config: ConfigFile = None,
    seed: Seed = None,
    device: CpuOnly = "auto",
    workers: Workers = None,
    address: Address = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Find which facts each text mentions."""
    result = prrl.label_content(**_get_api_arguments(locals()))
    mention_count = sum(len(line["selected"]) for line in result.selections)
    print_line(f"{len(result.selections):,} texts mention {mention_count:,} of their {result.facts:,} facts.")
    if result.frames_without_text:
        print_line(f"{result.frames_without_text:,} frames have no text and were left out.", "yellow")
    _print_verbalisations(result.verbalisations)
    print_line(f"Wrote {output}")


@app.command()
def learn(
    frames: Frames,
    output: OutputDirectory,
    gold: Annotated[Path | None, typer.Option(help="Learn from these selections, not from texts.")] = None,
    test_gold: Annotated[Path | None, typer.Option(help="Hold these frames out and score on them.")] = None,
    alpha: Annotated[
        float | None, typer.Option(help="Above 1 (default) selects more, below it less.")
    ] = None,
    texts: Texts = None,
    id_field: IdField = None,
    text_field: TextField = None,
    unit: Unit = None,
    entity_type: EntityType = None,
    config: ConfigFile = None,
    seed: Seed = None,
    device: CpuOnly = "auto",
    workers: Workers = None,
    address: Address = None,
    resume: Resume = False,
    overwrite: Overwrite = False,
) -> None:
    """Learn rules from records and their texts, or from gold selections."""
    result = prrl.learn_content(**_get_api_arguments(locals()))
    print_learn_summary(result)


@app.command()
def select(
    rules: Annotated[
        Path, typer.Argument(help="A rules.txt, learned or written by you, or its run's directory.")
    ],
    frames: Frames,
    output: OutputFile,
    top: Annotated[
        int | None, typer.Option(min=1, help="Rank each frame's facts and take this many.")
    ] = None,
    prune: Annotated[
        bool, typer.Option("--prune", help="Add each record reduced to its selected facts.")
    ] = False,
    id_field: IdField = None,
    text_field: TextField = None,
    unit: Unit = None,
    entity_type: EntityType = None,
    overwrite: Overwrite = False,
) -> None:
    """Apply rules to records."""
    result = prrl.select_content(**_get_api_arguments(locals()))
    selected = sum(len(line["selected"]) for line in result.selections)
    print_line(f"Selected {selected:,} of {result.facts:,} facts in {len(result.selections):,} frames.")
    if result.paths_without_rules:
        print_line(f"Paths left to OTHERWISE: {format_list(result.paths_without_rules)}")
    if result.paths_without_facts:
        print_line(f"Paths with rules but no facts here: {format_list(result.paths_without_facts)}", "yellow")
    print_line(f"Wrote {output}")


@app.command()
def evaluate(
    selections: Annotated[Path, typer.Argument(help="The output of `label` or `select`, or a rules.txt.")],
    gold: Annotated[Path, typer.Argument(help="Gold selections, in the same format.")],
    frames: Annotated[
        Path | None, typer.Option(help="The records: required with rules, and checks the gold.")
    ] = None,
    top: Annotated[int | None, typer.Option(min=1, help="With rules, score each frame's best facts.")] = None,
    id_field: IdField = None,
    text_field: TextField = None,
    unit: Unit = None,
    entity_type: EntityType = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the scores as JSON.")] = False,
) -> None:
    """Score selections, or each line of a rule file, against gold."""
    result = prrl.evaluate_content(**_get_api_arguments(locals()))
    if as_json:
        typer.echo(json.dumps(asdict(result)))
        return
    if result.lines:
        rows = (
            [f"{s.line}: {s.block} {s.rule}", f"{s.support:,}", "" if s.precision is None else s.precision]
            for s in result.lines
        )
        print_table(["line", "support", "precision"], rows)
    _print_scores("", {f"{result.frames:,} frames": result})
    print_line(f"Mean F1 per frame: {result.mean_f1:.3f}")


def print_learn_summary(result: LearnResult) -> None:
    experiment = result.experiment
    for note in filter(None, (experiment.caveat, result.note)):
        print_line(note, "yellow")
    source = "texts" if experiment.labelling else "selections"
    print_line(f"Learned from the {source} of {experiment.training_frames:,} of {result.frames:,} frames:")
    lines = [
        f"{block.short_header} {rule}" for block in result.rules.blocks for rule in block.rules if rule.select
    ]
    for line in lines[:_MAX_PRINTED_RULES]:
        print_line(f"  {line}", "cyan")
    if len(lines) > _MAX_PRINTED_RULES:
        print_line(f"  and {len(lines) - _MAX_PRINTED_RULES:,} more")
    if experiment.labelling:
        _print_verbalisations(experiment.labelling.verbalisations)
    if experiment.table:
        against = (
            "Against the gold" if experiment.against_gold else "Agreement with the labels from the texts"
        )
        print_line(f"\n{against}, on {experiment.table['random'].frames:,} held-out frames:")
        _print_scores("facts chosen by", experiment.table)
    if result.output_directory:
        print_line(
            f"\nWrote {result.output_directory / 'rules.txt'} and {result.output_directory / 'report.html'}"
        )


def _get_api_arguments(flags: Mapping[str, object]) -> dict[str, Any]:
    """Return a command's flags as keyword arguments of its API function."""
    return {name: value for name, value in flags.items() if name not in ("device", "as_json")}


def _print_scores(heading: str, table: Mapping[str, Scores]) -> None:
    print_table(
        [heading, "selected", "precision", "recall", "F1", "95% interval"],
        (
            [name, f"{s.selected:,}", s.precision, s.recall, s.f1, "{:.3f} to {:.3f}".format(*s.f1_interval)]
            for name, s in table.items()
        ),
    )


def _print_verbalisations(verbalisations: Sequence[Verbalisation]) -> None:
    if verbalisations:
        strongest = sorted(verbalisations, key=lambda verbalisation: -verbalisation.t)
        print_line(
            "Verbalisations: " + format_list([f"{v.value_text} is “{' '.join(v.words)}”" for v in strongest])
        )
