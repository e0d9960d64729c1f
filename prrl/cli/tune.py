"""`prrl tune`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from prrl.cli.classifier_options import Encoder, Epochs, WordVectors, build_classifier_overrides
from prrl.cli.clean import HypothesesFile, NoJudge, PatternsFile, build_judge_overrides
from prrl.cli.options import Address, Overwrite, Resume, Seed, Workers
from prrl.cli.terminal import print_line, print_table
from prrl.io.files import read_text
from prrl.utils.formatting import format_path

if TYPE_CHECKING:
    from prrl.api.tune import TuneResult
    from prrl.tuning.study import Trial

_PANEL = "What you know"


def tune(
    config: Annotated[
        str, typer.Argument(help="A built-in sweep (selector, classifier or content), or a YAML file.")
    ],
    data: Annotated[
        list[Path] | None, typer.Argument(help="Corpus files or frames. Default: generated data.")
    ] = None,
    output: Annotated[Path, typer.Option("--output", "-o", help="Output directory.")] = Path("prrl-sweep"),
    trials: Annotated[int | None, typer.Option(help="Number of trials.")] = None,
    show: Annotated[bool, typer.Option("--show", help="Print the sweep file and exit.")] = False,
    no_judge: NoJudge = False,
    overwrite: Overwrite = False,
    judged: Annotated[
        Path | None, typer.Option(help="Judgments that score a selector's trials.", rich_help_panel=_PANEL)
    ] = None,
    patterns: PatternsFile = None,
    hypotheses: HypothesesFile = None,
    gold: Annotated[
        Path | None, typer.Option(help="Selections to learn content rules from.", rich_help_panel=_PANEL)
    ] = None,
    encoder: Encoder = None,
    word_vectors: WordVectors = None,
    epochs: Epochs = None,
    seed: Seed = None,
    resume: Resume = False,
    workers: Workers = None,
    address: Address = None,
) -> None:
    """Search for the best settings of the selector, the classifier or the content rules."""
    if show:
        from prrl.tuning.config import resolve_sweep

        print_line(read_text(resolve_sweep(config)).rstrip())
        return
    from prrl.api import tune as api

    flags = build_judge_overrides(None, no_judge) | build_classifier_overrides(encoder, word_vectors, epochs)
    result = api.tune(
        config,
        data or None,
        output,
        judged=judged,
        patterns=patterns,
        hypotheses=hypotheses,
        gold=gold,
        workers=workers,
        address=address,
        resume=resume,
        overwrite=overwrite,
        on_trial=_print_trial,
        trials=trials,
        seed=seed,
        settings={name: value for name, value in flags.items() if value is not None},
    )
    _print_summary(result)
    print_line(f"All trials: {format_path(output / api.TRIALS_FILE)}, plotted in {api.PLOT_FILE}")
    print_line(f"Best settings, for --config: {format_path(output / api.BEST_FILE)}")


def _print_trial(trial: Trial) -> None:
    outcome = f"failed: {trial.problem}" if trial.problem else " → ".join(f"{s:.3f}" for s in trial.scores)
    print_line(f"trial {trial.number}: {outcome}")


def _print_summary(result: TuneResult) -> None:
    rows = result.trials.to_pylist()
    baseline, best = rows[0], rows[result.best.number]
    names = {"score": result.objective} | {
        name: name for name in (*result.best.measures, *result.best.values)
    }
    print_line()
    print_table(
        ["", "before", f"best (trial {result.best.number})"],
        ([label, _format_value(baseline[name]), _format_value(best[name])] for name, label in names.items()),
    )
    for note in result.notes:
        print_line(note, "yellow")


def _format_value(value: object) -> object:
    return f"{value:.3g}" if isinstance(value, float) else value
