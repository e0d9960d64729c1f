"""Runs every method on one corpus: the baselines, the paper's, `best`, and the ablations of `best`."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.special import expit, logit

from prrl.io.checkpoint import Checkpoint
from prrl.judge.external import JudgeRecord
from prrl.label_model.sentences import Sentences
from prrl.label_model.signals import BAG_SIGNALS, TEXT_SIGNALS
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.language import Pattern
from prrl.selector.best import train_signal_selector
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job, Selection
from prrl.selector.pipeline import (
    add_alternatives,
    build_posterior,
    fit_label_model,
    prepare_selector,
    train_selector,
)
from prrl.selector.reinforce import EpisodeMetrics
from prrl.selector.verdicts import compute_scores

BEST, UNCONSTRAINED = "best", "best without constraints"
REINFORCE, PAPER = "plain REINFORCE", "the paper"


@dataclass(frozen=True)
class MethodResult:
    """A method's scores and, if it trains a policy, its reward and unconstrained verdicts by episode."""

    name: str
    scores: np.ndarray
    rewards: list[float] = field(default_factory=list)
    choices: list[np.ndarray] = field(default_factory=list)


def run_methods(
    job: Job, sentences: Sentences, patterns: list[Pattern], hypotheses: Mapping[str, str]
) -> Iterator[MethodResult]:
    """Yield each method's result. Without `patterns`, the methods that need some use those of `best`."""
    job, paper_job = _override_settings(job, method="best"), _override_settings(job, method="paper")
    matches, no_matches = sentences.match_patterns(patterns), sentences.match_patterns([])
    inputs = prepare_selector(job, sentences, matches, hypotheses)
    model, constraints = build_posterior(job, inputs, SparseLogits())
    best = _record_training(BEST, job, sentences, partial(train_selector, inputs=inputs))
    best_logits = np.where(sentences.labels > 0, logit(best.scores), np.inf)
    if not patterns:
        matches = sentences.match_patterns([mined.pattern for mined in sentences.mine_patterns(best_logits)])

    def build_baseline(name: str, logits: np.ndarray) -> MethodResult:
        return MethodResult(name, np.where(sentences.labels > 0, expit(logits), 1))

    def run_ablation(name: str, **changes: Any) -> MethodResult:
        return _record_training(
            name, job, sentences, partial(train_selector, inputs=replace(inputs, **changes))
        )

    yield build_baseline("keep all", np.ones(len(sentences)))
    shuffled, claims = best_logits.copy(), sentences.claims
    shuffled[claims] = np.random.default_rng(job.config.seed).permutation(shuffled[claims])
    yield build_baseline("random at equal size", shuffled)
    top = np.full(len(sentences), -1.0)
    top[np.lexsort((-model.get_signal("typical"), sentences.bag_of_row))[sentences.bags.offsets[:-1]]] = 1
    yield build_baseline("top 1 per bag", top)
    votes = matches.compute_logit_shifts(len(sentences), np.ones(len(matches.patterns)))
    yield build_baseline("patterns only", np.sign(votes - 0.5))

    paper_inputs = prepare_selector(paper_job, sentences, matches, {})
    for name, paper_matches in (REINFORCE, no_matches), (PAPER, matches):
        train = partial(train_selector, inputs=replace(paper_inputs, matches=paper_matches))
        yield _record_training(name, paper_job, sentences, train)

    yield best
    # The label model is the supervised distillation of the same evidence.
    assert inputs.alternatives
    posterior = expit(
        inputs.alternatives.refute_labels(model.logits + constraints.shifts, constraints.shifts)
    )
    yield MethodResult("best without RL", np.where(sentences.labels > 0, posterior, best.scores))
    unconstrained = replace(constraints, shifts=0 * constraints.shifts)

    def train_unconstrained(job: Job) -> Selection:
        return train_signal_selector(job, model, unconstrained).add_alternatives(inputs.alternatives)

    yield _record_training(UNCONSTRAINED, job, sentences, train_unconstrained)
    hard_sync = _override_settings(job, **{"policy.tau": 1})
    yield _record_training(
        "best without soft sync", hard_sync, sentences, partial(train_selector, inputs=inputs)
    )
    if inputs.judgments or len(inputs.judge_record.answers.rows):
        unjudged = add_alternatives(job, replace(inputs, judgments=None, judge_record=JudgeRecord()))
        yield _record_training(
            "best without the judge", job, sentences, partial(train_selector, inputs=unjudged)
        )
    if patterns:
        without_patterns = fit_label_model(job, sentences, no_matches)
        yield run_ablation("best without patterns", matches=no_matches, label_model=without_patterns)
    ablations: dict[str, tuple[str, ...]] = {"wording": TEXT_SIGNALS, "bag signals": BAG_SIGNALS}
    if inputs.judgments:
        ablations["sentence encodings"] = ("encodings",)
    for name, disabled in ablations.items():
        reduced = fit_label_model(job, sentences, inputs.matches, disabled)
        yield run_ablation(f"best without {name}", label_model=reduced)


def _override_settings(job: Job, **settings: Any) -> Job:
    return replace(job, config=CleanConfig.load(job.config, **settings))


def _record_training(
    name: str, job: Job, sentences: Sentences, train: Callable[[Job], Selection]
) -> MethodResult:
    choices = []

    def observe(episode: EpisodeMetrics, compute_logits: Callable[[], np.ndarray]) -> None:
        choices.append(compute_logits() >= 0)

    selection = train(replace(job, observe=observe, checkpoint=Checkpoint()))
    rewards = [episode.reward for episode in selection.history]
    return MethodResult(name, compute_scores(sentences, selection), rewards, choices)
