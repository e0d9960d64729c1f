"""Chooses each relation's hypotheses and direction, without labels.

Candidates are scored on the relation's most typical sentences, and on controls: the same mentions put into
the sentences of other relations. The candidates with the largest contrast between the two win.
"""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, cycle

import numpy as np

from prrl.judge.cache import CachedJudge
from prrl.judge.candidates import build_name_hypotheses, mine_phrase_hypotheses, split_relation_name
from prrl.judge.hypotheses import Entry, parse_entry, reverse_template
from prrl.judge.language import ENGLISH, identify_language, is_in_language, sample_premises
from prrl.judge.premises import Premise
from prrl.label_model.model import LabelModel
from prrl.label_model.sentences import Sentences

CODE_NAME = "the name is only a code, and no phrase recurs; describe it in --hypotheses"
NO_CONTRAST = (
    "it cannot tell these sentences from others; describe the relations in --hypotheses, "
    "or pass another --judge"
)

_MAX_HYPOTHESES = 2
_BUDGET_FRACTION, _QUERIES_PER_ROW, _MIN_QUERIES = 0.35, 2, 300
_MIN_PROBE_ROWS, _MAX_PROBE_ROWS, _MINING_ROWS = 4, 32, 400
_MINED_PHRASES = 5
_MAX_LABEL_WORDS = 7
_MARGIN = 0.5  # the smallest difference of logits that counts
_STRONG_MATCH = 3.0
_NEUTRAL_CONTEXT = "{head} and {tail} were mentioned."


@dataclass(frozen=True)
class Calibration:
    """How the judge is asked about one relation.

    Attributes:
        hypothesis: The best template, or None if the name gives none.
        reversed: Whether the corpus states the relation from the tail to the head.
        threshold: The logit above which a score supports the label.
        problem: Why the judge gets no weight, if so.
        alternatives: The next best templates, which share the vote if the budget allows.
    """

    hypothesis: str | None
    reversed: bool = False
    threshold: float = 0.0
    problem: str | None = None
    alternatives: Sequence[str] = ()

    @property
    def templates(self) -> list[str]:
        return [self.hypothesis, *self.alternatives] if self.hypothesis else []


@dataclass(frozen=True)
class _Probe:
    """The best hypotheses, and the mean contrast of all candidates."""

    hypotheses: list[str]
    is_reversed: bool = False
    contrast: float = 0.0
    row_count: int = 0


def calibrate_relations(
    judge: CachedJudge, model: LabelModel, provided: Mapping[str, str]
) -> dict[int, Calibration]:
    """Return a calibration for each label but the null one.

    Args:
        judge: Scores the queries, of which this takes at most a fixed fraction of the budget.
        model: Its highest logits mark a relation's typical rows.
        provided: The user's lines by relation. Templates are used as written.
    """
    probes = dict(_probe_relations(judge, model, provided))
    row_counts = [probe.row_count for probe in probes.values()]
    contrasts = [probe.contrast for probe in probes.values()]
    has_contrast = not any(row_counts) or np.average(contrasts, weights=row_counts) > _MARGIN / 2
    calibrations = {label: Calibration(None, problem=CODE_NAME) for label in range(1, len(model.offsets))}
    for label, probe in probes.items():
        best, *alternatives = probe.hypotheses
        problem = None if has_contrast else NO_CONTRAST
        calibrations[label] = Calibration(best, probe.is_reversed, 0.0, problem, alternatives)
    return calibrations


def choose_hypothesis(name: str, entry: Entry, calibration: Calibration | None) -> str | None:
    """Return the template for a language model. It avoids mined phrases, which are narrower than the name."""
    if not (candidates := _list_candidates(name, entry)):
        return calibration.hypothesis if calibration else None
    return reverse_template(candidates[0]) if calibration and calibration.reversed else candidates[0]


def _list_candidates(name: str, entry: Entry, language: str = ENGLISH) -> list[str]:
    """The user's template, or those of the name. A short description stands in for a name that is a code."""
    if entry.template:
        return [entry.template]
    label = re.split(r"[.,;:(]", entry.description or "")[0]
    if not split_relation_name(name) and len(label.split()) <= _MAX_LABEL_WORDS:
        name = label
    words = " ".join(split_relation_name(name))
    return build_name_hypotheses(name, not is_in_language(words, language))


def _probe_relations(
    judge: CachedJudge, model: LabelModel, provided: Mapping[str, str]
) -> Iterator[tuple[int, _Probe]]:
    """Largest first. A relation that the budget does not reach gets its first candidate."""
    sentences, logits = model.sentences, model.logits
    weights, language = np.sqrt(sentences.sum_by_relation()), identify_language(sentences)
    labels = [label for label in np.argsort(-weights, kind="stable").tolist() if label]
    budget = min(_BUDGET_FRACTION * judge.budget, max(_QUERIES_PER_ROW * len(sentences.claims), _MIN_QUERIES))
    for index, label in enumerate(labels):
        name, rows = sentences.relations[label], _rank_rows(sentences, logits, label)
        entry = parse_entry(provided.get(name, ""))
        candidates = _list_candidates(name, entry, language)
        # In other languages, function words pass for paraphrases, so phrases are used only for a code.
        phrases = []
        if not candidates or (language == ENGLISH and not entry.template):
            templates = (premise.template for premise in sample_premises(sentences, rows, _MINING_ROWS))
            phrases = mine_phrase_hypotheses(templates, _MINED_PHRASES, language == ENGLISH)
        is_directed = bool(entry.template or not candidates or sentences.is_symmetric[label])
        if not candidates:
            candidates, phrases = phrases, []
        if not candidates:
            continue
        # A row is scored in both directions and as a control; a phrase is tested in four queries.
        row_cost = (2 if is_directed else 3) * len(candidates) + 2 * min(len(phrases), _MAX_HYPOTHESES)
        allowance = budget - judge.query_count - 4 * len(phrases)
        if allowance < _MIN_PROBE_ROWS * row_cost or len(rows) < _MIN_PROBE_ROWS:
            yield label, _Probe(candidates[:1])
            continue
        size = int(allowance * weights[label] / weights[labels[index:]].sum() / row_cost)
        size = min(max(size, _MIN_PROBE_ROWS), _MAX_PROBE_ROWS)
        typical = sample_premises(sentences, rows[: max(size, len(rows) // 2)], size)
        contexts = sample_premises(sentences, np.flatnonzero(sentences.labels != label), len(typical))
        yield label, _probe_relation(judge, typical, contexts, candidates, phrases, is_directed)


def _rank_rows(sentences: Sentences, logits: np.ndarray, label: int) -> np.ndarray:
    """The best row of each of the relation's entity pairs, by descending logit."""
    rows = np.flatnonzero(sentences.labels == label)
    rows = rows[np.argsort(-logits[rows], kind="stable")]
    return rows[np.sort(np.unique(sentences.pair_keys[rows], return_index=True)[1])]


def _probe_relation(
    judge: CachedJudge,
    typical: list[Premise],
    contexts: list[Premise],
    candidates: list[str],
    phrases: list[str],
    is_directed: bool,
) -> _Probe:
    templates = cycle([context.template for context in contexts] or [_NEUTRAL_CONTEXT])
    controls = [premise.replace_context(next(templates)) for premise in typical]
    similarity, name_count = _score_paraphrases(judge, phrases, candidates[0]), len(candidates)
    if is_reversed := not is_directed and _detect_reversal(judge, typical, candidates, similarity):
        candidates = list(map(reverse_template, candidates))
    # The judge often confuses the order of two placeholders, so a strong match in either one counts.
    aligned = similarity[:, int(is_reversed)]
    is_strong = (similarity.max(1, initial=0) > _STRONG_MATCH) & (aligned > -_STRONG_MATCH / 2)
    paraphrases = list(compress(phrases, (aligned > _MARGIN) | is_strong))
    candidates = list(dict.fromkeys(candidates + paraphrases[:_MAX_HYPOTHESES]))

    contrasts = (judge.score_grid(typical, candidates) - judge.score_grid(controls, candidates)).mean(0)
    ranking = np.argsort(-contrasts, kind="stable")
    # At most one phrase wins, so that the name always has a vote.
    best = ranking[(ranking < name_count) | (np.cumsum(ranking >= name_count) == 1)][:_MAX_HYPOTHESES]
    hypotheses = [candidates[index] for index in best]
    return _Probe(hypotheses, is_reversed, float(contrasts.mean()), len(typical))


def _score_paraphrases(judge: CachedJudge, phrases: list[str], hypothesis: str) -> np.ndarray:
    """[phrase, direction]: the weaker of the two entailments between a phrase and the hypothesis.

    The most frequent phrase may be the noise itself, such as "mayor of" under places of residence.
    """
    anonymous = Premise("", "", "X", "Y")
    queries = [
        anonymous.replace_context(premise).build_query(conclusion)
        for phrase in phrases
        for template in (hypothesis, reverse_template(hypothesis))
        for premise, conclusion in ((phrase, template), (template, phrase))
    ]
    # A phrase may be a little more general than the name, as "located in" is for a headquarters.
    return (judge.score_queries(queries).reshape(len(phrases), 2, 2) + np.array([3, 1]) * _MARGIN).min(2)


def _detect_reversal(
    judge: CachedJudge, typical: list[Premise], candidates: list[str], similarity: np.ndarray
) -> bool:
    """A paired test on the typical rows, helped by the direction of the frequent paraphrases."""
    backward = judge.score_grid(typical, list(map(reverse_template, candidates)))
    # A row that states neither direction says nothing about which one the corpus uses.
    forward = judge.score_grid(typical, candidates)
    gains = backward.mean(1).clip(-_STRONG_MATCH) - forward.mean(1).clip(-_STRONG_MATCH)
    paraphrases = similarity[similarity.max(1, initial=0) > _MARGIN]
    vote = (paraphrases[:, 1] - paraphrases[:, 0]).mean() / 2 if len(paraphrases) else 0
    significant_gain = max(_MARGIN, 2 * gains.std(ddof=1) / np.sqrt(len(gains)))
    return bool(gains.mean() > max(significant_gain - vote, _MARGIN / 2))
