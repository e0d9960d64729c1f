"""The cleaning sequence that `clean`, `review`, `compare` and `tune` share: prepare, then train.

torch is slow to import, so only the stages that need it do.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from prrl.judge.active_sampling import Judgments, run_judge
from prrl.judge.cache import CachedJudge
from prrl.judge.external import JudgeRecord, run_external_judge
from prrl.judge.language import identify_language
from prrl.label_model.model import LabelModel
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.matching import PatternMatches
from prrl.selector.alternative_fitting import count_reserved_queries, fit_alternatives
from prrl.selector.alternatives import Alternatives
from prrl.selector.best import train_signal_selector
from prrl.selector.classifier_training import pretrain_classifier
from prrl.selector.constraints import Constraints, build_constraints, estimate_pattern_weights
from prrl.selector.job import Job, Selection

if TYPE_CHECKING:
    from prrl.extractor.model import Classifier


@dataclass(frozen=True)
class SelectorInputs:
    """The costly stages before the policy, which depend on neither the answers nor its settings.

    Attributes:
        label_model: Under `best`, the label model of the corpus alone.
        judgments: Under `best`, the entailment model's scores, unless it is disabled.
        classifier: Under the paper's methods, the pre-trained classifier.
        judge_record: Under `best`, which judges ran, and the external one's answers.
        alternatives: Under `best`, the likeliest other relation of each row.
    """

    sentences: Sentences
    matches: PatternMatches
    label_model: LabelModel | None = None
    judgments: Judgments | None = None
    classifier: Classifier | None = None
    judge_record: JudgeRecord = field(default_factory=JudgeRecord)
    alternatives: Alternatives | None = None


def prepare_selector(
    job: Job, sentences: Sentences, matches: PatternMatches, hypotheses: Mapping[str, str]
) -> SelectorInputs:
    """Run the stages that `job.config.method` needs before its policy is trained."""
    if job.config.method != "best":
        return SelectorInputs(sentences, matches, classifier=pretrain_classifier(job, sentences.rows))
    model, config = fit_label_model(job, sentences, matches), job.config.judge
    inputs = SelectorInputs(sentences, matches, model)
    if not config.enabled:
        return add_alternatives(job, inputs)
    summary: dict[str, Any] = {}
    judge = None
    if config.local:
        from prrl.judge.entailment import create_entailment_scorer, get_worker_device

        language = identify_language(sentences) if config.needs_language else None
        device = get_worker_device(job.runtime, job.config.device)
        name, budget = config.choose_entailment_model(language, device)
        scorer = create_entailment_scorer(job.runtime, name, job.config.device)
        reserved = count_reserved_queries(sentences, budget)
        judge = CachedJudge(scorer, budget - reserved, job.checkpoint.get_stage("judge queries"))
        inputs = replace(inputs, judgments=run_judge(judge, model, hypotheses))
        judge.budget = budget
        summary = {"language": language, "entailment_model": name, "entailment_budget": budget}
    record = JudgeRecord()
    if config.is_external:
        calibrations = inputs.judgments.calibrations if inputs.judgments else {}
        predict, checkpoint = create_predictor(job, inputs), job.checkpoint.get_stage("external judge")
        record = run_external_judge(
            config, sentences, hypotheses, calibrations, predict, checkpoint, job.config.seed
        )
    record = replace(record, summary=summary | record.summary)
    return add_alternatives(job, replace(inputs, judge_record=record), judge)


def add_alternatives(job: Job, inputs: SelectorInputs, judge: CachedJudge | None = None) -> SelectorInputs:
    """Fit the alternatives to the posterior, with what is left of the `judge`'s budget."""
    model, constraints = build_posterior(job, inputs, SparseLogits())
    logits, judgments = model.logits + constraints.shifts, inputs.judgments
    alternatives = fit_alternatives(inputs.sentences, logits, job.config.seed, judge, judgments)
    if judge and judgments:
        judgments = replace(judgments, query_count=judge.query_count)
    return replace(inputs, alternatives=alternatives, judgments=judgments)


def fit_label_model(
    job: Job, sentences: Sentences, matches: PatternMatches, disabled: tuple[str, ...] = ()
) -> LabelModel:
    weights = job.config.recipe.strength * estimate_pattern_weights(len(sentences), matches)
    pattern_logits = matches.compute_logit_shifts(len(sentences), weights)
    return LabelModel.from_corpus(
        sentences, pattern_logits, job.config.label_model, job.config.seed, disabled
    )


def train_selector(job: Job, inputs: SelectorInputs, answers: SparseLogits | None = None) -> Selection:
    """Train the policy of `job.config.method`. `answers` are constraints, and also refit the label model."""
    answers = answers or SparseLogits()
    if inputs.classifier is None:
        selection = train_signal_selector(job, *build_posterior(job, inputs, answers))
        alternatives = inputs.alternatives and inputs.alternatives.add_answers(inputs.sentences, answers)
        return selection.add_alternatives(alternatives)
    from prrl.selector.paper import train_paper_selector

    return train_paper_selector(job, inputs.sentences, inputs.classifier, inputs.matches, answers)


def build_posterior(
    job: Job, inputs: SelectorInputs, answers: SparseLogits
) -> tuple[LabelModel, Constraints]:
    """Return the reward and the constraints of `best`. The sum of their logits is the posterior's."""
    assert inputs.label_model
    row_count, scores = len(inputs.sentences), inputs.judgments.scores if inputs.judgments else SparseLogits()
    model = inputs.label_model.add_judge(scores)
    if inputs.judgments:
        model = model.add_encodings(inputs.judgments.encodings)
    judged = SparseLogits(scores.rows, model.logits[scores.rows] + model.judge_residuals.logits)
    trusted = _merge_answers(inputs, answers)
    weights = job.config.recipe.strength * estimate_pattern_weights(
        row_count, inputs.matches, judged, trusted
    )
    shifts = model.judge_residuals.concatenate(inputs.judge_record.answers)
    return model.add_answers(trusted), build_constraints(row_count, inputs.matches, weights, answers, shifts)


def create_predictor(job: Job, inputs: SelectorInputs) -> Callable[[SparseLogits], np.ndarray]:
    """Return a function from answers to the posterior logits of the other rows, for active sampling."""
    model, constraints = build_posterior(job, replace(inputs, judge_record=JudgeRecord()), SparseLogits())
    shifts = constraints.shifts + inputs.judge_record.answers.to_dense(len(inputs.sentences))
    return lambda answers: model.add_answers(_merge_answers(inputs, answers)).logits + shifts


def _merge_answers(inputs: SelectorInputs, answers: SparseLogits) -> SparseLogits:
    """The external judge's answers and the user's, which replace them, unless those are of one class."""
    external = inputs.judge_record.answers.filter_rows(answers.to_dense(len(inputs.sentences)) == 0)
    claims = answers.filter_rows(inputs.sentences.labels > 0)
    return external.concatenate(answers) if claims.has_both_classes else external
