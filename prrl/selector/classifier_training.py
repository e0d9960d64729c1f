"""Configures and trains the classifiers of a cleaning job. Torch is imported on first use."""

from typing import TYPE_CHECKING, Any

import numpy as np

from prrl.corpus.sharding import ShardedTable
from prrl.extractor.config import WORD_ENCODERS, TrainConfig
from prrl.judge.config import AUTO_MODEL
from prrl.utils.pretrained import DEFAULT_WORD_VECTORS

if TYPE_CHECKING:
    from prrl.extractor.model import Classifier
    from prrl.selector.config import CleanConfig
    from prrl.selector.job import Job

# The paper's 3 epochs are over 522,611 sentences. A smaller corpus needs more, so early stopping decides.
_MAX_PAPER_EPOCHS = 20

# The model of `best` differs from `train --encoder pcnn` in these, which make it train in seconds.
_FAST_CLASSIFIER = {
    "encoder": "pcnn",
    "hidden_size": 128,
    "dropout": 0.3,
    "learning_rate": 5e-3,
    "word_rate": 2e-3,
    "bag_sentences": 4,
    "epochs": 8,
}
_FAST_SENTENCE_BUDGET, _FAST_GENERATED_FRACTION = 64_000, 0.06


def build_train_config(config: CleanConfig) -> TrainConfig:
    """Return the settings that train a job's classifiers. Explicit `classifier` settings take precedence."""
    provided = config.classifier.model_dump(exclude_unset=True)
    common: dict[str, Any] = {"seed": config.seed, "device": config.device, "validation_share": 0}
    if config.method != "best":
        # Pretrained word vectors are a download, so `judge.enabled=False` turns them off.
        defaults: dict[str, Any] = {"word_vectors": DEFAULT_WORD_VECTORS} if config.judge.enabled else {}
        if "epochs" not in provided:
            defaults["epochs"], common["validation_share"] = _MAX_PAPER_EPOCHS, 0.1
        return TrainConfig(
            classifier=config.classifier.model_copy(update=defaults | provided), verdicts="drop", **common
        )
    if provided.get("encoder", "pcnn") not in WORD_ENCODERS:
        return TrainConfig.load(common, classifier=provided)
    # Only a run that downloads its judge also downloads word vectors.
    if not (config.judge.enabled and config.judge.model == AUTO_MODEL and config.judge.local):
        provided = {"word_vectors": "none"} | provided
    classifier = _FAST_CLASSIFIER | provided
    # A stored run lists every setting, so only a changed number of epochs lifts the budget.
    budget = _FAST_SENTENCE_BUDGET if classifier["epochs"] == _FAST_CLASSIFIER["epochs"] else 0
    return TrainConfig.load(
        common, classifier=classifier, sentence_budget=budget, generated_fraction=_FAST_GENERATED_FRACTION
    )


def pretrain_classifier(job: Job, rows: ShardedTable) -> Classifier:
    """Train the paper's basic classifier on the distant labels of all `rows`."""
    return _fit_stage(job, "pretraining", rows, build_train_config(job.config))


def train_on_selection(
    job: Job, rows: ShardedTable, keep: np.ndarray, scores: np.ndarray | None = None
) -> Classifier:
    """Train a new classifier on the verdicts of `rows`.

    Args:
        job: Provides the settings, the runtime and the checkpoint.
        rows: Usable rows.
        keep: The boolean verdicts.
        scores: The probability that each label is correct. Without it, and under the paper's methods, only
            the kept rows are trained on.

    Returns:
        The classifier.
    """
    config = build_train_config(job.config)
    if scores is None:
        config = config.model_copy(update={"verdicts": "drop"})
    return _fit_stage(job, "final", rows, config, keep=keep, scores=scores)


def _fit_stage(job: Job, stage: str, rows: ShardedTable, config: TrainConfig, **verdicts: Any) -> Classifier:
    from prrl.extractor.fitting import fit_classifier

    return fit_classifier(
        job.runtime, rows, config, checkpoint=job.checkpoint.get_stage(stage), **verdicts
    ).model
