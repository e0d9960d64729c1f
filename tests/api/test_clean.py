import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import prrl
from prrl.corpus.read import read_corpus
from prrl.datasets.relations import PATTERNS, generate_corpus

GENERATED = generate_corpus(1200)
TINY = {"hidden_size": 16, "epochs": 1}
FAST = {"judge": False, "train_model": False}
EDGE_CASE_RECORDS = [
    {
        "id": "lost",
        "text": "Nobody is here .",
        "relation": "spouse",
        "h": {"name": "Ann"},
        "t": {"name": "Bex"},
    },
    {
        "id": "x",
        "text": "Ann <script> Bex",
        "relation": "<script>",
        "h": {"name": "Ann"},
        "t": {"name": "Bex"},
        "score": 7,
    },
]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("clean")
    data = write_lines(directory / "data.jsonl", GENERATED.records.to_pylist() + EDGE_CASE_RECORDS)
    prrl.clean(
        data,
        directory / "run",
        judge=False,
        classifier=TINY,
        patterns=PATTERNS.splitlines(),
        keep_format=True,
    )
    return directory / "run"


def read_verdicts(run):
    return pq.read_table(run / "verdicts.parquet").to_pandas()


def test_every_row_gets_a_verdict_in_input_order(run):
    verdicts = read_verdicts(run)
    assert list(verdicts.columns) == [
        "id",
        "keep",
        "score",
        "reason",
        "suggested_relation",
        "suggested_reversed",
        "suggested_score",
        "relation",
        "text",
        "h",
        "t",
        "record_score",
    ]
    assert list(verdicts.id) == [*GENERATED.records["id"].to_pylist(), "lost", "x"]
    assert (verdicts.keep[:1200] == GENERATED.correct).mean() > 0.95
    assert (verdicts.keep == (verdicts.score >= 0.5)).all()
    assert not verdicts.keep[1200] and "not in the" in verdicts.reason[1200]
    assert verdicts.keep[verdicts.relation == "NA"].all()


def test_the_outputs_hold_the_kept_rows_and_open_again(run):
    verdicts = read_verdicts(run)
    for file in run / "cleaned.jsonl", run / "kept" / "data.jsonl":
        assert read_corpus(file).rows["id"].to_pylist() == list(verdicts.id[verdicts.keep])
    again = prrl.clean(GENERATED.records, patterns=run / "mined-patterns.txt", **FAST)
    assert min(pattern["rows"] for pattern in again.summary["patterns"]) > 0


def test_the_runs_model_learns_the_relations():
    settings = {
        "judge": False,
        "patterns": PATTERNS.splitlines(),
        "classifier": {"hidden_size": 32, "epochs": 12, "learning_rate": 0.01},
    }
    model = prrl.clean(GENERATED.records, **settings).model
    assert prrl.evaluate(model, generate_corpus(300, seed=1, noise=0).records).auc > 0.9


def test_users_text_stays_text_in_the_report(run):
    report = (run / "report.html").read_text()
    assert "&lt;script&gt;" in report and report.count("<script") == 1


def test_a_saved_selector_reproduces_its_verdicts_and_cleans_new_rows(run):
    assert prrl.clean(run.parent / "data.jsonl", from_run=run).verdicts.equals(
        pq.read_table(run / "verdicts.parquet")
    )
    fresh = generate_corpus(200, seed=5)
    unknown_relation = pa.Table.from_pylist([{**EDGE_CASE_RECORDS[1], "relation": "owner"}])
    result = prrl.clean([fresh.records, unknown_relation], from_run=run)
    keep = result.verdicts["keep"].to_numpy()
    assert (keep[:-1] == fresh.correct).mean() > 0.95
    assert keep[-1] and "not trained on owner" in result.notes[-1]


def test_the_papers_saved_selector_gives_the_same_verdicts(tmp_path):
    trained = prrl.clean(
        GENERATED.records,
        tmp_path,
        method="paper",
        patterns=PATTERNS.splitlines(),
        judge=False,
        classifier=TINY,
        train_model=False,
    )
    assert prrl.clean(GENERATED.records, from_run=tmp_path).verdicts.equals(trained.verdicts)


def test_the_same_records_get_the_same_verdicts_in_every_format(tmp_path):
    records = GENERATED.records.to_pylist()[:400]
    table = pd.DataFrame(
        {"sentence": r["text"], "head": r["h"]["name"], "tail": r["t"]["name"], "relation": r["relation"]}
        for r in records
    )
    table.to_csv(tmp_path / "a.csv", sep=";", index=False)
    table.to_parquet(tmp_path / "a.parquet")

    def format_lin_line(record):
        head, tail = (record[role]["name"].replace(" ", "_") for role in "ht")
        text = record["text"].replace(record["h"]["name"], head).replace(record["t"]["name"], tail)
        return "\t".join(
            [record["h"]["id"], record["t"]["id"], head, tail, record["relation"], text, "###END###\n"]
        )

    (tmp_path / "a.txt").write_text("".join(map(format_lin_line, records)))
    sources = (
        write_lines(tmp_path / "a.jsonl", records),
        table,
        *(tmp_path / f"a.{e}" for e in ("csv", "parquet", "txt")),
    )
    first, *others = (prrl.clean(source, **FAST).verdicts.select(["keep", "score"]) for source in sources)
    assert all(other.equals(first) for other in others)


@pytest.mark.parametrize("method", ["best", "paper"])
@pytest.mark.parametrize("rows", [1, 3000])
def test_one_relation_in_one_bag(method, rows):
    table = pa.table(
        {
            "text": [f"Ann wed Bex in {year} ." for year in range(rows)],
            "head": ["Ann"] * rows,
            "tail": ["Bex"] * rows,
            "relation": ["spouse"] * rows,
        }
    )
    verdicts = prrl.clean(table, method=method, judge=False, classifier=TINY, policy={"episodes": 5}).verdicts
    assert np.isfinite(verdicts["score"]).all() and verdicts["keep"].to_numpy().all()


def test_an_interrupted_run_resumes_to_the_same_verdicts(tmp_path, tmp_path_factory, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    settings = {"judge": False, "classifier": TINY}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("prrl.extractor.fitting.fit_classifier", interrupt)
        prrl.clean(GENERATED.records, tmp_path, **settings)
    assert [path.name for path in tmp_path.iterdir()] == ["checkpoint.safetensors"]
    with pytest.raises(prrl.InputError, match="the data changed"):
        prrl.clean(GENERATED.records[1:], tmp_path, resume=True, **settings)
    prrl.clean(GENERATED.records, other := tmp_path_factory.mktemp("other"), **FAST)
    with pytest.raises(prrl.InputError, match="cannot resume, as --from changed"):
        prrl.clean(GENERATED.records, tmp_path, resume=True, from_run=other)
    resumed = prrl.clean(GENERATED.records, tmp_path, resume=True, **settings)
    assert resumed.verdicts.equals(prrl.clean(GENERATED.records, **FAST).verdicts)


@pytest.mark.parametrize("method", ["best", "paper"])
def test_verdicts_agree_in_process_and_on_ray(local_ray, method):
    settings = {"method": method, "classifier": TINY, "policy": {"episodes": 5}, **FAST}
    local, remote = (
        prrl.clean(GENERATED.records, workers=workers, **settings).verdicts for workers in (None, 2)
    )
    assert (local["keep"].to_numpy() == remote["keep"].to_numpy()).mean() >= 0.95
    assert np.abs(local["score"].to_numpy() - remote["score"].to_numpy()).mean() < 0.01


def test_a_sharded_corpus_gives_the_same_run(local_ray, tmp_path, monkeypatch):
    records = GENERATED.records.to_pylist()
    records[700]["h"] = {"name": "nobody"}
    answers = {records[row]["id"]: bool(GENERATED.correct[row]) for row in (3, 650, 690)}

    def run_clean(name, **options):
        inputs = {"patterns": PATTERNS.splitlines(), "answers": answers, "classifier": TINY, "judge": False}
        result = prrl.clean(pa.Table.from_pylist(records), tmp_path / name, **inputs, **options)
        texts = [(tmp_path / name / file).read_text() for file in ("cleaned.jsonl", "mined-patterns.txt")]
        return result.verdicts.to_pylist(), result.summary, texts, result.model.classifier.spec.assets

    expected = run_clean("unsharded")
    monkeypatch.setattr("prrl.io.records.BATCH_ROWS", 150)
    assert run_clean("sharded", workers=2) == expected


def test_a_result_keeps_its_verdicts_when_their_file_is_rewritten(tmp_path):
    first = prrl.clean(GENERATED.records[:200], tmp_path, **FAST)
    (tmp_path / "verdicts.parquet").write_bytes(b"")
    assert len(first.verdicts) == 200


def test_review_saves_each_answer_at_once_and_improves_the_other_verdicts(tmp_path):
    small = generate_corpus(250)
    before = prrl.clean(small.records, tmp_path, **FAST).verdicts["keep"].to_numpy()
    asked = []

    def answer(question):
        log = tmp_path / "answers.jsonl"
        assert len(log.read_text().splitlines() if asked else []) == len(asked)
        asked.append(int(question.id[1:]))
        return small.correct[asked[-1]]

    prrl.review(tmp_path, answer, questions=60, pool=[f"g{number}" for number in range(150)])
    after = read_verdicts(tmp_path)
    assert len(set(asked)) == 60 and max(asked) < 150
    assert (after.keep[asked] == small.correct[asked]).all() and set(after.reason[asked]) == {"your answer"}
    assert (after.keep[150:] == small.correct[150:]).mean() > (before[150:] == small.correct[150:]).mean()
    again = prrl.clean(small.records, answers=tmp_path / "answers.jsonl", **FAST)
    assert again.verdicts["score"].to_pylist() == list(after.score)


def test_a_review_without_answers_leaves_the_run_as_it_was(run, tmp_path):
    def stop_review(question):
        raise prrl.StopReview

    copy = shutil.copytree(run, tmp_path / "run")
    prrl.review(copy, stop_review)
    assert pq.read_table(copy / "verdicts.parquet").equals(pq.read_table(run / "verdicts.parquet"))
    for name in "cleaned.jsonl", "kept/data.jsonl", "model/weights.safetensors":
        assert (copy / name).read_bytes() == (run / name).read_bytes()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"answers": {"elsewhere": True}}, "none of its ids"),
        ({"answers": {"g1": None}}, "id g1: expected"),
        ({"method": "reinforce", "patterns": ["spouse: wed"]}, "without patterns"),
        ({"hypotheses": {"spouse": "{head} wed {tail}"}}, "which this run does not use"),
    ],
)
def test_an_input_that_would_be_ignored_is_refused(tmp_path, arguments, message):
    with pytest.raises(prrl.InputError, match=message):
        prrl.clean(GENERATED.records, tmp_path / "run", **FAST, **arguments)
    assert not (tmp_path / "run").exists()


def test_answers_about_another_corpus_with_the_same_ids_are_refused(tmp_path):
    prrl.clean(generate_corpus(50).records, tmp_path, **FAST)
    prrl.review(tmp_path, lambda question: False, questions=3)
    with pytest.raises(prrl.InputError, match="line 1: this answer was about another sentence"):
        prrl.clean(generate_corpus(50, seed=1).records, tmp_path, overwrite=True, **FAST)


def test_saved_answers_follow_their_sentences_into_the_next_run(tmp_path):
    records = generate_corpus(60).records.drop_columns("id")
    prrl.clean(records[1:], tmp_path, **FAST)
    texts = set()
    prrl.review(tmp_path, lambda question: texts.add(question.text) or False, questions=3)
    verdicts = prrl.clean(records, tmp_path, overwrite=True, **FAST).verdicts.to_pandas()
    answered = verdicts[verdicts.reason == "your answer"]
    assert set(answered.text) == texts and not answered.keep.any()


def test_a_second_command_is_refused_during_a_review(run, tmp_path):
    def start_second_commands(question):
        with pytest.raises(prrl.InputError, match="another prrl command"):
            prrl.review(copy, bool)
        with pytest.raises(prrl.InputError, match="another prrl command"):
            prrl.clean(GENERATED.records, copy, overwrite=True, **FAST)
        return True

    copy = shutil.copytree(run, tmp_path / "run")
    assert (
        prrl.review(copy, start_second_commands, questions=1, train_model=False).summary["counts"]["answers"]
        == 1
    )
    assert not (copy / "model").exists()


def test_an_interrupted_review_counts_for_train_and_no_stale_model_is_used(tmp_path):
    small, asked = generate_corpus(150), []

    def reject_then_crash(question):
        if len(asked) == 20:
            raise KeyboardInterrupt
        asked.append(question.id)
        return False

    def read_weights():
        return (tmp_path / "model" / "weights.safetensors").read_bytes()

    before = prrl.clean(small.records, tmp_path, judge=False, classifier=TINY).summary["counts"]["dropped"]
    old_weights = read_weights()
    with pytest.raises(KeyboardInterrupt):
        prrl.review(tmp_path, reject_then_crash)
    for model in tmp_path, tmp_path / "model":
        with pytest.raises(prrl.InputError, match="predates the run's answers"):
            prrl.load_model(model)
    trained = prrl.train(tmp_path, classifier=TINY | {"word_vectors": "none"})
    assert (
        trained.doubted_rows == prrl.review(tmp_path, bool, questions=0).summary["counts"]["dropped"] > before
    )
    assert prrl.load_model(tmp_path).relations and read_weights() != old_weights


def test_a_list_of_errors_does_not_drop_the_other_rows():
    small = generate_corpus(300)
    errors = {f"g{row}": False for row in np.flatnonzero(~small.correct)[:50]}
    result = prrl.clean(small.records, answers=errors, **FAST)
    assert result.verdicts["keep"].to_numpy()[small.correct].mean() > 0.95
    assert "all of one class" in result.notes[0]


def test_overwrite_keeps_inputs_edits_and_a_model_from_train(run, tmp_path):
    with pytest.raises(prrl.InputError, match="would replace this input"):
        prrl.clean(run / "cleaned.jsonl", run, overwrite=True, **FAST)
    prrl.clean(GENERATED.records[:50], tmp_path, **FAST)
    prrl.train(tmp_path, tmp_path / "model", classifier=TINY | {"word_vectors": "none"})
    (tmp_path / "mined-patterns.txt").write_text("edited")
    with pytest.raises(prrl.InputError, match="model: no earlier run of `prrl clean` wrote this"):
        prrl.clean(GENERATED.records[:50], tmp_path, overwrite=True, judge=False)
    prrl.clean(GENERATED.records[:50], tmp_path, overwrite=True, **FAST)
    assert (tmp_path / "model" / "model.json").exists()
    assert (tmp_path / "backup-1" / "mined-patterns.txt").read_text() == "edited"


def test_repeating_the_rows_of_a_clean_corpus_does_not_make_it_look_noisy():
    records = generate_corpus(500, noise=0).records
    assert prrl.clean([records] * 10, **FAST).verdicts["keep"].to_numpy().mean() >= 0.99
