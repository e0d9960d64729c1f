"""The tuning objective for content rules: cross-validated F_α over frames."""

from dataclasses import dataclass, replace

import numpy as np

from prrl.content.config import ContentConfig
from prrl.content.frames.graph import Frames
from prrl.content.labelling.pipeline import label_frames
from prrl.content.rules.evaluator import apply_rules
from prrl.content.scoring import compute_f_measure
from prrl.content.search.learner import learn_rules
from prrl.content.selections import Labels
from prrl.distributed.worker_group import Runtime
from prrl.io.checkpoint import Checkpoint
from prrl.tuning.study import Report, assign_folds


@dataclass
class ContentStudy:
    """Without `gold`, the frames are labelled from their texts. A step is one fold."""

    frames: Frames
    gold: Labels | None
    steps: int
    seed: int
    objective = "F"

    def is_shared(self, varied: list[str]) -> bool:
        return True

    def prepare(self, config: ContentConfig, checkpoint: Checkpoint, runtime: Runtime) -> Labels:
        if self.gold:
            return self.gold
        frames = replace(self.frames, texts=self.frames.texts.move_to(runtime))
        return label_frames(frames, config, runtime, checkpoint.get_stage("labelling")).labels

    def run(self, config: ContentConfig, labels: Labels, runtime: Runtime, report: Report) -> None:
        folds = np.full(len(self.frames), -1)
        folds[labels.known] = assign_folds(np.flatnonzero(labels.known), self.steps, self.seed)
        scores, conditions = [], []
        for fold in range(self.steps):
            training = {"fold": labels.restrict_to(folds != fold)}
            rule_set = learn_rules(self.frames, training, config, runtime)["fold"].rule_set
            held_out = folds[self.frames.fact_frame] == fold
            selected, target = apply_rules(self.frames, rule_set).selected[held_out], labels.target[held_out]
            scores.append(
                compute_f_measure(selected @ target, selected.sum(), target.sum(), config.search.alpha)
            )
            conditions.append(rule_set.test_count)
            report(np.mean(scores), conditions=np.mean(conditions))
