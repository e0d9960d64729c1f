"""`prrl evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prrl.cli.classifier_options import ModelDirectory
from prrl.cli.corpus_options import Column, DataFiles, NullRelation, Spans, build_read_overrides
from prrl.cli.options import Address, ConfigFile, Device, Overwrite, Workers
from prrl.cli.terminal import print_line, print_table
from prrl.cli.train import print_unusable
from prrl.utils.formatting import format_list, format_path

if TYPE_CHECKING:
    from prrl.api.evaluate import EvaluateResult


def evaluate(
    model: ModelDirectory,
    data: DataFiles,
    judged: Annotated[
        Path | None, typer.Option(help="Also score single sentences against these judgments.")
    ] = None,
    curve: Annotated[
        Path | None, typer.Option(help="Write the precision-recall curve: .png, .svg, .pdf or a table.")
    ] = None,
    keep_shared_pairs: Annotated[
        bool, typer.Option("--keep-shared-pairs", help="Also score the pairs that the model was trained on.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON.")] = False,
    column: Column = None,
    null_relation: NullRelation = None,
    spans: Spans = None,
    config: ConfigFile = None,
    device: Device = None,
    workers: Workers = None,
    address: Address = None,
    overwrite: Overwrite = False,
) -> None:
    """Score an extractor on held-out data: AUC, P@N and F1."""
    from prrl.api import evaluate as api

    result = api.evaluate(
        model,
        data,
        judged=judged,
        curve=curve,
        keep_shared_pairs=keep_shared_pairs,
        config=api.ReadConfig.load(config, **build_read_overrides(column, null_relation, spans, prefix="")),
        device=device,
        workers=workers,
        address=address,
        overwrite=overwrite,
    )
    if as_json:
        print(json.dumps(result.as_json(), indent=2))
        return
    _print_metrics(result)
    _print_caveats(result, keep_shared_pairs)
    if curve:
        print_line(f"Wrote the curve to {format_path(curve)}", "bold")


def _print_metrics(result: EvaluateResult) -> None:
    relations = sorted((r for r in result.relations if r.facts or r.predicted), key=lambda r: -r.facts)
    print_table(
        ["relation", "facts", "precision", "recall", "F1", "AUC"],
        ([r.relation, f"{r.facts:,}", r.precision, r.recall, r.f1, r.auc] for r in relations),
    )
    metrics = {"AUC": result.auc, "max F1": result.max_f1}
    metrics |= {"micro F1": result.micro_f1, "macro F1": result.macro_f1}
    metrics |= {f"P@{rank}": precision for rank, precision in result.precision_at.items()}
    print_line()
    print_line(f"{result.pairs:,} entity pairs, with {result.facts:,} facts")
    print_line("  ".join(f"{name} {value:.3f}" for name, value in metrics.items()), "bold")
    if judged := result.judged:
        auroc = "" if judged.auroc is None else f"  AUROC {judged.auroc:.3f}"
        print_line(f"{judged.sentences:,} judged sentences, with {judged.errors:,} errors")
        print_line(f"accuracy {judged.accuracy:.3f}{auroc}", "bold")


def _print_caveats(result: EvaluateResult, kept_shared_pairs: bool) -> None:
    shared = f"{result.shared_rows:,} rows about pairs that the model was trained on"
    if result.shared_rows and kept_shared_pairs:
        print_line(f"These metrics are inflated by {shared}.", "yellow")
    elif result.shared_rows:
        print_line(f"Left out {shared}; --keep-shared-pairs counts them.", "yellow")
    if result.unknown_relations:
        print_line(
            f"Counted as missed, since the model lacks them: {format_list(result.unknown_relations)}",
            "yellow",
        )
    print_unusable(result.unusable_rows, result.first_problem)
