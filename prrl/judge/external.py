"""Spends the calls of an external judge, a language model or a function, by active sampling."""

from collections import Counter
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager, closing, nullcontext, suppress
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import logit

from prrl.io.checkpoint import Checkpoint, State
from prrl.judge.agreement import add_answer_noise, compute_log_bayes_factor
from prrl.judge.calibration import Calibration, choose_hypothesis
from prrl.judge.config import JudgeConfig
from prrl.judge.hypotheses import parse_entry
from prrl.judge.questions import Question, StopReview, build_question
from prrl.label_model.model import sample_uncertain_rows
from prrl.label_model.sentences import Sentences
from prrl.label_model.sparse_logits import SparseLogits
from prrl.utils.errors import InputError, PrrlError
from prrl.utils.formatting import format_list
from prrl.utils.progress import track
from prrl.utils.random import derive_key

# Yields the probability that each question's label is right, or None for no answer. May raise StopReview.
type AnswerFunction = Callable[[Sequence[Question]], Generator[float | None]]

_ROUNDS, _MIN_ROUND_ANSWERS, _MAX_ROUND_ANSWERS = 5, 20, 100  # later rounds grow, so that refits stay few
_MAX_UNANSWERED_FRACTION = 0.1
_MIN_AGREEMENT = -5.5  # a Bayes factor of 1 to 245
_REJECTED_NOTE = (
    "The judge's answers are constant or unrelated to all other evidence, so they get no weight. "
    "Use a stronger model, or set `judge.trusted`."
)
_UNCONFIRMED_NOTE = "No other evidence confirms the judge's answers. Check the run with `prrl audit`."
_ARRAY_KEYS = "rows", "probabilities"
_USAGE_KEYS = "calls", "cached", "failed", "prompt_tokens", "completion_tokens"


@dataclass(frozen=True)
class JudgeRecord:
    """Which judges a run used, and what the external one answered.

    Attributes:
        summary: The models, the language, and the counts of calls and tokens.
        answers: The log-likelihood ratio of each answer of the external judge.
        notes: Caveats about those answers.
    """

    summary: dict[str, Any] = field(default_factory=dict)
    answers: SparseLogits = field(default_factory=SparseLogits)
    notes: list[str] = field(default_factory=list)

    def explain_verdicts(self, reasons: np.ndarray, keep: np.ndarray) -> None:
        """Overwrite the `reasons` of the rows whose verdict agrees with their answer."""
        agreed = self.answers.rows[(self.answers.logits > 0) == keep[self.answers.rows]]
        reasons[agreed] = np.where(keep[agreed], "your judge answered yes", "your judge answered no")

    def state_dict(self) -> State:
        return State({"summary": self.summary, "notes": self.notes}, vars(self.answers))

    @classmethod
    def from_state_dict(cls, state: State) -> JudgeRecord:
        return cls(state.values["summary"], SparseLogits(**state.arrays), state.values["notes"])


def run_external_judge(
    config: JudgeConfig,
    sentences: Sentences,
    hypotheses: Mapping[str, str],
    calibrations: Mapping[int, Calibration],
    predict: Callable[[SparseLogits], np.ndarray],
    checkpoint: Checkpoint,
    seed: int,
) -> JudgeRecord:
    """Ask about the least certain rows in rounds, and refit the label model after each.

    Args:
        config: The judge and its budget.
        sentences: The corpus.
        hypotheses: The user's hypotheses and descriptions by relation.
        calibrations: The entailment model's findings by label, if it ran.
        predict: Returns every row's logit, given the log-likelihood ratios of some answers.
        checkpoint: Holds the responses so far.
        seed: Of the sampling of rows.

    Returns:
        The answers and the usage.

    Raises:
        InputError: If the judge's function is missing or returns an invalid value.
        PrrlError: If the judge's server fails.
    """
    phrasings = {}
    for label, name in enumerate(sentences.relations[1:], 1):
        entry = parse_entry(hypotheses.get(name, ""))
        phrasings[name] = choose_hypothesis(name, entry, calibrations.get(label)), entry.description
    codes = [name for name, phrasing in phrasings.items() if config.url and not any(phrasing)]
    is_askable = ~np.isin(sentences.relations, codes)
    pool = sentences.claims[is_askable[sentences.labels[sentences.claims]]]

    log, generator = _ResponseLog(checkpoint), np.random.default_rng(derive_key(seed, "external judge"))
    budget, prior = config.effective_budget, predict(SparseLogits())

    def compute_agreement() -> float:
        return 0 if config.trusted else compute_log_bayes_factor(prior, *log.get_answers())

    with _open_judge(config, log.usage) as answer_questions, suppress(StopReview):

        def ask_rows(rows: np.ndarray) -> Generator[float | None]:
            records = sentences.rows.take(rows).to_pylist()
            return answer_questions([build_question(row, *phrasings[row["relation"]]) for row in records])

        pool = generator.permutation(pool)  # the first round is a random sample, which tests the judge
        while len(pool) and len(log.rows) < budget:
            if log.answer_count > _MAX_ROUND_ANSWERS and compute_agreement() <= _MIN_AGREEMENT:
                break
            if log.rows:
                logits = predict(log.compute_evidence(config.accuracy))
                pool = sample_uncertain_rows(logits, pool, len(pool), generator)
            # A round ends after a number of answers, so a judge that often abstains causes no more refits.
            size = np.clip(
                budget // _ROUNDS, _MIN_ROUND_ANSWERS, max(_MAX_ROUND_ANSWERS, log.answer_count // 4)
            )
            target = log.answer_count + size
            while count := min(target - log.answer_count, budget - len(log.rows), len(pool)):
                rows, pool = np.split(pool, [count])
                log.add_rows(rows, ask_rows)

    answers, notes, agreement = log.compute_evidence(config.accuracy), [], compute_agreement()
    if agreement <= _MIN_AGREEMENT:
        answers, notes = SparseLogits(), [_REJECTED_NOTE]
    elif agreement < 0 and log.answer_count >= _MAX_ROUND_ANSWERS:
        notes.append(_UNCONFIRMED_NOTE)
    if codes:
        notes.append(
            f"The language model was not asked about {format_list(codes)}; describe them in --hypotheses."
        )
    if (unanswered := len(log.rows) - log.answer_count) > _MAX_UNANSWERED_FRACTION * len(log.rows):
        notes.append(f"The judge gave no answer to {unanswered:,} of {len(log.rows):,} questions.")
    if log.usage["failed"] and unanswered:
        notes.append(
            "Some requests to the judge failed. A rerun repeats those, and takes the rest from the cache."
        )
    usage = {key: log.usage[key] for key in _USAGE_KEYS}
    return JudgeRecord({"questions": len(log.rows), "answers": log.answer_count, **usage}, answers, notes)


def _open_judge(config: JudgeConfig, usage: Counter[str]) -> AbstractContextManager[AnswerFunction]:
    if config.url:
        from prrl.judge.server import open_server_judge  # the client is slow to import

        return open_server_judge(config, usage)
    return nullcontext(partial(_call_function, config.function, usage))


class _ResponseLog:
    """The responses in the order of their questions. A resumed run replays those of its checkpoint."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, saved = checkpoint, checkpoint.latest
        self.usage = Counter[str](saved.values if saved else {})
        self._responses = (
            dict(zip(*(saved.arrays[key].tolist() for key in _ARRAY_KEYS), strict=True)) if saved else {}
        )
        self.rows: list[int] = []
        self.answer_count = 0

    def add_rows(self, rows: np.ndarray, ask_rows: Callable[[np.ndarray], Generator[float | None]]) -> None:
        missing = [row for row in rows.tolist() if row not in self._responses]
        try:
            if missing:
                with closing(ask_rows(np.array(missing))) as responses:
                    title = f"Asking the judge, from question {len(self.rows) + 1:,}"
                    for row, probability in track(zip(missing, responses, strict=True), title, len(missing)):
                        self._responses[row] = np.nan if probability is None else probability
        except PrrlError:  # a resumed run repeats the requests that failed during an outage
            answered = [row for row in self.rows if not np.isnan(self._responses[row])]
            since_last_answer = self.rows[self.rows.index(answered[-1]) + 1 :] if answered else self.rows
            for row in since_last_answer + missing:
                if np.isnan(self._responses.get(row, 0)):
                    del self._responses[row]
            raise
        finally:
            received = [row for row in rows.tolist() if row in self._responses]
            self.rows += received
            self.answer_count += sum(not np.isnan(self._responses[row]) for row in received)
            arrays = np.fromiter(self._responses, int), np.fromiter(self._responses.values(), float)
            self._checkpoint.save(State(dict(self.usage), dict(zip(_ARRAY_KEYS, arrays, strict=True))))

    def get_answers(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the answered rows, and their probabilities of yes."""
        probabilities = np.array([self._responses[row] for row in self.rows])
        return np.array(self.rows, int)[~np.isnan(probabilities)], probabilities[~np.isnan(probabilities)]

    def compute_evidence(self, accuracy: float) -> SparseLogits:
        rows, probabilities = self.get_answers()
        return SparseLogits(rows, logit(add_answer_noise(probabilities, accuracy)))


def _call_function(
    function: Any, usage: Counter[str], questions: Sequence[Question]
) -> Generator[float | None]:
    if not callable(function):
        raise InputError(
            "a config cannot name a function; pass it as `judge=`", record="setting judge.function"
        )
    for question in questions:
        answer = function(question)
        usage["calls"] += 1
        if answer is not None and not (isinstance(answer, Real | np.bool_) and 0 <= float(answer) <= 1):
            cause = f"the judge returned {answer!r:.60}; expected True, False, a probability or None"
            raise InputError(cause, record=f"row {question.id}")
        yield None if answer is None else float(answer)
