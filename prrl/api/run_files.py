"""The files of a cleaning run, and the checks on them that need neither the selector nor torch."""

import logging
from contextlib import suppress
from pathlib import Path
from typing import Any

from prrl.corpus.judgments import read_judgments
from prrl.io.metadata import read_metadata, write_metadata
from prrl.io.uris import Location, fetch_file
from prrl.utils.digest import compute_digest
from prrl.utils.errors import InputError

FORMAT_VERSION = 3  # added the suggestions and the judge's settings
_PROVENANCE_VERSION = 1
RUN_KIND = "cleaning run"
RUN_FILE, REPORT_FILE, MINED_FILE, ANSWERS_FILE = (
    "run.json",
    "report.html",
    "mined-patterns.txt",
    "answers.jsonl",
)
ROWS_FILE, VERDICTS_FILE, CLEANED_FILE = "corpus.parquet", "verdicts.parquet", "cleaned.jsonl"
MODEL_DIRECTORY, SELECTOR_DIRECTORY, ORIGINALS_DIRECTORY = "model", "selector", "kept"
AUDIT_FILE, PROVENANCE_FILE, NEW_FACTS_FILE = "audit.jsonl", "provenance.json", "new-facts.parquet"

logger = logging.getLogger(__name__)


def read_run_metadata(run: Path) -> dict[str, Any]:
    """Return the contents of run.json, after checking its kind and format version."""
    if not (run / RUN_FILE).is_file():
        raise InputError(f"this is not a run of `prrl clean`: it has no {RUN_FILE}", run)
    return read_metadata(run / RUN_FILE, RUN_KIND, FORMAT_VERSION)


def compute_answers_digest(run: Location) -> str:
    """Hash the answers that are saved in a run. The hash of its thresholds, if any, follows a `+`."""
    path = run / ANSWERS_FILE
    answers = sorted(read_judgments(str(path)).items()) if path.exists() else []
    return compute_digest(answers) + _compute_thresholds_suffix(run)


def _compute_thresholds_suffix(run: Location) -> str:
    thresholds = None
    with suppress(InputError):  # `clean` may be about to create the run, or to replace a damaged one
        if (run / RUN_FILE).is_file():
            thresholds = read_metadata(fetch_file(run / RUN_FILE), RUN_KIND, FORMAT_VERSION).get("thresholds")
    return f"+{compute_digest(sorted(thresholds.items()))}" if thresholds else ""


def write_provenance(model: Path, answers_digest: str) -> None:
    """Record which of its run's answers and thresholds a model was trained with."""
    if (model.parent / RUN_FILE).exists():  # staged with a new run, whose thresholds replace the old run's
        answers_digest = answers_digest.partition("+")[0] + _compute_thresholds_suffix(model.parent)
    write_metadata(model / PROVENANCE_FILE, "provenance", _PROVENANCE_VERSION, {"answers": answers_digest})


def is_model_current(run: Location) -> bool:
    """Whether the run's model is known to have been trained with the run's current answers and thresholds."""
    if not (path := run / MODEL_DIRECTORY / PROVENANCE_FILE).exists():
        return not (run / ANSWERS_FILE).exists() and not _compute_thresholds_suffix(run)
    recorded = read_metadata(fetch_file(path), "provenance", _PROVENANCE_VERSION).get("answers")
    return recorded == compute_answers_digest(run)


def describe_retraining(run: object) -> str:
    return f"`prrl review {run} -n 0` updates the model of `clean`, and `prrl train {run}` trains a new one"


def check_model_is_current(model: Location) -> None:
    """Refuse a run's `model/` that predates its answers or thresholds. Warn if its provenance is unknown."""
    run = model.resolve().parent
    if model.resolve().name != MODEL_DIRECTORY or not (run / RUN_FILE).exists() or is_model_current(run):
        return
    advice = describe_retraining(run)
    if (model / PROVENANCE_FILE).exists():
        raise InputError(f"this model predates the run's answers or thresholds; {advice}", model)
    logger.warning("%s may predate the run's answers or thresholds; %s.", model, advice)
