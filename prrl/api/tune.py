"""`prrl.tune`: hyperparameter sweeps."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import pyarrow as pa
import yaml

from prrl.api.tune_inputs import (
    SweepInputs,
    read_classifier_inputs,
    read_content_inputs,
    read_selector_inputs,
)
from prrl.content.config import ContentConfig
from prrl.corpus.judgments import JudgmentSource
from prrl.corpus.read import CorpusSource
from prrl.extractor.config import TrainConfig
from prrl.io.checkpoint import Checkpoint
from prrl.io.config import Config
from prrl.io.files import FilePath, is_path
from prrl.io.output import stage_output_directory
from prrl.io.sources import RecordSource
from prrl.io.tables import write_table
from prrl.patterns.files import PatternSource
from prrl.report.sweep import draw_sweep_plot
from prrl.runtime.local_ray import connect
from prrl.selector.config import CleanConfig
from prrl.tuning.config import SweepConfig, resolve_sweep
from prrl.tuning.space import Space
from prrl.tuning.study import Trial
from prrl.utils.errors import InputError, PrrlError

BEST_FILE, TRIALS_FILE, PLOT_FILE = "best.yaml", "trials.csv", "trials.svg"
_TARGETS: dict[str, tuple[type[Config], Callable[..., SweepInputs]]] = {
    "selector": (CleanConfig, read_selector_inputs),
    "classifier": (TrainConfig, read_classifier_inputs),
    "content": (ContentConfig, read_content_inputs),
}
_GENERATED_DATA_NOTE = "This sweep ran on generated data, so its best settings do not apply to your data."


@dataclass(frozen=True)
class TuneResult:
    """The result of `tune`.

    Attributes:
        trials: One row per trial. Row 0 is the baseline, with the untuned settings.
        best: The finished trial with the highest score.
        config: The best settings, for the `config` argument of `clean`, `train` or `learn_content`.
        objective: The name of the score.
        notes: Warnings about the inputs and about failed trials.
    """

    trials: pa.Table
    best: Trial
    config: dict[str, Any]
    objective: str
    notes: list[str]


def tune(
    config: SweepConfig | Mapping[str, Any] | FilePath,
    data: CorpusSource | RecordSource | None = None,
    output: FilePath | None = None,
    *,
    judged: JudgmentSource | None = None,
    patterns: PatternSource | None = None,
    hypotheses: FilePath | Mapping[str, str] | None = None,
    gold: RecordSource | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_trial: Callable[[Trial], None] = lambda trial: None,
    **settings: Any,
) -> TuneResult:
    """Search for the best settings of the selector, the classifier or the content rule search.

    Args:
        config: A sweep file or mapping, or a built-in sweep: "selector", "classifier" or "content".
        data: A corpus or frames. This and the other inputs override those in `config`. Default: generated.
        output: The directory for best.yaml, trials.csv and trials.svg.
        judged: The judgments that score a selector's trials.
        patterns: As for `clean`.
        hypotheses: As for `clean`.
        gold: The selections to learn content rules from.
        workers: The CPUs of all trials together. By default trials run sequentially and deterministically.
        address: The address of a running Ray cluster.
        resume: Continue an interrupted sweep in `output`.
        overwrite: Replace an earlier sweep in `output`.
        on_trial: Called with each trial when it ends.
        **settings: Fields of the sweep file, such as `trials=50`.

    Returns:
        All trials and the best settings.

    Raises:
        InputError: If the sweep file, an input or `output` is invalid.
        PrrlError: If a trial does not fit the available resources, or no trial finishes.
    """
    config = resolve_sweep(config)
    sweep = SweepConfig.load(config, **settings)
    data = (sweep.data or None) if data is None else data
    arguments = {"judged": judged, "patterns": patterns, "hypotheses": hypotheses, "gold": gold}
    optional_inputs = sweep.model_dump(include=set(arguments), exclude_none=True)
    optional_inputs |= {name: value for name, value in arguments.items() if value is not None}
    with (
        stage_output_directory(
            output,
            command="tune",
            writes=(BEST_FILE, TRIALS_FILE, PLOT_FILE),
            inputs=(config, data, *optional_inputs.values()),
            overwrite=overwrite,
            resume=resume,
        )
        if output
        else nullcontext() as directory
    ):
        space, inputs = _read_inputs(sweep, config if is_path(config) else None, data, optional_inputs)
        identity = {
            **sweep.model_dump(include={"target", "settings", "space", "trials", "folds", "seed"}),
            **inputs.identity,
        }
        checkpoint = Checkpoint(Path(output) if output else None, identity, resume=resume)
        with connect(sweep.get_cpu_limit(workers, address), address):
            from prrl.tuning.sweep import run_sweep  # Tune is slow to import

            trials = run_sweep(inputs.study, space, checkpoint, workers, address, on_trial)
        result = _build_result(sweep, inputs, trials, [_GENERATED_DATA_NOTE] if data is None else [])
        if directory:
            _write_result(directory, sweep, result)
    return result


def _read_inputs(
    sweep: SweepConfig, file: object, data: object, optional_inputs: dict[str, Any]
) -> tuple[Space, SweepInputs]:
    config_class, read = _TARGETS[sweep.target]
    if unused := sorted(optional_inputs.keys() - signature(read).parameters.keys()):
        raise InputError(f"a {sweep.target} sweep does not accept --{unused[0]}", file)
    if optional_inputs and data is None:
        raise InputError(f"--{next(iter(optional_inputs))} requires the data that it refers to", file)
    space = Space(config_class, sweep)
    try:
        space.build_distributions()
        return space, read(sweep, space.build_config(), data, **optional_inputs)
    except InputError as error:
        # Settings are validated without their source, so the file name is added here.
        if error.file is None and error.record and error.record.startswith("setting "):
            raise InputError(error.cause, file, error.record) from None
        raise


def _build_result(
    sweep: SweepConfig, inputs: SweepInputs, trials: list[Trial], notes: list[str]
) -> TuneResult:
    """The best trial is the earliest finished one with the top score, so a tie keeps the baseline."""
    steps, failed = inputs.study.steps, [trial for trial in trials if trial.problem]
    finished = [trial for trial in trials if len(trial.scores) == steps]
    if not finished:
        raise PrrlError(f"no trial finished; trial {failed[0].number} raised: {failed[0].problem}")
    if failed:
        notes = [*notes, f"{len(failed)} trials failed; trial {failed[0].number} raised: {failed[0].problem}"]
    best = max(finished, key=lambda trial: trial.scores[-1])
    rows = [
        {
            "trial": trial.number,
            "status": "failed" if trial.problem else "finished" if trial in finished else "stopped",
            "steps": len(trial.scores),
            "score": trial.scores[-1] if trial.scores else None,
            **{name: trial.measures.get(name) for name in best.measures},
            **trial.values,
            "problem": trial.problem or "",
        }
        for trial in trials
    ]
    config = sweep.settings | (best.values if best.number else {})
    return TuneResult(pa.Table.from_pylist(rows), best, config, inputs.study.objective, notes + inputs.notes)


def _write_result(directory: Path, sweep: SweepConfig, result: TuneResult) -> None:
    header = (
        f"# Trial {result.best.number} of a prrl sweep: {result.objective} {result.best.scores[-1]:.4f}\n"
    )
    if _GENERATED_DATA_NOTE in result.notes:
        header += f"# {_GENERATED_DATA_NOTE}\n"
    (directory / BEST_FILE).write_text(header + yaml.safe_dump(result.config), encoding="utf-8")
    write_table(result.trials, directory / TRIALS_FILE)
    log_scaled = [name for name, dimension in sweep.space.items() if dimension.log]
    figure = draw_sweep_plot(result.trials, list(sweep.space), log_scaled, result.objective)
    figure.savefig(directory / PLOT_FILE)
