"""Fits the label model's linear constants to the judged corpora, and scores them leave-one-corpus-out.

The logit before the policy is linear in these constants, so the fit is a logistic regression in which every
corpus has the same weight.
"""

import argparse
from dataclasses import replace

import numpy as np
from bench_verdicts import JudgedCorpus, cache_judge, parse_arguments
from scipy.optimize import minimize
from scipy.special import expit

from prrl.corpus.judgments import UNJUDGED
from prrl.evaluation.verdicts import compute_calibration_error, compute_verdict_metrics
from prrl.label_model.config import LabelModelConfig
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.selector.config import CleanConfig
from prrl.selector.job import Job
from prrl.selector.pipeline import build_posterior, fit_label_model, prepare_selector

CONSTANTS = (
    "keep_prior",
    "text_weight",
    "redundancy_penalty",
    "judge_weight",
    "distilled_weight",
)
L2_PENALTY = 0.002

type Dataset = tuple[np.ndarray, np.ndarray]  # the features as [row, constant], and the judgments


def build_datasets(data: JudgedCorpus) -> tuple[Dataset, Dataset]:
    """With the judge and without. A feature is the logit with its constant at 1 and the others at 0."""
    sentences = Sentences(data.corpus.rows.filter(data.corpus.usable))
    matches, judgments = sentences.match_patterns([]), data.judgments[data.corpus.usable]
    inputs = prepare_selector(Job(CleanConfig()), sentences, matches, {})
    with_judge, without_judge = [], []
    for name in CONSTANTS:
        job = Job(CleanConfig(label_model=LabelModelConfig(**dict.fromkeys(CONSTANTS, 0.0) | {name: 1.0})))
        corpus_model = fit_label_model(job, sentences, matches)
        model, constraints = build_posterior(job, replace(inputs, label_model=corpus_model), SparseLogits())
        with_judge.append(model.logits + constraints.shifts)
        without_judge.append(corpus_model.logits)
    judged = judgments != UNJUDGED
    return (np.stack(with_judge, 1)[judged], judgments[judged]), (
        np.stack(without_judge, 1)[judged],
        judgments[judged],
    )


def fit_constants(datasets: list[Dataset]) -> np.ndarray:
    def compute_loss(constants: np.ndarray) -> float:
        losses = [
            np.logaddexp(0, (1 - 2 * labels) * (features @ constants)).mean() for features, labels in datasets
        ]
        return np.mean(losses) + L2_PENALTY * constants @ constants / 2

    return minimize(compute_loss, np.zeros(len(CONSTANTS))).x


def format_metrics(dataset: Dataset, constants: np.ndarray) -> str:
    scores, labels = expit(dataset[0] @ constants), dataset[1]
    metrics = compute_verdict_metrics(scores >= 0.5, scores, labels)
    figures = metrics["auroc"], metrics["accuracy"], compute_calibration_error(scores, labels)
    return " / ".join(f"{figure:.3f}" for figure in figures)


def main() -> None:
    arguments, corpora = parse_arguments(argparse.ArgumentParser(description=__doc__))
    with cache_judge(arguments.cache):
        datasets = {data.name: build_datasets(data) for data in corpora}
    constants = fit_constants([dataset for pair in datasets.values() for dataset in pair])
    print(dict(zip(CONSTANTS, constants.round(2).tolist(), strict=True)))
    print("AUROC / accuracy / ECE with the judge: all corpora, held out; and the same without the judge")
    for name, pair in datasets.items():
        held_out = fit_constants([d for other, others in datasets.items() if other != name for d in others])
        print(name, *(format_metrics(d, c) for d in pair for c in (constants, held_out)), sep=" | ")


if __name__ == "__main__":
    main()
