import datetime
import gzip
import json
import random
from collections import Counter
from itertools import permutations
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

import prrl
from prrl.corpus.read import read_corpus

FACTS = pd.DataFrame(
    [("Ann Lee", "born", "São Paulo"), ("Ann Lee", "lives", "São Paulo"), ("李明", "born", "北京")],
    columns=["head", "relation", "tail"],
)
TEXT = "It rained. Dr. Ann Lee left São Paulo, they say.\n李明出生在北京。北京很大。\n"
ROWS = [
    ("Ann Lee", "born", "São Paulo", "Dr. Ann Lee left São Paulo, they say."),
    ("Ann Lee", "lives", "São Paulo", "Dr. Ann Lee left São Paulo, they say."),
    ("李明", "born", "北京", "李明出生在北京。"),
]


@pytest.fixture(autouse=True)
def change_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        (path := tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def read_rows(path="out.jsonl"):
    corpus = read_corpus(path)
    assert corpus.usable.all() and not corpus.origins["repaired"].to_numpy().any()
    assert len(corpus.rows["id"].unique()) == len(corpus)
    return [
        tuple(row.values())
        for row in corpus.rows.select(["head_id", "relation", "tail_id", "text"]).to_pylist()
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("f.csv", FACTS.to_csv(index=False)),
        (
            "f.csv",
            "\ufeffOur facts\r\n\r\n" + FACTS[["tail", "head", "relation"]].to_csv(index=False, sep=";"),
        ),
        ("f.tsv", FACTS.to_csv(index=False, header=False, sep="\t") * 2),
        (
            "f.jsonl",
            FACTS.set_axis(["subject", "predicate", "object"], axis=1).to_json(orient="records", lines=True),
        ),
        ("f.parquet", FACTS.to_parquet()),
    ],
    ids=range(5),
)
def test_facts_in_any_format(write, name, content):
    result = prrl.align(write(name, content), write("t.txt", TEXT), "out.jsonl")
    assert (read_rows(), result.facts, result.sentences) == (ROWS, 3, 4)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.txt.gz", gzip.compress(TEXT.encode())),
        (
            "t.txt",
            "\ufeff" + TEXT.replace("\n", "\r\n").replace("ã", "a\u0303").replace(" Lee", "\u00a0 Lee"),
        ),
        ("t.txt", "It rained. Dr. Ann\nLee left São Paulo,\nthey say.\n\n李明出生在北京。\n"),
        ("t.jsonl", json.dumps({"id": 7, "body": TEXT}) + '\n{"id": 8, "body": null}'),
        ("t.csv", pd.DataFrame({"title": ["x"], "text": [TEXT]}).to_csv(index=False)),
        ("wiki_00", json.dumps({"text": TEXT})),
    ],
    ids=range(6),
)
def test_texts_in_any_format(write, name, content):
    prrl.align(FACTS, write(name, content), "out.jsonl")
    assert read_rows() == ROWS


def test_a_directory_of_texts(write):
    first, second = TEXT.splitlines()
    (
        write("texts/a.txt", first),
        write("texts/b/a.txt", second),
        write("texts/.hidden.txt", TEXT),
        write("texts/c.txt", ""),
    )
    picture = write("texts/photo.png", b"\x89PNG")
    assert prrl.align(FACTS, picture.parent, "out.jsonl").skipped_files == [picture]
    assert read_rows() == ROWS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "id,alias\n007,Ann Lee\n007,Ms Lee\n2,Oslo\n"),
        ("a.tsv", "007\tAnn Lee\tMs Lee\n2\tOslo\n"),
        ("a.csv", "id,name,aliases\n007,Ann Lee,A. Lee|Ms Lee\n2,Kristiania,Tigerstaden; Oslo\n"),
        ("a.csv", "007,Ann Lee|Ms Lee\n2,Oslo\n"),
        ("a.txt", "007\tAnn Lee\tMs Lee\n2\tOslo\n"),
        ("a.jsonl", '{"id": "007", "name": "Ann Lee", "aliases": ["Ms Lee"]}\n{"id": 2, "name": "Oslo"}'),
    ],
)
def test_aliases_name_ids_and_a_numeric_id_is_not_a_name(write, name, content):
    texts = write("t.txt", "Ms Lee left OSLO. Ann Lee is 2.")
    prrl.align(write("f.csv", "007,born,2\n"), texts, "out.jsonl", aliases=write(name, content))
    assert read_rows() == [("007", "born", "2", "Ms Lee left OSLO.")]


def test_n_triples_name_entities_by_label_and_by_iri(write):
    facts = write(
        "f.nt",
        '# facts\n<x:/Q1> <http://www.w3.org/2000/01/rdf-schema#label> "Zo\\u00EB"@en .\n'
        '<x:/Q1> <x:/born> <x:/New_York_(city)> .\n<x:/Q1> <x:/year> "1950"^^<x:/int> .\n'
        "_:b <x:/near> <x:/Q1> .\n",
    )
    result = prrl.align(facts, write("t.txt", "Zoë was born in New York in 1950."), "out.jsonl", na_ratio=0)
    assert [row[:3] for row in read_rows()] == [
        ("x:/Q1", "x:/year", "1950"),
        ("x:/Q1", "x:/born", "x:/New_York_(city)"),
    ]
    assert result.unmatched["head"].to_pylist() == ["_:b"]


@pytest.mark.parametrize("header", ["head_id,head", "head,head_name", "subject,subjectLabel"])
def test_a_shared_name_means_the_entity_that_has_the_fact(write, header):
    facts = write("f.csv", f"{header},relation,tail\n1,Paris,in,France\n2,Paris,in,Texas\n")
    prrl.align(facts, write("t.txt", "Paris is in Texas."), "out.jsonl")
    assert read_rows() == [("2", "in", "Texas", "Paris is in Texas.")]


def test_a_name_that_fits_two_facts_equally_matches_neither(write):
    facts = write(
        "f.csv", "head_id,head,relation,tail\n1,Al Roe,born,Oslo\n2,Al Roe,died,Oslo\n2,Al Roe,born,Rome\n"
    )
    result = prrl.align(facts, write("t.txt", "Al Roe saw Oslo. Al Roe saw Rome."), "out.jsonl")
    assert read_rows() == [("2", "born", "Rome", "Al Roe saw Rome.")]
    assert result.unmatched["reason"].to_pylist() == ["the name fits several entities"] * 2


def test_records_hold_the_mention_kinds(write):
    facts = write(
        "f.csv", "Eva Holt,date,1931-02-17\nEva Holt,year,1931\nEva Holt,born,Oslo\nEva Holt,died,Rome\n"
    )
    texts = write("t.txt", "Eva Holt (17 February 1931) sang. Holt is from Oslo. She died in Rome.")
    prrl.align(facts, texts, "out.jsonl")
    records = pd.read_json("out.jsonl", lines=True)
    assert records[["relation", "head_mention", "tail_mention"]].to_numpy().tolist() == [
        ["year", "name", "number"],
        ["date", "name", "date"],
        ["born", "short", "name"],
        ["died", "pronoun", "name"],
    ]
    assert len(read_rows()) == 4
    assert prrl.align(facts, texts, "names.jsonl", coreference=False).relations == {"date": 1, "year": 1}


def test_a_numeric_document_id_is_not_a_subject():
    facts, aliases = [{"head": 1, "relation": "born", "tail": "Oslo"}], {"1": ["Eva Holt"]}
    with pytest.raises(prrl.InputError, match="the head is never mentioned"):
        prrl.align(facts, [{"id": 1, "text": "Born in Oslo."}], "out.jsonl", aliases=aliases)
    prrl.align(facts, [{"subject": 1, "text": "Born in Oslo."}], "out.jsonl", aliases=aliases)
    assert read_rows() == [("1", "born", "Oslo", "Eva Holt: Born in Oslo.")]


def write_workbook(records):
    pd.DataFrame(records).to_excel(path := f"{next(iter(records[0]))}.xlsx", index=False)
    return path


@pytest.mark.parametrize("convert", [list, iter, pl.DataFrame, write_workbook])
def test_every_input_as_any_table(convert):
    facts = convert([{"head": "Q1", "relation": "born", "tail": datetime.date(1931, 2, 17)}])
    texts = convert([{"text": "Eva (Feb. 17, 1931) sang."}])
    prrl.align(facts, texts, "out.jsonl", aliases=convert([{"id": "Q1", "aliases": "Eva Holt|Eva"}]))
    assert [row[:3] for row in read_rows()] == [("Q1", "born", "1931-02-17")]


@pytest.mark.parametrize(
    "outputs",
    [
        {"output": "texts/out.jsonl"},
        {"output": "f.test.jsonl"},
        {"output": "f.jsonl", "test_share": 0.5},
        {"output": "out.jsonl", "unmatched": "a.csv"},
    ],
)
def test_an_output_among_the_inputs_is_refused_before_reading(write, tmp_path, outputs):
    inputs = {write(name, "malformed") for name in ("f.test.jsonl", "texts/t.txt", "a.csv")}
    with pytest.raises(prrl.InputError, match="input"):
        prrl.align("f.test.jsonl", "texts", aliases="a.csv", overwrite=True, **outputs)
    assert {path: path.read_text() for path in tmp_path.rglob("*.*")} == dict.fromkeys(inputs, "malformed")


def test_facts_that_found_no_sentence_say_why(write):
    facts = write("f.csv", "Ann,r,Bo\nAnn,r,Cy\nAnn,r,Di\nEd,r,Bo\nEd,r,Di\n")
    prrl.align(facts, write("t.txt", "Ann met Bo. Cy left."), "out.jsonl", unmatched="left.csv")
    assert pd.read_csv("left.csv")["reason"].tolist() == [
        "no sentence mentions both",
        "the tail is never mentioned",
        "the head is never mentioned",
        "neither is ever mentioned",
    ]


@pytest.fixture
def generated_inputs():
    """Facts, texts, and the ordered pairs of each sentence."""
    rng = random.Random(0)
    names = [f"Name{number}" for number in range(30)]
    facts = {(head, rng.choice("ab"), tail) for head, tail in (rng.sample(names, 2) for _ in range(90))}
    groups = [rng.sample(names, 3) for _ in range(600)]
    texts = [f"{number} {' met '.join(group)}." for number, group in enumerate(groups)]
    pairs = [
        (*pair, text) for group, text in zip(groups, texts, strict=True) for pair in permutations(group, 2)
    ]
    return pd.DataFrame(sorted(facts), columns=FACTS.columns), pd.DataFrame({"text": texts}), pairs


def test_rows_match_a_plain_search_and_na_is_drawn_by_whole_bags(generated_inputs):
    facts, texts, pairs = generated_inputs
    known = list(facts.itertuples(index=False, name=None))
    expected = {(*fact, text) for head, tail, text in pairs for fact in known if fact[::2] == (head, tail)}
    result = prrl.align(facts, texts, "out.jsonl", na_ratio=2)
    assert {row for row in read_rows() if row[1] != "NA"} == expected
    assert (result.rows, result.null_rows) == (3 * len(expected), 2 * len(expected))
    sampled = Counter((head, tail) for head, relation, tail, _ in read_rows() if relation == "NA")
    assert not {frozenset(pair) for pair in sampled} & {frozenset(fact[::2]) for fact in known}
    assert len(sampled.items() - Counter(pair[:2] for pair in pairs).items()) <= 1


def test_the_batches_change_nothing(generated_inputs, write, monkeypatch):
    facts, texts, _ = generated_inputs
    lines = ["Nobody came. " * 9 + text for text in texts["text"]]
    files = [write(f"{n}.txt", "\n".join(lines[n::2])) for n in range(2)]
    prrl.align(facts, files, "whole.jsonl")
    monkeypatch.setattr("prrl.alignment.sentences._BATCH_CHARACTERS", 900)
    prrl.align(facts, files, "parts.jsonl")
    assert Path("parts.jsonl").read_text() == Path("whole.jsonl").read_text()


def test_the_closest_two_mentions_are_marked(write):
    texts = write("t.txt", "Ann, far from Bo, wrote to Ann of Bo and Ann\nCy and Bo")
    prrl.align(write("f.csv", "Ann,r,Bo\nAnn,s,Ann\nCy,s,Cy\n"), texts, "out.jsonl", na_ratio=0)
    spans = read_corpus("out.jsonl").rows.select(["relation", "head_start", "tail_start"]).to_pydict()
    assert spans == {"relation": ["s", "r"], "head_start": [27, 27], "tail_start": [41, 34]}


def test_reversed_pairs_are_na_only_if_asked(write):
    prrl.align(
        write("f.csv", "Ann,born,Oslo\n"), write("t.txt", "Ann left Oslo"), "out.jsonl", reversed_na=True
    )
    assert [row[:3] for row in read_rows()] == [("Ann", "born", "Oslo"), ("Oslo", "NA", "Ann")]


def test_the_split_shares_no_pair_and_follows_the_seed(generated_inputs):
    facts, texts, _ = generated_inputs
    results = [prrl.align(facts, texts, f"{n}.jsonl.gz", test_share=0.25, seed=n // 2) for n in range(3)]
    assert str(results[0].test_output) == "0.test.jsonl.gz"
    assert 0.15 < results[0].test_rows / results[0].rows < 0.35
    assert prrl.check(results[0].output, test=results[0].test_output).ok
    first, same, other = (read_rows(result.test_output) for result in results)
    assert first == same != other


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.csv", "Q1,born,Q2\n", "no fact found a sentence.*--aliases"),
        ("f.csv", "a,b\nc,d\n", "f.csv: it has 2 columns"),
        ("f.csv", "head,relation,tail\n", "f.csv: it holds no facts"),
        ("f.csv", "head,relation,tail\na,r,b\nc,,d\n", "f.csv, record 2: it has no relation"),
        ("f.jsonl", '{"head": "a", "relation": "r"}', "f.jsonl: no column holds the tail"),
        ("f.nt", "<x:a> <x:b> <x:c> .\n<x:a> <x:b>", "f.nt, line 2: this is not a triple"),
    ],
)
def test_bad_facts_leave_no_output(write, tmp_path, name, content, message):
    with pytest.raises(prrl.InputError, match=message):
        prrl.align(write(name, content), write("t.txt", TEXT), "out.jsonl")
    assert {path.name for path in tmp_path.iterdir()} == {name, "t.txt"}


def test_bad_texts_and_outputs(write):
    texts = write("t.txt", TEXT)
    for source, output, message in [
        ("absent", "out.jsonl", "no such file or directory"),
        (write("t.jsonl", '{"a": 1}'), "out.jsonl", "no column holds the text"),
        (write("empty.txt", "\n"), "out.jsonl", "empty.txt: there is no text"),
        (texts, "out.csv", "end its name with .jsonl"),
        (texts, write("old.jsonl", "mine"), "this file exists"),
    ]:
        with pytest.raises(prrl.InputError, match=message):
            prrl.align(FACTS, source, output)


def test_empty_shards_of_facts_and_texts_are_skipped(write):
    write("facts/part-0.csv", "")
    write("texts/part-0.json", "")
    write("texts/news.txt", TEXT)
    FACTS[:0].to_parquet("facts/part-1.parquet")
    FACTS.to_parquet("facts/part-2.parquet")
    prrl.align("facts", "texts", "out.jsonl")
    assert len(read_corpus("out.jsonl")) == len(ROWS)


def test_rows_carry_the_label_of_a_relation_code(tmp_path):
    def read_labels(facts, **options):
        texts = [{"text": "Oslo is the place of birth of Ann."}]
        output = prrl.align(facts, texts, tmp_path / "corpus.jsonl", overwrite=True, **options).output
        return [json.loads(line).get("relation_label") for line in output.read_text().splitlines()]

    fact, label = {"head": "Ann", "relation": "P19", "tail": "Oslo"}, "place of birth"
    assert read_labels([fact]) == [None]
    assert read_labels([fact | {"propertyLabel": label}]) == [label]
    assert read_labels([fact], aliases={"P19": [label]}) == [label]  # and it is no entity of an NA row
    numeric_fact = {"head": "1", "relation": "1", "tail": "Oslo"}
    assert read_labels([numeric_fact], aliases={"1": ["Ann"]}) == [None]
    (triples := tmp_path / "facts.nt").write_text(
        "<http://e.org/Ann> <http://e.org/direct/P19> <http://e.org/Oslo> .\n"
        '<http://e.org/P19> <http://www.w3.org/2004/02/skos/core#altLabel> "born in"@en .\n'
        '<http://e.org/P19> <http://www.w3.org/2000/01/rdf-schema#label> "Geburtsort"@de .\n'
        f'<http://e.org/P19> <http://www.w3.org/2000/01/rdf-schema#label> "{label}"@en .\n'
    )
    assert read_labels(triples) == [label]


def test_an_unlisted_date_is_a_null_tail_of_an_entity_with_a_date(tmp_path):
    facts = [("Ann", "born", "1901"), ("Cy", "born", "1950-11-28"), ("Bo", "home", "Oslo")]
    text = (
        "Ann was born on 3 May 1901.\nOn 4 June 1930 Ann said Ann would go in 1931.\nBo left on 4 June 1930."
        "\nCy was born in November 1950."
    )
    table = [{"head": head, "relation": relation, "tail": tail} for head, relation, tail in facts]
    output = prrl.align(table, [{"text": text}], tmp_path / "corpus.jsonl", na_ratio=9).output
    rows = map(json.loads, output.read_text().splitlines())
    assert [(row["h"]["id"], row["relation"], row["t"]["id"]) for row in rows] == [
        ("Ann", "born", "1901"),
        ("Ann", "NA", "1930-06-04"),
        ("Ann", "NA", "1931"),
    ]
