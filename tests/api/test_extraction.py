"""train, evaluate and predict."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import prrl
from prrl.api.extractor import InferenceRunner
from prrl.corpus.read import read_corpus
from prrl.datasets.relations import generate_corpus
from prrl.io.checkpoint import Checkpoint
from prrl.io.metadata import write_metadata
from tests.alignment.samples import build_ner_model
from tests.extractor.samples import SMALL_CLASSIFIER

CONFIG = {"classifier": SMALL_CLASSIFIER}
TRAINING, TEST = generate_corpus(1500, seed=1), generate_corpus(300, seed=2)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """What `train` reads of a cleaning run, with verdicts that are all right."""
    directory, rows = tmp_path_factory.mktemp("run"), read_corpus(TRAINING.records).rows
    pq.write_table(rows, directory / "corpus.parquet")
    verdicts = {"id": rows["id"], "keep": TRAINING.correct, "score": 0.05 + 0.9 * TRAINING.correct}
    verdicts["reason"] = [""] * len(rows)
    pq.write_table(pa.table(verdicts), directory / "verdicts.parquet")
    write_metadata(directory / "run.json", "cleaning run", 1, {})
    return directory


@pytest.fixture(scope="module")
def model(run):
    result = prrl.train(run, run / "model", config=CONFIG, generated_fraction=0.1)
    assert result.doubted_rows == (~TRAINING.correct).sum()
    return run / "model"


def build_table(*records):
    return pa.table(list(zip(*records, strict=True)), ["text", "head", "tail", "relation"][: len(records[0])])


def test_a_loaded_model_reads_a_sentence(model, run):
    scores = prrl.load_model(model)("Ada Quill was born in Tarn .", "Ada Quill", "Tarn")
    assert next(iter(scores)) == "birthplace" and sum(scores.values()) == pytest.approx(1)
    assert prrl.load_model(run).relations == prrl.load_model(model).relations
    with pytest.raises(prrl.InputError, match="tail"):
        prrl.load_model(model)("Ada was born .", "Ada", "Tarn")


def test_predict_ranks_facts_with_the_sentence_that_states_them(model):
    data = build_table(
        ("Ann made a joke about Bo .", "Ann", "Bo"),
        ("Ann married Bo .", "Ann", "Bo"),
        ("Cy ran .", "Cy", "Di"),
    )
    result = prrl.predict(model, data)
    [fact] = result.facts.to_pylist()
    assert [fact[key] for key in ("head", "relation", "tail", "sentence")] == [
        "Ann",
        "spouse",
        "Bo",
        "Ann married Bo .",
    ]
    assert (result.pairs, result.unusable_rows) == (1, 1)
    scores = prrl.predict(model, data, min_score=0).facts["score"].to_pylist()
    assert len(scores) == 5 and scores == sorted(scores, reverse=True)


def test_labels_and_their_number_do_not_move_a_score(model):
    sentence = "Ann married Bo .", "Ann", "Bo"
    once, twice = build_table((*sentence, "NA")), build_table((*sentence, "spouse"), (*sentence, "teacher"))
    assert prrl.predict(model, once).facts["score"] == prrl.predict(model, twice).facts["score"]


def test_predict_reads_raw_text(model, tmp_path):
    (texts := tmp_path / "texts").mkdir()
    (texts / "news.txt").write_text("It rained. Ada Quill works for Orbit Ltd. Nobody minded.")
    (tmp_path / "names.tsv").write_text("id\tname\nQ1\tAda Quill\nQ2\tOrbit Ltd\n")
    (texts / "scan.pdf").touch()
    result = prrl.predict(model, texts, tmp_path / "facts.parquet", entities=tmp_path / "names.tsv")
    assert result.skipped_files == [texts / "scan.pdf"]
    best = pq.read_table(tmp_path / "facts.parquet").to_pylist()[0]
    assert (best["head"], best["relation"], best["tail"], best["tail_name"]) == (
        "Q1",
        "employer",
        "Q2",
        "Orbit Ltd",
    )


def test_in_raw_text_a_pair_keeps_its_more_probable_order(model):
    texts, names = pa.table({"text": ["Orbit Ltd hired Ada as an engineer ."]}), ["Ada", "Orbit Ltd"]

    def predict_heads(min_score):
        return prrl.predict(model, texts, entities=names, min_score=min_score).facts["head"].to_pylist()

    assert predict_heads(1e-30) == ["Ada"] * 5
    assert sorted(predict_heads(0)) == ["Ada"] * 5 + ["Orbit Ltd"] * 5


def test_entity_names_are_not_taken_for_input_paths(model, tmp_path):
    texts, names = pa.table({"text": ["Orbit hired Ada ."]}), ["Ada", "Orbit", "https://orbit.example", ""]
    assert prrl.predict(model, texts, tmp_path / "facts.csv", entities=names).pairs == 2


@pytest.mark.parametrize("name", ["verdicts.parquet", "answers.jsonl"])
def test_an_output_cannot_replace_a_file_of_the_models_run(model, run, name):
    for directory in model, run:
        with pytest.raises(prrl.InputError, match="would replace this input"):
            prrl.predict(directory, TEST.records, run / name, overwrite=True)
        with pytest.raises(prrl.InputError, match="would replace this input"):
            prrl.evaluate(directory, TEST.records, curve=run / name, overwrite=True)


def test_predict_discovers_entities_and_align_reads_the_facts(model, tmp_path, monkeypatch):
    sample = prrl.load_model(model).classifier.spec.argument_names["employer"]
    labels = {word: "I-ORG" for name in [*sample["tail"], "Orbit Ltd"] for word in name.split()}
    labels |= {word: "I-PER" for name in [*sample["head"], "Ada Quill"] for word in name.split()}
    monkeypatch.setattr("prrl.api.predict.DEFAULT_NER_MODEL", build_ner_model(tmp_path / "ner", labels))
    (texts := tmp_path / "news.txt").write_text("Ada Quill sang. She works for Orbit Ltd. Nobody minded.")

    def predict_facts(data=texts, **options):
        facts = prrl.predict(model, data, **{"min_score": 1e-30} | options).facts
        return [(fact["head"], fact["relation"], fact["tail"]) for fact in facts.to_pylist()]

    fact = "Ada Quill", "employer", "Orbit Ltd"
    assert predict_facts(output=tmp_path / "facts.nt") == [fact]
    assert predict_facts(iter([{"text": texts.read_text()}])) == [fact]
    assert len(predict_facts(min_score=0)) == 5
    assert predict_facts(entities={"Q1": ["Ada Quill"]}, ner=True) == [("Q1", *fact[1:])]
    with pytest.raises(prrl.InputError, match="no sentence mentions two of the entities"):
        predict_facts(entities={"Q1": ["Ada Quill"]})
    with pytest.raises(prrl.InputError, match="it holds no records"):
        predict_facts(ner=False)
    row = json.loads(prrl.align(tmp_path / "facts.nt", texts, tmp_path / "corpus.jsonl").output.read_text())
    assert (row["h"]["id"], row["relation"], row["t"]["id"]) == fact


def test_no_fact_is_an_empty_table(model, tmp_path):
    data = build_table(("Ann made a joke about Bo .", "Ann", "Bo"))
    assert len(prrl.predict(model, data, tmp_path / "facts.csv", min_score=1).facts) == 0
    assert (tmp_path / "facts.csv").read_text().startswith("head,tail,")


def test_an_interrupted_prediction_resumes_only_unchanged(model, tmp_path, monkeypatch):
    monkeypatch.setattr("prrl.api.predict._BUCKET_ROWS", 60)
    monkeypatch.setattr("prrl.extractor.facts._TABLE_ROWS", 40)
    monkeypatch.setattr("prrl.extractor.facts.CHECKPOINT_SECONDS", 0)
    expected, output = prrl.predict(model, TEST.records).facts, tmp_path / "facts.parquet"

    def save_then_interrupt(checkpoint, state):
        save(checkpoint, state)
        saved.append(state)
        if len(saved) == 2:
            raise KeyboardInterrupt

    save, saved = Checkpoint.save, []
    monkeypatch.setattr(Checkpoint, "save", save_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        prrl.predict(model, TEST.records, output)
    with pytest.raises(prrl.InputError, match="the data changed"):
        prrl.predict(model, TEST.records[1:], output, resume=True)
    prrl.predict(model, TEST.records, output, resume=True)
    assert (len(saved), list(tmp_path.iterdir())) == (5, [output])
    assert pq.read_table(output) == expected


def test_workers_give_the_same_scores(model, local_ray, monkeypatch):
    monkeypatch.setattr("prrl.api.predict._BUCKET_ROWS", 60)
    local, remote = (
        prrl.predict(model, TEST.records, workers=n).facts.sort_by("sentence_id") for n in (None, 2)
    )
    assert remote.drop_columns("score") == local.drop_columns("score")
    assert remote["score"].to_pylist() == pytest.approx(local["score"].to_pylist(), abs=1e-5)
    texts, names = TEST.records.select(["text"]), [entity["id"] for entity in TEST.records["h"].to_pylist()]
    names += [entity["id"] for entity in TEST.records["t"].to_pylist()]
    local, remote = (prrl.predict(model, texts, entities=names, workers=n).facts for n in (None, 2))
    assert sorted(remote["sentence_id"].to_pylist()) == sorted(local["sentence_id"].to_pylist()) != []
    with pytest.raises(prrl.InputError, match="no sentence mentions two of the entities"):
        prrl.predict(model, texts, entities=["Ann", "Bo"])
    local, remote = (prrl.evaluate(model, TEST.records, workers=n) for n in (None, 1))
    assert remote.auc == pytest.approx(local.auc, abs=1e-3)


def test_pairs_that_were_trained_on_do_not_count(model):
    seen = TRAINING.records[:100]
    reversed_pairs = seen.rename_columns({"h": "t", "t": "h"})
    held_out, leaky = (
        prrl.evaluate(model, TEST.records),
        prrl.evaluate(model, [TEST.records, seen, reversed_pairs]),
    )
    assert held_out.auc > 0.9
    assert (leaky.auc, leaky.pairs, leaky.shared_rows) == (held_out.auc, held_out.pairs, 200)
    assert prrl.evaluate(model, [TEST.records, seen], keep_shared_pairs=True).pairs > held_out.pairs
    with pytest.raises(prrl.InputError, match="--keep-shared-pairs"):
        prrl.evaluate(model, seen)


def test_excluded_pairs_stay_held_out():
    result = prrl.train([TRAINING.records[:50], TEST.records], exclude=TEST.records, config=CONFIG)
    assert (result.rows, result.excluded_rows) == (50, 300)
    assert prrl.evaluate(result.model, TEST.records).shared_rows == 0


def test_a_hypothesis_adds_a_relation_and_a_description_does_not(tmp_path):
    (file := tmp_path / "hypotheses.txt").write_text("foe: {head} sued {tail}.\nally: a friend in a war\n")
    model = prrl.train(TEST.records, hypotheses=file, config=CONFIG).model
    assert "ally" not in model.relations
    assert next(iter(model("Cy sued Di.", "Cy", "Di"))) == "foe"


def test_a_relation_that_the_model_lacks_counts_as_missed(model):
    result = prrl.evaluate(
        model, build_table(("A married B", "A", "B", "spouse"), ("C sued D", "C", "D", "foe"))
    )
    assert (result.unknown_relations, result.facts, result.curve.recall[-1]) == (["foe"], 2, 0.5)


def test_manual_annotations_replace_the_distant_labels(model):
    table = build_table(("A married B", "A", "B", "NA"), ("C sued D", "C", "D", "employer"))
    result = prrl.evaluate(model, table.append_column("anno_relation_list", [[["spouse", "foe"], []]]))
    assert (result.unknown_relations, result.facts, result.curve.recall[-1]) == (["foe"], 2, 0.5)


def test_sentences_are_scored_against_judgments(model, tmp_path):
    def evaluate_judged(flip):
        pairs = zip(TEST.records["id"].to_pylist()[::2], TEST.correct.tolist()[::2], strict=True)
        (tmp_path / "j.jsonl").write_text(
            "".join(json.dumps({"id": i, "correct": c != flip}) + "\n" for i, c in pairs)
        )
        return prrl.evaluate(model, TEST.records, judged=tmp_path / "j.jsonl").judged

    true, flipped = evaluate_judged(False), evaluate_judged(True)
    assert true.sentences == true.errors + flipped.errors == 150
    assert true.accuracy > 0.95 and flipped.auroc < 0.05


def test_an_interrupted_run_resumes_only_unchanged(tmp_path):
    def interrupt(epoch):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        prrl.train(TEST.records, tmp_path, config=CONFIG, on_epoch=interrupt)
    with pytest.raises(prrl.InputError, match="--resume"):
        prrl.train(TEST.records, tmp_path, config=CONFIG)
    with pytest.raises(prrl.InputError, match="seed changed"):
        prrl.train(TEST.records, tmp_path, config=CONFIG, resume=True, seed=1)
    with pytest.raises(prrl.InputError, match="the data changed"):
        prrl.train(TEST.records[1:], tmp_path, config=CONFIG, resume=True)
    rerun = []
    prrl.train(TEST.records, tmp_path, config=CONFIG, resume=True, on_epoch=rerun.append)
    assert [epoch.number for epoch in rerun] == [2, 3]
    assert sorted(file.name for file in tmp_path.iterdir()) == [
        "model.json",
        "prrl-manifest.json",
        "weights.safetensors",
    ]


def test_other_directories_and_newer_runs_are_refused(tmp_path):
    with pytest.raises(prrl.InputError, match="not a model directory"):
        prrl.load_model(tmp_path)
    write_metadata(tmp_path / "run.json", "cleaning run", 99, {})
    with pytest.raises(prrl.InputError, match="format version 99 is unknown"):
        prrl.train(tmp_path, config=CONFIG)


def test_an_output_that_is_an_input_is_refused(model, run, tmp_path):
    pq.write_table(TEST.records, data := tmp_path / "test.parquet")
    for command in (
        lambda: prrl.predict(model, data, data, overwrite=True),
        lambda: prrl.evaluate(model, data, curve=data, overwrite=True),
        lambda: prrl.train(run, run, overwrite=True),
    ):
        with pytest.raises(prrl.InputError, match="would replace this input"):
            command()


def test_the_driver_loads_on_the_cpu_when_workers_predict(model, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    classifier = InferenceRunner("cpu", workers=2, address=None).load_classifier(model)
    assert {parameter.device.type for parameter in classifier.parameters()} == {"cpu"}
