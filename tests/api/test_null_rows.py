"""Verdicts of null-relation rows, suggestions and new facts, on a corpus with planted errors."""

import json
import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

import prrl
from prrl.cli.main import app
from prrl.datasets.relations import generate_corpus

SETTINGS = {"judge": False, "train_model": False, "policy": {"episodes": 6}}


def plant_errors(row_count, seed):
    """Return records with the `stated` relation of each sentence, and the `error` that its label has."""
    generated = generate_corpus(row_count, seed=seed)
    records = generated.records.to_pandas()
    records["stated"] = records.relation.where(generated.correct, "NA")
    bags = pd.factorize(records.h.str["id"])[0]
    errors = np.select([bags % 40 == i for i in range(4)], ["unlisted", "unlisted", "label", "reversed"], "")
    records["error"] = np.where(records.relation == "NA", "", errors)
    records.loc[records.error == "unlisted", "relation"] = "NA"
    is_swapped, is_mislabelled = records.error == "reversed", records.error == "label"
    records.loc[is_swapped, ["h", "t"]] = records.loc[is_swapped, ["t", "h"]].to_numpy()
    records.loc[is_mislabelled, "relation"] = np.where(
        records.relation[is_mislabelled] == "spouse", "employer", "spouse"
    )
    return records


RECORDS = plant_errors(3000, seed=0)
IS_NULL, IS_STATED = RECORDS.relation == "NA", RECORDS.stated != "NA"
CORRECT = (RECORDS.relation == RECORDS.stated) & (RECORDS.error != "reversed")
TRUTH = dict(zip(RECORDS.id, CORRECT.tolist(), strict=True))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    prrl.clean(RECORDS, directory := tmp_path_factory.mktemp("null"), **SETTINGS)
    return directory


@pytest.fixture
def run(original, tmp_path):
    return shutil.copytree(original, tmp_path / "run")


def read_verdicts(run):
    return pd.read_parquet(run / "verdicts.parquet")


def test_only_null_rows_that_state_a_relation_are_dropped(original):
    verdicts = read_verdicts(original)
    assert verdicts.keep.equals(verdicts.score >= 0.5)
    assert verdicts.keep[IS_NULL & ~IS_STATED].all()
    assert verdicts.keep[IS_NULL & IS_STATED].mean() < 0.6
    dropped = verdicts[IS_NULL & ~verdicts.keep]
    assert (dropped.suggested_relation == dropped.stated).all() and not dropped.suggested_reversed.any()
    assert (dropped.reason == "seems to state " + dropped.stated).all()


def test_dropped_rows_get_the_stated_relation_and_direction(original):
    verdicts = read_verdicts(original)
    assert verdicts[verdicts.keep].filter(like="suggested_").isna().all(axis=None)
    suggested = verdicts.dropna(subset="suggested_relation")
    assert (suggested.suggested_relation == suggested.stated).mean() > 0.98
    named = suggested[suggested.suggested_relation != "NA"]
    assert (named.suggested_reversed == (named.error == "reversed")).all()
    for error in "label", "reversed":
        assert (named.error == error).sum() > 0.5 * (IS_STATED & (RECORDS.error == error)).sum() > 10
    assert verdicts.keep[CORRECT & ~IS_NULL].mean() > 0.97
    assert len(suggested) - len(named) > 100


def test_new_facts_are_the_best_suggestion_of_each_unlisted_fact(original):
    verdicts, facts = read_verdicts(original), pd.read_parquet(original / "new-facts.parquet")
    rows = verdicts[verdicts.suggested_relation.notna() & ~verdicts.suggested_relation.isin(["NA"])]
    rows = rows[rows.suggested_relation != rows.relation]
    scores = rows.groupby([rows.h.str["id"], rows.t.str["id"], rows.suggested_relation]).suggested_score
    actual = facts.set_index(["head", "tail", "relation"])
    assert actual.score.to_dict() == scores.max().to_dict()
    assert actual.sentence_count.to_dict() == scores.size().to_dict()
    best = verdicts.set_index("id").loc[facts.sentence_id]
    assert list(best.text) == list(facts.sentence) and list(best.suggested_score) == list(facts.score)
    assert facts.score.is_monotonic_decreasing and len(facts) > 20
    assert facts.head_name[0] in (original / "report.html").read_text().partition("<h2>New facts")[2]


def test_a_stored_selector_checks_new_rows_in_either_direction(original):
    records = plant_errors(3000, seed=1).query("error == 'unlisted' and stated in ['birthplace', 'employer']")
    swapped = records.assign(h=records.t, t=records.h, id="swapped " + records.id)
    forward, backward = (prrl.clean(rows, from_run=original) for rows in (records, swapped))
    assert len(forward.new_facts) > 3
    assert forward.new_facts.drop_columns("sentence_id") == backward.new_facts.drop_columns("sentence_id")
    assert set(backward.verdicts["suggested_reversed"].drop_null().to_pylist()) == {True}
    # Beside the fact, the null relation is the correct label of the opposite direction.
    both = prrl.clean(pd.concat([records.assign(relation=records.stated), swapped]), from_run=original)
    assert all(both.verdicts["keep"][len(records) :].to_pylist())


def test_null_rows_are_kept_if_the_wording_says_nothing():
    records = generate_corpus(1500).records.to_pandas()[~generate_corpus(1500).correct]
    records["relation"] = np.where(pd.factorize(records.h.str["id"])[0] % 10 == 0, "NA", records.relation)
    counts = prrl.clean(records, **SETTINGS).summary["counts"]
    assert counts["null_kept"] == counts["null_rows"] > 30


def test_a_null_threshold_of_zero_keeps_them_and_is_inherited(run, original):
    prrl.audit(run, threshold={"NA": 0})
    before, after = read_verdicts(original), read_verdicts(run)
    assert after.keep.equals(before.keep | IS_NULL) and after.suggested_relation[IS_NULL].isna().all()
    direct = prrl.clean(RECORDS, threshold={"NA": 0}, **SETTINGS)
    assert direct.verdicts == pq.read_table(run / "verdicts.parquet")
    assert direct.new_facts == pq.read_table(run / "new-facts.parquet")
    assert prrl.clean(RECORDS, from_run=run).verdicts.to_pandas().keep[IS_NULL].all()
    reset = prrl.clean(RECORDS, from_run=run, threshold={"NA": 0.5}).verdicts.to_pandas()
    assert reset.keep[IS_NULL].equals(before.keep[IS_NULL])


def test_answers_about_null_rows_move_the_others_and_can_be_withdrawn(run, original):
    before = read_verdicts(original)
    answered = before.id[IS_NULL & before.keep][:40]
    lines = (json.dumps({"id": row_id, "correct": index < 10}) for index, row_id in enumerate(answered))
    (run / "answers.jsonl").write_text("\n".join(lines))
    after = prrl.review(run, TRUTH.get, questions=0).verdicts.to_pandas()
    others = IS_NULL & ~before.id.isin(answered)
    assert after.keep[answered.index].sum() == 10 and after.keep[others].mean() < 0.5
    assert after.score[~IS_NULL].equals(before.score[~IS_NULL])
    (run / "answers.jsonl").unlink()
    assert prrl.review(run, TRUTH.get, questions=0).verdicts == pq.read_table(original / "verdicts.parquet")


def test_an_audit_counts_null_rows_apart(run):
    keep, result = read_verdicts(run).keep, prrl.audit(run, judged=TRUTH)
    assert (result.null_rows, result.null_kept) == (IS_NULL.sum(), keep[IS_NULL].sum())
    assert result.accuracy == pytest.approx((keep == CORRECT)[~IS_NULL].mean())
    assert result.relations["NA"]["accuracy"] == pytest.approx((keep == CORRECT)[IS_NULL].mean())
    printed = CliRunner().invoke(app, ["audit", str(run), "--null-rows", "-n", "3"], input="y\ny\ny\n").stdout
    assert printed.count("none of the corpus's relations") == 3
    assert {name: metrics["judged"] for name, metrics in prrl.audit(run).relations.items()} == {"NA": 3}
