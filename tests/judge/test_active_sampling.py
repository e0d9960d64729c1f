import re

import numpy as np
import pyarrow as pa
import pytest
from scipy.special import expit

from prrl.corpus.read import read_corpus
from prrl.datasets.relations import generate_corpus
from prrl.io.checkpoint import Checkpoint
from prrl.judge.active_sampling import run_judge
from prrl.judge.cache import CachedJudge
from prrl.judge.calibration import CODE_NAME, NO_CONTRAST
from prrl.judge.premises import build_premises
from prrl.label_model.config import LabelModelConfig
from prrl.label_model.model import LabelModel
from prrl.label_model.sentences import Sentences

GENERATED = generate_corpus(1500)
RECORDS = GENERATED.records.to_pylist()
PREMISES = build_premises(Sentences(read_corpus(GENERATED.records).rows), np.arange(len(RECORDS)))


class OracleJudge:
    """Knows the generator's truth, and accepts only the hypothesis "The RELATION of HEAD is TAIL."."""

    def __init__(self, bias=0.0, reversed_relations=()):
        self.bias, self.queries, self.entailed = bias, [], set()
        for record, premise, correct in zip(RECORDS, PREMISES, GENERATED.correct, strict=True):
            roles = "th" if record["relation"] in reversed_relations else "ht"
            head, tail = (record[role]["name"] for role in roles)
            if correct:
                self.entailed.add((premise.text, f"The {record['relation']} of {head} is {tail}."))

    def __call__(self, queries):
        self.queries += queries
        return np.array([4.0 if query in self.entailed else -4.0 for query in queries]) + self.bias


def judge_corpus(scorer, records=RECORDS, hypotheses=None, budget=1000, checkpoint=None):
    sentences = Sentences(read_corpus(pa.Table.from_pylist(records)).rows)
    model = LabelModel.from_corpus(sentences, np.zeros(len(sentences)), LabelModelConfig(), seed=0)
    judgments = run_judge(CachedJudge(scorer, budget, checkpoint or Checkpoint()), model, hypotheses or {})
    return judgments, {sentences.relations[label]: c for label, c in judgments.calibrations.items()}, model


@pytest.mark.parametrize("budget", [100, 333, 1000, 2500, 4000])
def test_the_budget_is_never_exceeded(budget):
    oracle = OracleJudge()
    judgments, _, model = judge_corpus(oracle, budget=budget)
    assert len(set(oracle.queries)) == len(oracle.queries) == judgments.query_count <= budget
    assert len(judgments.scores.rows) >= min(budget / 2, len(model.sentences.claims))


def test_the_best_hypothesis_wins_and_its_scores_carry_over_to_other_rows():
    judgments, calibrations, model = judge_corpus(OracleJudge(), budget=1200)
    assert calibrations["employer"].hypothesis == "The employer of {head} is {tail}."
    unjudged = np.setdiff1d(model.sentences.claims, judgments.scores.rows)
    before, after = (
        np.abs(expit(m.logits) - GENERATED.correct)[unjudged].mean()
        for m in (model, model.add_judge(judgments.scores))
    )
    assert after < 0.7 * before


def test_a_reversed_relation_is_detected():
    judgments, calibrations, _ = judge_corpus(OracleJudge(reversed_relations=["teacher"]), budget=1500)
    assert [name for name, calibration in calibrations.items() if calibration.reversed] == ["teacher"]
    assert ((judgments.scores.logits > 0) == GENERATED.correct[judgments.scores.rows]).all()


def test_the_threshold_follows_the_judges_bias():
    thresholds = [judge_corpus(OracleJudge(bias))[1]["spouse"].threshold for bias in (-3, 3)]
    assert thresholds[0] < 0 < thresholds[1]


def test_a_paraphrase_can_win_and_another_frequent_phrase_cannot():
    def score_queries(queries):
        def score(premise, hypothesis):
            if premise.startswith(("X ", "Y ", "The ")) and re.search(r"\b[XY]\b", premise):
                is_paraphrase = all(
                    re.search("X works for Y|Y is an employer of X", s) for s in (premise, hypothesis)
                )
                return 4 if is_paraphrase else -4
            return next((5 for cue in ("works for", "employs") if cue in premise and cue in hypothesis), -4)

        return np.array([score(*query) for query in queries], float)

    records = [r for r in RECORDS if r["relation"] == "NA" or re.search("works for|employs", r["text"])]
    calibration = judge_corpus(score_queries, records)[1]["employer"]
    assert calibration.hypothesis == "{head} works for {tail}."
    assert "employer" in calibration.alternatives[0]


def test_a_judge_that_cannot_read_the_corpus_gets_no_weight():
    generator = np.random.default_rng(0)
    judgments, calibrations, model = judge_corpus(lambda queries: generator.normal(1, 1, len(queries)))
    assert {calibration.problem for calibration in calibrations.values()} == {NO_CONTRAST}
    assert model.add_judge(judgments.scores) is model


def test_a_code_name_gets_its_hypotheses_from_a_template_a_label_or_its_phrases():
    records = [{**record, "relation": record["relation"].replace("spouse", "P26")} for record in RECORDS]

    def calibrate(records, hypotheses=None):
        return judge_corpus(OracleJudge(), records, hypotheses)[1]["P26"]

    template = "The spouse of {head} is {tail}."
    assert calibrate(records, {"P26": template}).templates == [template]
    assert template in calibrate(records, {"P26": "spouse; also a former one"}).templates
    assert "{head} married {tail}." in calibrate(records).templates
    one_row = [*RECORDS, next(record for record in records if record["relation"] == "P26")]
    assert calibrate(one_row).problem == CODE_NAME


def test_negated_rows_are_judged_even_if_their_other_words_are_typical():
    negated = [
        {**record, "id": f"n{record['id']}", "text": record["text"].replace(" works for", " never works for")}
        for record in RECORDS
        if " works for" in record["text"]
    ][:5]
    negated = [{**r, "h": {"name": r["h"]["name"]}, "t": {"name": r["t"]["name"]}} for r in negated]
    judgments, _, _ = judge_corpus(OracleJudge(), RECORDS + negated, budget=600)
    assert set(range(len(RECORDS), len(RECORDS) + 5)) <= set(judgments.scores.rows)


def test_a_resumed_run_repeats_no_query(tmp_path):
    first, second = OracleJudge(), OracleJudge()

    def score_until_interrupted(queries):
        if len(first.queries) > 500:
            raise KeyboardInterrupt
        return first(queries)

    with pytest.raises(KeyboardInterrupt):
        judge_corpus(score_until_interrupted, checkpoint=Checkpoint(tmp_path))
    resumed, _, _ = judge_corpus(second, checkpoint=Checkpoint(tmp_path, resume=True))
    expected, _, _ = judge_corpus(OracleJudge())
    assert len(first.queries) + len(second.queries) == expected.query_count
    np.testing.assert_equal(vars(resumed.scores), vars(expected.scores))
