"""`prrl predict`."""

from pathlib import Path
from typing import Annotated

import typer

from prrl.cli.align import print_skipped_files
from prrl.cli.classifier_options import ModelDirectory
from prrl.cli.corpus_options import Column, Spans, build_read_overrides
from prrl.cli.options import Address, ConfigFile, Device, Overwrite, Resume, Sharded, Workers
from prrl.cli.terminal import print_line, print_table
from prrl.cli.train import print_unusable
from prrl.corpus.config import ReadConfig
from prrl.utils.formatting import format_path

_PREVIEW_COLUMNS = "head_name", "relation", "tail_name", "score"


def predict(
    model: ModelDirectory,
    data: Annotated[list[Path], typer.Argument(metavar="DATA...", help="Raw texts, or corpus files.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The file to write: .csv, .tsv, .jsonl, .parquet or .nt.")
    ],
    entities: Annotated[
        Path | None,
        typer.Option(help="Names to find in raw texts: a list, a table of ids and names, or facts."),
    ] = None,
    ner: Annotated[
        bool | None,
        typer.Option(
            help="Find entities with a named-entity model (default: for raw texts without --entities)."
        ),
    ] = None,
    ner_model: Annotated[
        str | None, typer.Option(help="That model, as a Hugging Face name or a directory. Implies --ner.")
    ] = None,
    min_score: Annotated[
        float, typer.Option(min=0, max=1, help="The score threshold; 0 gives every pair and relation.")
    ] = 0.5,
    column: Column = None,
    spans: Spans = None,
    config: ConfigFile = None,
    device: Device = None,
    resume: Resume = False,
    workers: Workers = None,
    address: Address = None,
    sharded: Sharded = False,
    overwrite: Overwrite = False,
) -> None:
    """Rank facts, each with the sentence that supports it best."""
    from prrl.api import predict as api

    if ner_model and ner is False:
        raise typer.BadParameter("it cannot be combined with --no-ner", param_hint="--ner-model")
    result = api.predict(
        model,
        data,
        output,
        entities=entities,
        ner=ner_model or ner,
        min_score=min_score,
        config=ReadConfig.load(config, **build_read_overrides(column, spans=spans, prefix="")),
        device=device,
        workers=workers,
        address=address,
        resume=resume,
        sharded=sharded,
        overwrite=overwrite,
    )
    if preview := next(result.ranking.iter_tables()).select(_PREVIEW_COLUMNS).slice(0, 5).to_pylist():
        print_table(["head", "relation", "tail", "score"], (list(fact.values()) for fact in preview))
        print_line()
    if result.relation_types is not None:
        _print_relation_types(result.relation_types)
    elif entities and ner is None:
        print_line("Only the listed entities were searched for; --ner also finds others.")
    print_skipped_files(result.skipped_files)
    print_unusable(result.unusable_rows, result.first_problem)
    print_line(
        f"Wrote {len(result.ranking):,} facts to {format_path(output)}, from {result.pairs:,} entity pairs",
        "bold",
    )
    if not preview:
        print_line(f"No score reached {min_score}; a lower --min-score shows the nearest.", "yellow")


def _print_relation_types(types: dict[str, tuple[frozenset[str], ...]]) -> None:
    print_line("Read the data as raw text, and found entities with a named-entity model.")
    if not types:
        print_line(
            "This extractor stores no entity types. Train it again to use them, and to find dates.", "yellow"
        )
    if untyped := [relation for relation, roles in types.items() if not all(roles)]:
        relations = ", ".join(untyped[:5]) + ", ..." * (len(untyped) > 5)
        advice = "List them with --entities FILE --ner, or name another model with --ner-model."
        print_line(f"That model does not recognise the heads or the tails of {relations}. {advice}", "yellow")
