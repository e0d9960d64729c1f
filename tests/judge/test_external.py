"""A function as the judge."""

import numpy as np
import pytest

import prrl
from prrl.datasets.relations import generate_corpus
from prrl.judge.agreement import compute_log_bayes_factor
from prrl.selector.config import CleanConfig

GENERATED = generate_corpus(1500)
IDS = GENERATED.records["id"].to_pylist()
TRUTH = dict(zip(IDS, GENERATED.correct, strict=True))
SETTINGS = {"train_model": False, "policy": {"episodes": 4}}


class SimulatedJudge:
    def __init__(self, accuracy=0.9, max_calls=None, error=prrl.StopReview):
        self.flips = dict(zip(IDS, np.random.default_rng(0).random(len(IDS)) > accuracy, strict=True))
        self.asked, self.max_calls, self.error = [], max_calls, error

    def __call__(self, question):
        if len(self.asked) == self.max_calls:
            raise self.error
        self.asked.append(question.id)
        return TRUTH[question.id] ^ self.flips[question.id]


def clean(function, output=None, budget=250, **arguments):
    config = {"judge": {"local": False, "budget": budget}}
    return prrl.clean(GENERATED.records, output, judge=function, config=config, **SETTINGS, **arguments)


def compute_error(result, rows=slice(None)):
    return np.abs(result.verdicts["score"].to_numpy() - GENERATED.correct)[rows].mean()


@pytest.fixture(scope="module")
def baseline():
    return prrl.clean(GENERATED.records, judge=False, **SETTINGS)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    judge, directory = SimulatedJudge(), tmp_path_factory.mktemp("run")
    return judge, directory, clean(judge, directory)


def test_noisy_answers_improve_the_rows_that_were_not_asked_about(run, baseline):
    judge, _, result = run
    assert len(set(judge.asked)) == len(judge.asked) == result.summary["judge"]["calls"] == 250
    unasked = ~np.isin(IDS, judge.asked)
    assert compute_error(result, unasked) < 0.8 * compute_error(baseline, unasked)
    assert {"your judge answered yes", "your judge answered no"} < set(result.verdicts["reason"].to_pylist())


@pytest.mark.parametrize("answer", [True, 0.1])
def test_a_constant_judge_gets_no_weight_unless_it_is_trusted(answer, baseline):
    result = clean(lambda _: answer, budget=500)
    assert result.verdicts == baseline.verdicts
    assert result.summary["judge"]["calls"] < 500
    assert any("no weight" in note for note in result.notes)
    assert clean(lambda _: answer, **{"judge.trusted": True}).verdicts != baseline.verdicts


def test_answers_agree_with_logits_only_if_they_depend_on_the_truth():
    generator, rows = np.random.default_rng(0), np.arange(300)
    logits = generator.normal(0, 3, len(rows))
    noisy = (generator.logistic(logits + 1) > 0) ^ (generator.random(len(rows)) < 0.1)
    assert compute_log_bayes_factor(logits, rows, noisy * 1.0) > 20
    assert compute_log_bayes_factor(logits, rows, generator.permutation(noisy) * 1.0) < -5.5


def test_review_and_from_need_no_judge_and_keep_its_answers(run):
    judge, directory, result = run
    reviewed = prrl.review(directory, lambda _: None, questions=10)
    assert (reviewed.verdicts, reviewed.summary["judge"]) == (result.verdicts, result.summary["judge"])
    assert prrl.clean(GENERATED.records, from_run=directory).summary["judge"] == {}
    assert len(judge.asked) == 250


def test_a_resumed_run_repeats_no_call(run, tmp_path):
    first, second = SimulatedJudge(max_calls=130, error=KeyboardInterrupt), SimulatedJudge()
    with pytest.raises(KeyboardInterrupt):
        clean(first, tmp_path)
    assert clean(second, tmp_path, resume=True).verdicts == run[2].verdicts
    assert first.asked + second.asked == run[0].asked


def test_abstentions_count_as_calls_and_the_function_can_stop_itself():
    assert clean(lambda _: None).summary["judge"]["calls"] == 250
    judge = SimulatedJudge(max_calls=40)
    result = clean(lambda question: judge(question) if question.id.endswith("7") else None, budget=10**6)
    assert result.summary["judge"]["answers"] == 40


@pytest.mark.parametrize("answer", ["no", 2, float("nan")])
def test_an_invalid_answer_is_refused(answer):
    with pytest.raises(prrl.InputError, match=r"row g\d+: the judge returned"):
        clean(lambda _: answer)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"judge": {"url": "http://localhost/v1"}}, "needs --judge NAME"),
        ({"judge": {"local": False}}, "--no-judge"),
        ({"judge": {"budget": 5}}, "at least 100"),
        ({"judge": bool, "method": "paper"}, "--method best"),
        ({"judge": {"function": "main", "local": False}}, "cannot name a function"),
    ],
)
def test_contradictory_settings_are_refused(settings, cause):
    with pytest.raises(prrl.InputError, match=cause):
        prrl.clean(GENERATED.records[:50], **settings)


def test_the_stored_settings_have_the_effective_budget_and_only_the_name_of_the_function():
    stored = CleanConfig.load(judge=SimulatedJudge()).resolve_settings()["judge"]
    assert (stored["function"], stored["budget"]) == ("SimulatedJudge", 500)
