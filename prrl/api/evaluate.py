"""Scores a relation extractor on held-out data."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from prrl.api.extractor import InferenceRunner, Model, list_run_files
from prrl.corpus.config import ReadConfig
from prrl.corpus.judgments import UNJUDGED, JudgmentSource, match_answers
from prrl.corpus.read import CorpusSource, read_corpus
from prrl.corpus.sharding import ShardedCorpus
from prrl.evaluation.extraction import PrecisionRecallCurve
from prrl.extractor.evaluation import (
    HeldOutMetrics,
    SentenceMetrics,
    evaluate_classifier,
    evaluate_sentences,
    find_held_out_rows,
)
from prrl.io.checkpoint import Checkpoint
from prrl.io.files import FilePath
from prrl.io.output import stage_output_file
from prrl.io.tables import get_table_format, write_table
from prrl.report.plots import draw_line_plot
from prrl.utils.errors import InputError

_IMAGE_FORMATS = ".png", ".svg", ".pdf"


@dataclass(frozen=True)
class EvaluateResult(HeldOutMetrics):
    """The result of `evaluate`: held-out metrics such as `auc` and `max_f1`.

    Attributes:
        judged: Sentence-level metrics, if judgments were passed.
    """

    judged: SentenceMetrics | None

    def as_json(self) -> dict[str, Any]:
        """Return the metrics as JSON values, with at most 1,000 points of the curve."""
        thinned = self.curve.downsample()
        curve = {name: values.tolist() for name, values in vars(thinned).items()}
        return asdict(replace(self, curve=thinned)) | {"curve": curve}


def evaluate(
    model: Model,
    data: CorpusSource,
    *,
    judged: JudgmentSource | None = None,
    curve: FilePath | None = None,
    keep_shared_pairs: bool = False,
    config: ReadConfig | Mapping[str, Any] | FilePath | None = None,
    device: str | None = None,
    workers: int | None = None,
    address: str | None = None,
    overwrite: bool = False,
) -> EvaluateResult:
    """Rank every pair and relation of `data` against its labels, and single sentences against `judged`.

    Args:
        model: An Extractor, or a directory that `train` or `clean` wrote.
        data: The held-out corpus.
        judged: Judgments of single rows, as JSON Lines or a mapping from ids to booleans.
        curve: A .png, .svg, .pdf or table file for the precision-recall curve.
        keep_shared_pairs: Whether to also score the entity pairs that the model was trained on.
        config: A ReadConfig, a mapping or a YAML file.
        device: auto, cpu or cuda.
        workers: The number of Ray workers. With neither this nor `address`, Ray is not used.
        address: The address of a Ray cluster.
        overwrite: Whether `curve` may be replaced.

    Returns:
        The metrics and the precision-recall curve.

    Raises:
        InputError: If the model or an input is invalid, or no held-out pair remains.
    """
    if curve:
        get_table_format(curve, extra_formats=_IMAGE_FORMATS)
    inputs = data, judged, config, list_run_files(model)
    with (
        stage_output_file(curve, overwrite=overwrite, inputs=inputs) if curve else nullcontext() as curve_file
    ):
        runner = InferenceRunner(device, workers, address)
        classifier = runner.load_classifier(model)
        corpus = read_corpus(data, ReadConfig.load(config))
        sentences = None
        if judged is not None:
            correct, _ = match_answers(judged, ShardedCorpus.from_corpus(corpus))
            scored = (correct != UNJUDGED) & find_held_out_rows(classifier, corpus, keep_shared_pairs)
            if not scored.any():
                cause = "every judged row is unusable, or about a pair that the model was trained on"
                raise InputError(
                    f"{cause}; pass --keep-shared-pairs to score the latter", corpus.sources[0].name
                )
            sentences = evaluate_sentences(classifier, corpus.rows.filter(scored), correct[scored] == 1)
        job = partial(evaluate_classifier, classifier, corpus, keep_shared_pairs=keep_shared_pairs)
        metrics = runner.run_job(job, classifier, Checkpoint())
        if curve_file:
            _write_curve(metrics.curve.downsample(), curve_file)
    return EvaluateResult(**vars(metrics), judged=sentences)


def _write_curve(curve: PrecisionRecallCurve, path: Path) -> None:
    if path.suffix.lower() in _IMAGE_FORMATS:
        draw_line_plot({"": (curve.recall, curve.precision)}, "recall", "precision").savefig(path, dpi=200)
    else:
        write_table(pa.table({"recall": curve.recall, "precision": curve.precision}), path)
