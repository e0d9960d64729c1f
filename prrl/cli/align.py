"""`prrl align`."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prrl.cli.corpus_options import Column, build_column_overrides
from prrl.cli.options import Address, ConfigFile, OutputFile, Overwrite, Seed, Sharded, Workers
from prrl.cli.terminal import print_line, print_table
from prrl.utils.formatting import format_path

if TYPE_CHECKING:
    from prrl.api.align import AlignResult


def align(
    facts: Annotated[Path, typer.Argument(help="Triples: CSV, TSV, xlsx, JSON Lines, Parquet or N-Triples.")],
    texts: Annotated[
        list[Path], typer.Argument(help="Plain text, tables with a `text`, or directories of them.")
    ],
    output: OutputFile,
    aliases: Annotated[
        Path | None, typer.Option(help="Additional names: an entity id and its aliases per row.")
    ] = None,
    na_ratio: Annotated[
        float | None, typer.Option(help="NA rows for each row with a relation (default 1).")
    ] = None,
    test_share: Annotated[
        float | None, typer.Option(help="Put this fraction of the entity pairs in NAME.test.jsonl.")
    ] = None,
    unmatched: Annotated[
        Path | None, typer.Option(help="A table to write, of the facts that found no sentence.")
    ] = None,
    coreference: Annotated[
        bool | None, typer.Option(help="Resolve short forms, pronouns and document subjects (default on).")
    ] = None,
    column: Column = None,
    seed: Seed = None,
    config: ConfigFile = None,
    sharded: Sharded = False,
    workers: Workers = None,
    address: Address = None,
    overwrite: Overwrite = False,
) -> None:
    """Label raw text from a knowledge base, to make a corpus."""
    from prrl.api import align as api

    settings = {
        "na_ratio": na_ratio,
        "test_share": test_share,
        "coreference": coreference,
        "seed": seed,
        **build_column_overrides(column),
    }
    options = api.AlignConfig.load(config, **settings)
    _print_result(
        api.align(
            facts,
            texts,
            output,
            aliases=aliases,
            unmatched=unmatched,
            config=options,
            sharded=sharded,
            workers=workers,
            address=address,
            overwrite=overwrite,
        )
    )


def _print_result(result: AlignResult) -> None:
    related, matched = result.rows - result.null_rows, result.facts - result.unmatched.num_rows
    print_line(f"Read {result.sentences:,} sentences; {matched:,} of {result.facts:,} facts found one.")
    print_line(f"{related:,} rows have a relation and {result.null_rows:,} are NA.")
    if not result.null_rows:
        advice = "name other entities with --aliases, or train on a run of `prrl clean`"
        print_line(f"An extractor needs NA rows: {advice}.", "yellow")
    print_skipped_files(result.skipped_files)
    if result.unmatched.num_rows:
        print_line()
        print_table(["facts with no sentence", "facts", "for example"], _summarize_reasons(result))
        print_line()
    print_line(f"Wrote {result.rows - result.test_rows:,} rows to {format_path(result.output)}", "bold")
    if result.test_output:
        print_line(f"Wrote {result.test_rows:,} rows to {format_path(result.test_output)}", "bold")


def _summarize_reasons(result: AlignResult) -> Iterator[list[str]]:
    reasons = result.unmatched["reason"]
    for entry in reasons.value_counts().to_pylist():
        reason, row = entry["values"], reasons.index(entry["values"]).as_py()
        fact = (result.unmatched[part][row].as_py() for part in ("head", "relation", "tail"))
        yield [reason, f"{entry['counts']:,}", ", ".join(fact)]


def print_skipped_files(files: list[Path]) -> None:
    if files:
        print_line(f"Passed over {len(files):,} files, such as {files[0]}.", "yellow")
