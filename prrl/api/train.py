"""Trains a relation extractor."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from prrl.api import run_files
from prrl.api.extractor import Extractor
from prrl.corpus.pairs import hash_pairs
from prrl.corpus.read import CorpusSource, read_corpus, read_sharded_corpus
from prrl.corpus.schema import describe_first_problem
from prrl.distributed.session import run_job
from prrl.distributed.worker_group import Runtime
from prrl.extractor.config import TrainConfig
from prrl.extractor.fitting import EpochMetrics, fit_classifier
from prrl.io.checkpoint import Checkpoint
from prrl.io.files import FilePath, is_path
from prrl.io.manifest import MODEL_FILES
from prrl.io.output import stage_output_directory
from prrl.io.sources import list_inputs
from prrl.io.uris import fetch_directory, resolve_location
from prrl.judge.hypotheses import HypothesisSource, parse_entry, read_hypotheses
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError


@dataclass(frozen=True)
class TrainResult:
    """The result of `train`.

    Attributes:
        model: The trained extractor.
        epochs: The loss and the validation AUC of each epoch.
        best_epoch: The epoch that validation chose.
        validation_pairs: The number of entity pairs that were held out to choose it.
        rows: The number of training rows.
        unusable_rows: The number of rows that were left out as unusable.
        excluded_rows: The number of rows that `exclude` removed.
        first_problem: The id of the first unusable row, and the cause.
        doubted_rows: The number of rows that `clean` dropped, if the data is one of its runs.
    """

    model: Extractor
    epochs: list[EpochMetrics]
    best_epoch: int
    validation_pairs: int
    rows: int
    unusable_rows: int
    excluded_rows: int
    first_problem: str | None
    doubted_rows: int | None


def train(
    data: CorpusSource,
    output: FilePath | None = None,
    *,
    exclude: CorpusSource | None = None,
    hypotheses: HypothesisSource | None = None,
    config: TrainConfig | Mapping[str, Any] | FilePath | None = None,
    workers: int | None = None,
    address: str | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_epoch: Callable[[EpochMetrics], None] = lambda epoch: None,
    **settings: Any,
) -> TrainResult:
    """Train a relation extractor on a corpus, or on a run of `clean` and its verdicts.

    Args:
        data: Corpus files or tables, or the directory of one run. All of a run's saved answers count.
        output: The model's directory or URI. With None, nothing is written.
        exclude: Data, such as a test set, whose entity pairs are left out.
        hypotheses: A sentence that states each relation, as for `clean`. Training sentences are generated
            from them, so these relations need no rows. They replace the hypotheses of a run.
        config: A TrainConfig, a mapping or a YAML file.
        workers: The number of Ray workers. With neither this nor `address`, Ray is not used.
        address: The address of a Ray cluster.
        resume: Whether to continue from the checkpoint in `output`, if there is one.
        overwrite: Whether an earlier model in `output` may be replaced.
        on_epoch: Called with the metrics of each epoch.
        **settings: Fields of TrainConfig.

    Returns:
        The extractor, its learning curve and row counts.

    Raises:
        InputError: If an input or a setting is invalid, or `output` cannot be replaced safely.
    """
    options, run = TrainConfig.load(config, **settings), _find_run(data)
    if run and output and resolve_location(run).resolve() == resolve_location(output).resolve():
        raise InputError("the output would replace this input; choose another, such as RUN/model", run)
    inputs = None if run else data, exclude, hypotheses, config  # the output may be a subdirectory of a run
    with (
        stage_output_directory(
            output, command="train", writes=MODEL_FILES, inputs=inputs, overwrite=overwrite, resume=resume
        )
        if output
        else nullcontext() as staging
    ):
        identity = options.model_dump(exclude={"device"})
        checkpoint = Checkpoint(Path(output) if output else None, identity, resume=resume)
        test = None if exclude is None else read_corpus(exclude, options.read, labelled=False)
        templates = _read_run_templates(run) if run and options.generated_fraction else {}
        templates |= _read_templates(hypotheses or {})
        answers_digest = run_files.compute_answers_digest(resolve_location(run)) if run else None

        def fit(runtime: Runtime) -> TrainResult:
            if run:
                from prrl.api.clean_run import StoredRun  # these import the selector
                from prrl.api.review import read_current_verdicts

                rows, keep, scores = read_current_verdicts(StoredRun.open(run), runtime)
                verdicts = {"keep": keep, "scores": scores}
            else:
                rows, verdicts = read_sharded_corpus(runtime, data, options.read).rows, {}
            usable = used = rows.gather_column("problem").is_null().to_numpy()
            if test is not None:
                used = usable & ~np.isin(rows.map_partitions(hash_pairs), hash_pairs(test.rows))
                if not used.any():
                    raise InputError("this has every entity pair of the training data", test.sources[0].name)
            verdicts = {name: values[used] for name, values in verdicts.items()}
            checkpoint.verify_inputs(
                {
                    "the data": compute_digest(rows.compute_digest(), used, *verdicts.values()),
                    "a hypothesis": compute_digest(templates),
                }
            )
            fitted = fit_classifier(
                runtime,
                rows.filter(used),
                options,
                keep=verdicts.get("keep"),
                scores=verdicts.get("scores"),
                hypotheses=templates,
                checkpoint=checkpoint,
                on_epoch=on_epoch,
            )
            return TrainResult(
                model=Extractor(fitted.model),
                epochs=fitted.epochs,
                best_epoch=fitted.best_epoch,
                validation_pairs=fitted.validation_pairs,
                rows=int(used.sum()),
                unusable_rows=int((~usable).sum()),
                excluded_rows=int((usable & ~used).sum()),
                first_problem=describe_first_problem(rows.take(np.flatnonzero(~usable)[:1])),
                doubted_rows=int((~verdicts["keep"]).sum()) if verdicts else None,
            )

        result = run_job(fit, checkpoint, workers, address, options.device)
        if staging:
            result.model.classifier.save(staging)
            if answers_digest:
                run_files.write_provenance(staging, answers_digest)
    return result


def _read_templates(source: HypothesisSource) -> dict[str, str]:
    """Return the templates of a hypotheses file, without its descriptions."""
    entries = read_hypotheses(source).items()
    return {relation: template for relation, entry in entries if (template := parse_entry(entry).template)}


def _read_run_templates(run: str) -> dict[str, str]:
    """Return the hypotheses that the run's judge chose and could use."""
    entries = run_files.read_run_metadata(fetch_directory(run)).get("hypotheses", [])
    return {
        entry["name"]: entry["hypothesis"]
        for entry in entries
        if entry["hypothesis"] and not entry["problem"]
    }


def _find_run(data: Any) -> str | None:
    """Return the directory of a cleaning run, if `data` is one."""
    sources = list_inputs(data)
    markers = run_files.RUN_FILE, run_files.VERDICTS_FILE
    for path in map(str, filter(is_path, sources)):
        location = resolve_location(path)
        if location.is_dir() and any((location / name).exists() for name in markers):
            if len(sources) > 1:
                raise InputError("a run of `prrl clean` must be the only data; clean it all together", path)
            return path
    return None
