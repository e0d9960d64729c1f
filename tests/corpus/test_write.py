import json

import numpy as np

from prrl.corpus.config import ReadConfig
from prrl.corpus.read import read_corpus
from prrl.corpus.write import write_corpus


def write_and_parse(corpus, path):
    write_corpus(corpus, path)
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def test_every_format_reads_back_the_same(any_format, tmp_path):
    corpus = read_corpus(any_format)
    write_corpus(corpus, tmp_path / "out.jsonl.gz")
    assert read_corpus(tmp_path / "out.jsonl.gz").rows == corpus.rows


def test_other_fields_and_the_null_name_are_kept(write, tmp_path):
    head, tail = (
        {"id": "1", "name": "Ann", "pos": [0, 3], "type": "PER"},
        {"id": "2", "name": "Bo", "pos": [8, 10]},
    )
    base = {"text": "Ann met Bo", "relation": "no_relation", "h": head, "t": tail}
    extras = [{"note": 2**70, "born": "1999-01-01"}, {"note": "5", "meta": {"a": [1, "x"]}}, {"note": {}}]
    records = [{"id": str(number), **base, **extra} for number, extra in enumerate(extras)]
    assert write_and_parse(read_corpus(write(records)), tmp_path / "out.jsonl") == records


def test_a_field_that_clashes_is_prefixed(write, tmp_path):
    path = write("Satz,text,head,tail,relation\nAnn met Bo,old,Ann,Bo,r\n", "a.csv")
    (record,) = write_and_parse(
        read_corpus(path, ReadConfig.load({"columns.text": "Satz"})), tmp_path / "out.jsonl"
    )
    assert (record["text"], record["source_text"]) == ("Ann met Bo", "old")


def test_a_column_is_an_extra_only_for_the_file_that_does_not_use_it(write, tmp_path):
    first = write("text,head,tail,label\na b,a,b,r\n", "a.csv")
    second = write("text,head,tail,relation,label\na b,a,b,r,mine\n", "b.csv")
    records = write_and_parse(read_corpus([first, second]), tmp_path / "out.jsonl")
    assert [record.get("label") for record in records] == [None, "mine"]


def test_no_rows_give_an_empty_file(sample, tmp_path):
    assert (
        write_and_parse(read_corpus(sample("table.csv")).take(np.array([], int)), tmp_path / "out.jsonl")
        == []
    )
