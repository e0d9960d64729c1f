"""The paper's experiment: label, learn, and compare with baselines on held-out frames."""

from dataclasses import dataclass

import numpy as np

from prrl.content.columns import sample_mask
from prrl.content.config import ContentConfig
from prrl.content.frames.graph import Frames
from prrl.content.labelling.pipeline import LabellingResult, label_frames
from prrl.content.rules.evaluator import apply_rules
from prrl.content.scoring import Scores, compute_f_measure, score_facts
from prrl.content.search.learner import LearningResult, learn_rules
from prrl.content.selections import Labels
from prrl.distributed.worker_group import Runtime
from prrl.io.checkpoint import Checkpoint

_MAX_HELD_OUT = 10_000  # frames; enough to estimate F1 within about 0.005


@dataclass
class ExperimentResult:
    learned: LearningResult
    training_frames: int
    labelling: LabellingResult | None
    """None if the rules were learned from gold selections."""
    table: dict[str, Scores]
    """Held-out scores by method, with the learned rules last. Empty if no frame was held out."""
    against_gold: bool
    """If false, `table` measures agreement with the labels derived from the texts."""
    refitted: bool
    """Whether the rules were learned again with the held-out frames put back."""
    labelling_table: dict[str, Scores]
    """Scores of the labels against the test gold, if any."""
    caveat: str | None
    """A message if the rules do not beat a trivial baseline on the held-out frames."""


def run_experiment(
    frames: Frames,
    config: ContentConfig,
    runtime: Runtime,
    checkpoint: Checkpoint,
    gold: Labels | None = None,
    test_gold: Labels | None = None,
) -> ExperimentResult:
    """Learn rules and score them on held-out frames.

    Args:
        frames: The frames, with their texts unless `gold` is provided.
        config: The settings of labelling and search.
        runtime: Hosts the labellers and the islands.
        checkpoint: Stores the state of both stages.
        gold: Training labels. By default they are derived from the texts.
        test_gold: Labels of frames to exclude from training and to score on.

    Returns:
        The rules, the labelling and the score tables.

    Raises:
        InputError: If the training frames have no facts.
    """
    labelling = None
    if gold is None:
        labelling = label_frames(frames, config, runtime, checkpoint.get_stage("labelling"))
        sources = {"exact match only": labelling.exact_labels, "combined": labelling.labels}
    else:
        sources = {"learned rules": gold}
    *_, labels = sources.values()

    # A test gold that covers every frame would leave no training frames, so it is sampled instead.
    has_test_set = test_gold is not None and bool((labels.known & ~test_gold.known).any())
    reference = test_gold or labels
    held_out = reference.known
    if not has_test_set:
        size = min(int(config.holdout * held_out.sum()), _MAX_HELD_OUT)
        held_out = sample_mask(held_out, size, config.seed)
    tasks = (
        {name: source.restrict_to(~held_out) for name, source in sources.items()} if held_out.any() else {}
    )
    if not has_test_set:
        tasks["final"] = labels
    learned = learn_rules(frames, tasks, config, runtime, checkpoint.get_stage("learning"))

    table = {}
    if held_out.any():
        table = _compare_with_baselines(
            frames, {name: learned[name] for name in sources}, reference, held_out, config.seed
        )
    labelling_table = {}
    if labelling and test_gold and (scored := test_gold.restrict_to(frames.has_text)).known.any():
        labelling_table = {
            name: score_facts(frames, source.target > 0, scored) for name, source in sources.items()
        }
    last = list(tasks)[-1]
    return ExperimentResult(
        learned=learned[last],
        training_frames=int(tasks[last].known.sum()),
        labelling=labelling,
        table=table,
        against_gold=reference.is_gold,
        refitted=not has_test_set,
        labelling_table=labelling_table,
        caveat=_compare_with_trivial(table, config.search.alpha) if table else None,
    )


def _compare_with_trivial(table: dict[str, Scores], alpha: float) -> str | None:
    """Return a message unless the rules beat both trivial baselines by half their 95% interval."""
    f = {
        name: compute_f_measure(s.precision * s.recall, s.recall, s.precision, alpha)
        for name, s in table.items()
    }
    baseline, learned = max("select all", "random", key=f.__getitem__), [*table][-1]
    low, high = table[learned].f1_interval
    if f[learned] - f[baseline] > (high - low) / 2:
        return None
    scores = f"F {f[learned]:.3f} against {f[baseline]:.3f} on {table[learned].frames:,} held-out frames"
    return f'The rules do not clearly beat the baseline "{baseline}": {scores}.'


def _compare_with_baselines(
    frames: Frames, learned: dict[str, LearningResult], reference: Labels, held_out: np.ndarray, seed: int
) -> dict[str, Scores]:
    frames, reference = frames.filter_frames(held_out), reference.filter_frames(frames, held_out)
    *_, final = learned.values()
    selections = {
        "random": np.random.default_rng(seed).random(len(frames.facts)) < 0.5,
        "select all": np.ones(len(frames.facts), bool),
        "true/false rules": apply_rules(frames, final.path_baseline).selected,
        **{name: apply_rules(frames, rules.rule_set).selected for name, rules in learned.items()},
    }
    return {name: score_facts(frames, selected, reference) for name, selected in selections.items()}
