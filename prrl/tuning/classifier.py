"""Scores an extractor by cross-validation over entity pairs."""

from dataclasses import dataclass

import numpy as np

from prrl.corpus.schema import Corpus
from prrl.distributed.worker_group import Runtime
from prrl.extractor.config import TrainConfig
from prrl.io.checkpoint import Checkpoint
from prrl.tuning.study import Report


@dataclass
class ClassifierStudy:
    """`corpus` holds only usable rows, and `folds` the fold index of each. A step is one fold."""

    corpus: Corpus
    folds: np.ndarray
    steps: int
    objective = "AUC"

    def is_shared(self, varied: list[str]) -> bool:
        return True

    def prepare(self, config: TrainConfig, checkpoint: Checkpoint, runtime: Runtime) -> None:
        """Every stage after reading depends on the tuned settings."""

    def run(self, config: TrainConfig, prepared: None, runtime: Runtime, report: Report) -> None:
        # These import torch, which the other sweeps do not need.
        from prrl.extractor.evaluation import evaluate_classifier
        from prrl.extractor.fitting import fit_classifier

        aucs = []
        for fold in range(self.steps):
            model = fit_classifier(runtime, self.corpus.rows.filter(self.folds != fold), config).model
            aucs.append(evaluate_classifier(model, self.corpus.take(np.flatnonzero(self.folds == fold))).auc)
            report(np.mean(aucs))
