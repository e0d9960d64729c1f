"""Spends the judge's budget: on calibration, on a sample of every relation, then on the uncertain rows."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace

import numpy as np

from prrl.corpus import ragged
from prrl.io.checkpoint import State
from prrl.judge.cache import CachedJudge
from prrl.judge.calibration import Calibration, calibrate_relations
from prrl.judge.language import list_non_factual_cues
from prrl.judge.premises import build_premises
from prrl.label_model.encodings import reduce_encodings
from prrl.label_model.model import LabelModel, sample_uncertain_rows
from prrl.label_model.noise import MAX_REDUNDANCY
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.patterns.language import Pattern, parse_phrase
from prrl.utils.random import derive_key

_SAMPLE_FRACTION = 0.4  # of the budget that calibration leaves
_CUE_FRACTION = 0.15  # of each later round
_UNCERTAINTY_ROUNDS = 2
_USUAL_TOP_LOGIT, _PRIOR_ROWS = 3.0, 3
# An n-gram model scores "never worked for" as it does "worked for". So the judge checks the rows with such
# cues first, and its rejection of one outweighs the other signals.
_CUE_GAIN = 4


@dataclass(frozen=True)
class Judgments:
    """What the judge said about a corpus.

    Attributes:
        calibrations: How it was asked, by label.
        scores: Its logits on the rows that it scored, less their relations' thresholds.
        query_count: The queries used, calibration included.
        encodings: Its reduced encodings of the same rows. Older selectors have none.
    """

    calibrations: dict[int, Calibration]
    scores: SparseLogits
    query_count: int
    encodings: np.ndarray

    def state_dict(self) -> State:
        calibrations = [[label, asdict(calibration)] for label, calibration in self.calibrations.items()]
        values = {"calibrations": calibrations, "questions": self.query_count}
        arrays = {"rows": self.scores.rows, "log_odds": self.scores.logits, "encodings": self.encodings}
        return State(values, arrays)

    @classmethod
    def from_state_dict(cls, state: State) -> Judgments:
        calibrations = {label: Calibration(**fields) for label, fields in state.values["calibrations"]}
        scores = SparseLogits(state.arrays["rows"], state.arrays["log_odds"])
        encodings = state.arrays.get("encodings", np.empty((len(scores.rows), 0)))
        return cls(calibrations, scores, state.values["questions"], encodings)


def run_judge(judge: CachedJudge, model: LabelModel, hypotheses: Mapping[str, str]) -> Judgments:
    """Calibrate the judge, and score all rows or, if the budget is too small, the most informative ones.

    Args:
        judge: Scores the queries, and counts them against its budget.
        model: The label model before the judge.
        hypotheses: The user's templates by relation.
    """
    sentences = model.sentences
    calibrations = calibrate_relations(judge, model, hypotheses)
    trusted = [label for label, calibration in calibrations.items() if not calibration.problem]
    pool, budget = np.flatnonzero(np.isin(sentences.labels, trusted)), judge.remaining_budget
    generator = np.random.default_rng(derive_key(model.seed, "judge"))
    # A relation's sample grows slowly with its size, since a rare one has few other signals.
    sampling_weights = sentences.sum_by_relation()[sentences.labels[pool]] ** -0.75
    order = np.argsort(generator.exponential(1 / sampling_weights))
    rows = pool if len(pool) <= budget else pool[order[: int(_SAMPLE_FRACTION * budget)]]
    if not len(rows):
        return Judgments(calibrations, SparseLogits(), judge.query_count, np.empty((0, 0)))
    logits, encodings = _score_rows(judge, sentences, calibrations, rows, max(budget // len(pool), 1))
    thresholds = _estimate_thresholds(model, rows, logits)
    scores = SparseLogits(rows, logits - thresholds[sentences.labels[rows]])

    non_factual = _find_non_factual_rows(sentences)
    for remaining_rounds in range(_UNCERTAINTY_ROUNDS, 0, -1):
        pool, count = np.setdiff1d(pool, scores.rows), judge.remaining_budget // remaining_rounds
        if not len(pool) or count <= 0:
            break
        current = model.add_judge(scores).logits
        suspects = generator.permutation(np.intersect1d(non_factual, pool[current[pool] > 0]))
        rows = suspects[: int(_CUE_FRACTION * count)]
        rows = np.r_[
            rows, sample_uncertain_rows(current, np.setdiff1d(pool, rows), count - len(rows), generator)
        ]
        logits, new_encodings = _score_rows(judge, sentences, calibrations, rows, 1)
        logits, encodings = logits - thresholds[sentences.labels[rows]], np.r_[encodings, new_encodings]
        scores = scores.concatenate(SparseLogits(rows, logits))
    is_refuted = np.isin(scores.rows, non_factual) & (scores.logits < 0)
    scores = SparseLogits(scores.rows, np.where(is_refuted, _CUE_GAIN, 1) * scores.logits)
    calibrations = {
        label: replace(c, threshold=float(thresholds[label])) for label, c in calibrations.items()
    }
    encodings = reduce_encodings(encodings, sentences.labels[scores.rows])
    return Judgments(calibrations, scores, judge.query_count, encodings)


def _score_rows(
    judge: CachedJudge,
    sentences: Sentences,
    calibrations: Mapping[int, Calibration],
    rows: np.ndarray,
    hypothesis_count: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's mean logit and encoding under up to `hypothesis_count` of its relation's hypotheses."""
    templates = [
        calibrations[label].templates[:hypothesis_count] for label in sentences.labels[rows].tolist()
    ]
    pairs = zip(build_premises(sentences, rows), templates, strict=True)
    logits, encodings = judge.encode_queries(
        [premise.build_query(t) for premise, row_templates in pairs for t in row_templates]
    )
    counts = np.fromiter(map(len, templates), int)
    starts = ragged.compute_offsets(counts)[:-1]
    totals = np.add.reduceat(np.c_[logits.astype(np.float32), encodings], starts) / np.float32(
        counts[:, None]
    )
    return totals[:, 0].astype(float), totals[:, 1:]


def _estimate_thresholds(model: LabelModel, rows: np.ndarray, logits: np.ndarray) -> np.ndarray:
    """Each relation's threshold, from the top decile of its logits on a random sample of `rows`.

    Low top logits usually mean an awkward hypothesis, so the threshold follows them. In a redundant corpus
    they more often mean that nearly all labels of the relation are wrong, so there it moves less.
    """
    labels, thresholds = model.sentences.labels[rows], np.zeros(len(model.offsets))
    for label, count in zip(*np.unique(labels, return_counts=True), strict=True):
        deviation = np.quantile(logits[labels == label], 0.9) - _USUAL_TOP_LOGIT
        thresholds[label] = deviation * count / (count + _PRIOR_ROWS)
    return model.config.level_weight * (1 - model.redundancy / MAX_REDUNDANCY) * thresholds


def _find_non_factual_rows(sentences: Sentences) -> np.ndarray:
    """The rows with a negation or a modal shortly before or between their entities."""
    cues = list_non_factual_cues(sentences)
    phrases = [f"{cue} * * {entity}" for cue in cues for entity in ("{head}", "{tail}")]
    elements = [parse_phrase(phrase) for phrase in phrases]
    patterns = [Pattern(relation, element) for relation in sentences.relations[1:] for element in elements]
    return np.unique(np.concatenate([np.empty(0, int), *sentences.match_patterns(patterns).rows]))
