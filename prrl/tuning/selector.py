"""Scores a selector by how well its verdicts agree with judgments that it never sees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import count
from math import ceil

import numpy as np

from prrl.distributed.worker_group import Runtime
from prrl.io.checkpoint import Checkpoint
from prrl.label_model.sentences import Sentences
from prrl.patterns.matching import PatternMatches
from prrl.runtime.rllib.trainers import get_policy_trainer
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.pipeline import SelectorInputs, prepare_selector, train_selector
from prrl.selector.reinforce import EpisodeMetrics
from prrl.tuning.study import Report


@dataclass
class SelectorStudy:
    """`correct` says whether the labels of the `judged` rows are right."""

    sentences: Sentences
    matches: PatternMatches
    hypotheses: Mapping[str, str]
    judged: np.ndarray
    correct: np.ndarray
    objective = "MCC"
    steps = 4

    def is_shared(self, varied: list[str]) -> bool:
        # The label model is trained on the patterns' logits, which scale with `policy.strength`.
        patterns_vary = "policy.strength" in varied and bool(self.matches.patterns)
        return all(name.startswith("policy.") for name in varied) and not patterns_vary

    def prepare(self, config: CleanConfig, checkpoint: Checkpoint, runtime: Runtime) -> SelectorInputs:
        return prepare_selector(
            Job(config, runtime, checkpoint), self.sentences, self.matches, self.hypotheses
        )

    def run(self, config: CleanConfig, prepared: SelectorInputs, runtime: Runtime, report: Report) -> None:
        """A step is a quarter of the episodes. The last scores the verdicts, the others the policy itself."""
        report_episodes = [ceil(config.recipe.episodes * step / self.steps) for step in range(1, self.steps)]
        episodes = count(1)

        def report_score(logits: np.ndarray) -> None:
            keep = logits >= 0
            report(compute_mcc(keep[self.judged], self.correct), kept=keep[self.sentences.claims].mean())

        def observe(metrics: EpisodeMetrics, compute_logits: Callable[[], np.ndarray]) -> None:
            for _ in range(report_episodes.count(next(episodes))):
                report_score(compute_logits())

        job = Job(config, runtime, observe=observe, train_policy=get_policy_trainer(config))
        report_score(train_selector(job, prepared).logits)


def compute_mcc(keep: np.ndarray, correct: np.ndarray) -> float:
    """The Matthews correlation. Unlike accuracy or F1, it is 0 for keeping all rows or none."""
    return float(np.corrcoef(keep, correct)[0, 1]) if keep.std() and correct.std() else 0.0
