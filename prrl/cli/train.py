"""`prrl train`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prrl.cli.classifier_options import Encoder, Epochs, WordVectors, build_classifier_overrides
from prrl.cli.corpus_options import Column, NullRelation, Spans, build_read_overrides
from prrl.cli.options import Address, ConfigFile, Device, OutputDirectory, Overwrite, Resume, Seed, Workers
from prrl.cli.terminal import print_line
from prrl.utils.formatting import format_list, format_path

if TYPE_CHECKING:
    from prrl.api.train import TrainResult
    from prrl.extractor.fitting import EpochMetrics


def train(
    data: Annotated[
        list[Path], typer.Argument(metavar="DATA...", help="Corpus files, or the directory of a `clean` run.")
    ],
    output: OutputDirectory,
    exclude: Annotated[
        list[Path] | None, typer.Option(help="Leave out the entity pairs of this test data.")
    ] = None,
    verdicts: Annotated[
        str | None,
        typer.Option(help="How to use a run's verdicts: separate (default), relabel, soft, weight or drop."),
    ] = None,
    hypotheses: Annotated[
        Path | None,
        typer.Option(help="Lines such as `P19: {head} was born in {tail}.` Such a relation needs no rows."),
    ] = None,
    encoder: Encoder = None,
    word_vectors: WordVectors = None,
    epochs: Epochs = None,
    column: Column = None,
    null_relation: NullRelation = None,
    spans: Spans = None,
    seed: Seed = None,
    config: ConfigFile = None,
    device: Device = None,
    resume: Resume = False,
    workers: Workers = None,
    address: Address = None,
    overwrite: Overwrite = False,
) -> None:
    """Train a relation extractor: by default a small pretrained transformer, a 90 MB download."""
    from prrl.api import train as api

    settings: dict = {
        **build_read_overrides(column, null_relation, spans),
        **build_classifier_overrides(encoder, word_vectors, epochs),
    }
    result = api.train(
        data,
        output,
        exclude=exclude or None,
        hypotheses=hypotheses,
        config=config,
        workers=workers,
        address=address,
        resume=resume,
        overwrite=overwrite,
        on_epoch=_print_epoch,
        seed=seed,
        device=device,
        verdicts=verdicts,
        **settings,
    )
    _print_result(result)
    print_line(f"Wrote the model to {format_path(output)}", "bold")


def print_unusable(row_count: int, first_problem: str | None) -> None:
    if row_count:
        print_line(f"Left out {row_count:,} unusable rows, such as {first_problem}", "yellow")


def _print_epoch(epoch: EpochMetrics) -> None:
    validation = "" if epoch.validation_auc is None else f", validation AUC {epoch.validation_auc:.3f}"
    print_line(f"Epoch {epoch.number}: loss {epoch.loss:.3f}{validation}")


def _print_result(result: TrainResult) -> None:
    dropped = "" if result.doubted_rows is None else f", of which `clean` dropped {result.doubted_rows:,}"
    print_line(f"Learned {len(result.model.relations) - 1:,} relations from {result.rows:,} rows{dropped}.")
    if rowless := sorted({*result.model.relations[1:]} - {*result.model.classifier.spec.argument_names}):
        print_line(f"Learned from a hypothesis alone: {format_list(rowless)}.")
    if result.validation_pairs:
        print_line(
            f"{result.validation_pairs:,} validation pairs chose epoch {result.best_epoch}, "
            "and were then trained on too."
        )
    else:
        print_line("No pairs were held out for validation, so the last epoch was kept.")
    if result.excluded_rows:
        print_line(f"Left out {result.excluded_rows:,} rows about the pairs of --exclude.")
    print_unusable(result.unusable_rows, result.first_problem)
