"""`prrl check`."""

import dataclasses
import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prrl.cli.corpus_options import Column, DataFiles, NullRelation, Spans, build_read_overrides
from prrl.cli.terminal import print_line, print_table
from prrl.corpus.config import ReadConfig
from prrl.utils.formatting import format_path

if TYPE_CHECKING:
    from prrl.corpus.summary import CorpusSummary
    from prrl.corpus.validation import Finding

_STYLES = {"error": "bold red", "warning": "yellow", "note": "cyan"}
_LISTED_RELATIONS = 10


def check(
    data: DataFiles,
    test: Annotated[list[Path] | None, typer.Option(help="Test data, to compare with DATA.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    column: Column = None,
    null_relation: NullRelation = None,
    spans: Spans = None,
) -> None:
    """Audit a corpus. Exits with 1 if it has errors."""
    from prrl.api import check as api

    config = ReadConfig.load(**build_read_overrides(column, null_relation, spans, prefix=""))
    result = api.check(data, test=test or None, config=config)
    if as_json:
        print(json.dumps({"ok": result.ok, **dataclasses.asdict(result)}, indent=2))
    else:
        _print_summaries({name: s for name, s in (("data", result.data), ("test", result.test)) if s})
        _print_findings(result.findings)
    raise typer.Exit(0 if result.ok else 1)


def _print_summaries(summaries: dict[str, CorpusSummary]) -> None:
    if not summaries:
        return
    for source in (source for summary in summaries.values() for source in summary.sources):
        layout = f", {source.layout}" if source.layout else ""
        print_line(f"{format_path(source.name)}: {source.container}{layout}", "bold")
        print_line("  " + ", ".join(f"{part}={name}" for part, name in source.columns.items()))
        has_offsets = {"head_span", "head_start"} & source.columns.keys()
        offsets = f"offsets count {source.spans}" if has_offsets else "entities are found by name"
        nulls = " or ".join(source.null_names)
        print_line(f"  {offsets}" + (f"; {nulls} means no relation" if nulls else ""))
    columns = [_format_counts(summary) for summary in summaries.values()]
    print_line()
    print_table(["", *summaries], ([name, *(column[name] for column in columns)] for name in columns[0]))
    relations = list(summaries["data"].relations)
    print_line()
    print_table(
        ["relation" if len(relations) <= _LISTED_RELATIONS else "most frequent relations", *summaries],
        (
            [name, *(f"{summary.relations.get(name, 0):,}" for summary in summaries.values())]
            for name in relations[:_LISTED_RELATIONS]
        ),
    )
    print_line()


def _format_counts(summary: CorpusSummary) -> dict[str, str]:
    counts = {
        "rows": summary.rows,
        "usable rows": summary.usable_rows,
        "relations, with NA": len(summary.relations),
        "entity pairs": summary.pairs,
        "bags": summary.bags,
        **{f"  of size {size}": bags for size, bags in summary.bag_sizes.items()},
        "largest bag": summary.largest_bag,
    }
    return {name: f"{count:,}" for name, count in counts.items()} | {
        "NA fraction": f"{summary.null_share:.1%}"
    }


def _print_findings(findings: list[Finding]) -> None:
    for finding in findings:
        print_line(f"{finding.severity}: {finding.message}", _STYLES[finding.severity])
        if finding.example:
            print_line(f"  for example {finding.example}")
            print_line(f"  {finding.advice}")
    if not findings:
        print_line("Nothing to report.", "green")
