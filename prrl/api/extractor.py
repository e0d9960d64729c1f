"""Loads a trained relation extractor, and runs it in this process or on Ray workers."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from prrl.api import run_files
from prrl.api.run_files import MODEL_DIRECTORY, check_model_is_current
from prrl.corpus.read import read_corpus
from prrl.distributed.session import run_job
from prrl.distributed.worker_group import LocalWorkerGroup, Runtime
from prrl.extractor.model import DESCRIPTION_FILE, Classifier, get_weights
from prrl.extractor.scoring import ModelReplicas, score_sentences
from prrl.io.checkpoint import Checkpoint
from prrl.io.files import FilePath, is_path
from prrl.io.output import finish_publication
from prrl.io.uris import fetch_directory, resolve_location
from prrl.utils.devices import resolve_device
from prrl.utils.errors import InputError


@dataclass(frozen=True)
class Extractor:
    """A trained relation extractor. Call it on a sentence, or pass it to `predict` or `evaluate`."""

    classifier: Classifier

    @property
    def relations(self) -> list[str]:
        """The relations that the model predicts, with the null relation first."""
        return self.classifier.spec.relations

    def __call__(self, sentence: str, head: str, tail: str) -> dict[str, float]:
        """Classify one sentence.

        Args:
            sentence: The text.
            head: The name of the head entity, as it appears in `sentence`.
            tail: The name of the tail entity, as it appears in `sentence`.

        Returns:
            The probability of each relation, in descending order.

        Raises:
            InputError: If `head` or `tail` is not in `sentence`.
        """
        record = pa.table({"text": [sentence], "head": [head], "tail": [tail]})
        [probabilities] = score_sentences(self.classifier, read_corpus(record, labelled=False).rows).tolist()
        return dict(sorted(zip(self.relations, probabilities, strict=True), key=lambda item: -item[1]))

    def __repr__(self) -> str:
        return f"Extractor({self.classifier.spec.config.encoder}, {len(self.relations)} relations)"


type Model = Extractor | FilePath


def load_model(model: Model, *, device: str | None = None) -> Extractor:
    """Load a relation extractor.

    Args:
        model: A directory or URI that `train` or `clean` wrote, or an Extractor.
        device: auto, cpu or cuda. With None, a directory loads on auto and an Extractor is not moved.

    Returns:
        The extractor, on `device`.

    Raises:
        InputError: If `model` is not a model directory, or is a run's model that predates its answers.
    """
    if not isinstance(model, Extractor):
        model, device = Extractor(Classifier.load(_fetch_model_directory(model))), device or "auto"
    if device:
        model.classifier.to(resolve_device(device))
    return model


@dataclass(frozen=True)
class InferenceRunner:
    """Runs inference in this process or, with `workers` or an `address`, on replicas on Ray."""

    device: str | None
    workers: int | None
    address: str | None

    @property
    def is_local(self) -> bool:
        return self.workers is None and self.address is None

    def load_classifier(self, model: Model) -> Classifier:
        """Load the driver's copy. It needs no GPU when replicas do the work."""
        if self.is_local:
            return load_model(model, device=self.device).classifier
        return (model if isinstance(model, Extractor) else load_model(model, device="cpu")).classifier

    def run_job[Result](
        self, job: Callable[[ModelReplicas], Result], model: Classifier, checkpoint: Checkpoint
    ) -> Result:
        if self.is_local:
            return job(LocalWorkerGroup([model]))
        device = self.device or "auto"
        arguments = model.spec, get_weights(model), device

        def run_on_replicas(runtime: Runtime) -> Result:
            return job(runtime.create_group(Classifier.from_weights, [arguments] * runtime.world_size))

        return run_job(run_on_replicas, checkpoint, self.workers, self.address, device)


def _fetch_model_directory(path: FilePath) -> Path:
    location = resolve_location(path)
    if location.name == MODEL_DIRECTORY:
        finish_publication(location.parent)
    for directory in location, location / MODEL_DIRECTORY:
        finish_publication(directory)
        if (directory / DESCRIPTION_FILE).is_file():
            check_model_is_current(directory)
            return fetch_directory(directory)
    raise InputError("this is not a model directory, such as `prrl train` and `prrl clean` write", path)


def list_run_files(model: Model) -> list[str]:
    """Return the tables of the run that holds `model`, which an output must not replace."""
    if not is_path(model):
        return []
    location = resolve_location(model).resolve()
    run = location.parent if location.name == MODEL_DIRECTORY else location
    if not (run / run_files.RUN_FILE).exists():
        return []
    tables = run_files.ROWS_FILE, run_files.VERDICTS_FILE, run_files.CLEANED_FILE
    return [str(run / name) for name in (*tables, run_files.ANSWERS_FILE, run_files.AUDIT_FILE)]
