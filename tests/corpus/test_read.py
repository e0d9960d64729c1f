import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prrl.corpus.config import ReadConfig
from prrl.corpus.read import read_corpus
from prrl.corpus.schema import SCHEMA
from prrl.utils.errors import InputError


def build_record(text="Ann met Bo", head="Ann", tail="Bo", relation="knows", **others):
    return {"text": text, "head": head, "tail": tail, "relation": relation, **others}


def get_column(corpus, name):
    return corpus.rows[name].to_pylist()


def test_every_format_gives_the_same_rows(any_format):
    corpus = read_corpus(any_format)
    assert corpus.rows.schema == SCHEMA
    assert [list(row.values()) for row in corpus.rows.drop(["id"]).to_pylist()] == [
        ["Zoë Nan was born in São Paulo .", "birthplace", "Zoë Nan", "Zoë Nan", 0, 7,
         "São Paulo", "São Paulo", 20, 29, None],
        ["🙂 Oslo hired null , he said", "employer", "null", "null", 13, 17, "Oslo", "Oslo", 2, 6, None],
        ["Ann never met Bo Li ; 007 did", "NA", "Ann", "Ann", 0, 3, "Bo Li", "Bo Li", 14, 19, None],
    ]  # fmt: skip
    assert not corpus.origins["repaired"].to_numpy().any()


def test_files_and_tables_mix(sample, tmp_path):
    frame = pd.DataFrame(
        [build_record(note=1), build_record(note="x"), build_record(note=[1.5]), build_record(note=None)]
    )
    arrow = pa.Table.from_pylist([build_record(note=datetime.date(2020, 1, 2))])
    corpus = read_corpus(
        [sample("tacred.json"), frame, arrow, sample("fewrel.json"), sample("opennre.jsonl")]
    )
    assert get_column(corpus, "id")[2:9] == [
        "tacred:3",
        "table:1",
        "table:2",
        "table:3",
        "table:4",
        "table(2):1",
        "fewrel:1",
    ]
    assert corpus.describe_origin(9) == f"{tmp_path / 'fewrel.json'}, record 2"
    pq.write_table(corpus.fields, tmp_path / "fields.parquet")
    notes = pq.read_table(tmp_path / "fields.parquet")["note"].to_pylist()
    assert notes[3:8] == ["1", '"x"', "[1.5]", None, '"2020-01-02"']


def test_column_types_without_take_or_parquet_support(tmp_path):
    columns = {name: pa.array([value], pa.string_view()) for name, value in build_record().items()}
    corpus = read_corpus(pa.table(columns | {"empty": [{}], "id": [b"\xff"]})).take(np.array([0, 0]))
    pq.write_table(corpus.fields, tmp_path / "fields.parquet")
    assert pq.read_table(tmp_path / "fields.parquet")["text"].to_pylist() == get_column(corpus, "text")


def test_ids_stay_text_and_missing_ids_are_generated(write):
    first = write(
        [
            build_record(id="007"),
            build_record(id=7),
            build_record(id=2**70),
            build_record(),
            build_record(id="1999-01-01"),
        ],
        "a/x.jsonl",
    )
    second = write(
        [build_record(relation=["a", "b"]), build_record(relation=["a", "b"], id="x"), build_record()],
        "b/x.jsonl",
    )
    assert get_column(read_corpus([first, second]), "id") == [
        "007", "7", str(2**70), "a/x.jsonl:4", "1999-01-01",
        "b/x.jsonl:1#1", "b/x.jsonl:1#2", "x#1", "x#2", "b/x.jsonl:3",
    ]  # fmt: skip


def test_a_named_index_and_integral_floats_are_ids():
    frame = pd.DataFrame([build_record(id=7.0, head_id=1.0), build_record(id=8.0, head_id=np.nan)]).set_index(
        "id"
    )
    corpus = read_corpus(frame.astype({"relation": "category"}))
    assert (get_column(corpus, "id"), get_column(corpus, "head_id")) == (["7", "8"], ["1", "Ann"])


def test_a_row_that_cannot_be_used_stays_with_its_problem(write):
    records = [
        build_record(),
        build_record(text=" "),
        build_record(head=None),
        build_record(tail="Cy"),
        build_record(relation=""),
        {},
    ]
    corpus = read_corpus(write(records))
    assert get_column(corpus, "problem") == [
        None,
        "it has no text",
        "it has no head",
        "the tail is not in the sentence",
        "it has no relation",
        "it has no text",
    ]
    assert all(corpus.rows[name].null_count == 0 for name in SCHEMA.names if name != "problem")


def test_a_record_with_no_pairs_stays(write):
    path = write([{"text": "Ann met Bo", "triple_list": triples} for triples in ([["Ann", "met", "Bo"]], [])])
    assert read_corpus(path).usable.tolist() == [True, False]


def test_relations_are_needed_unless_the_corpus_is_unlabelled(write):
    path = write("text,head,tail\nAnn met Bo,Ann,Bo\n", "a.csv")
    with pytest.raises(InputError, match="no column holds the relation"):
        read_corpus(path)
    corpus = read_corpus(path, labelled=False)
    assert (get_column(corpus, "relation"), get_column(corpus, "problem")) == (["NA"], [None])


def test_unusual_columns_are_named(write, sample):
    path = write([{"Satz": "Ann met Bo", "text": "no", "wer": {"x": "Ann"}, "tail": "Bo", "relation": "r"}])
    config = ReadConfig.load({"columns": {"text": "satz", "head": "wer.x"}})
    assert get_column(read_corpus([path, sample("table.csv")], config), "head_name")[:2] == ["Ann", "Zoë Nan"]
    with pytest.raises(InputError, match="no column 'satz'"):
        read_corpus(sample("table.csv"), config)


def test_a_header_is_not_taken_for_a_line_of_lins_format(write):
    path = write("id\ttext\thead\ttail\trelation\thead and tail\n1\tAnn met Bo\tAnn\tBo\tr\t\n", "a.tsv")
    assert get_column(read_corpus(path), "text") == ["Ann met Bo"]


def test_offsets_follow_nfc_normalization(write):
    row = build_record(
        "Zoe\u0308 saw him", "Zoë", "Bo", head_span="0-4", tail_start="9.0", tail_end="1.2E+01"
    )
    (read,) = read_corpus(write([row])).rows.to_pylist()
    assert (read["text"], read["head_end"], read["tail_start"], read["tail_end"]) == ("Zoë saw him", 3, 8, 11)


def test_the_reading_of_offsets_can_be_set(write):
    path = write([{"text": "Ann Lee met Bo", "relation": "r", "h": {"pos": [0, 1]}, "t": {"pos": [3, 3]}}])
    corpus = read_corpus(path, ReadConfig(spans="tokens-inclusive"))
    assert get_column(corpus, "head_name") + get_column(corpus, "tail_name") == ["Ann Lee", "Bo"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", "\n\n", "the file is empty"),
        ("a.json", "[]", "it holds no records"),
        ("a.csv", "text,head,tail,relation\n", "it holds no records"),
        ("a.csv", b"a,b\n1,2\n\xe9,3\n", "line 3: this is not UTF-8"),
        ("a.json", "[[1, 2]]", "expected a JSON object"),
        ("a.jsonl", '{"id": 1, "correct": true}', "no column holds the text.*'id', 'correct'"),
        ("a.jsonl", [build_record(head="Cy")], "record 1: the head is not in the sentence, and no other row"),
        ("a.json", '[{"text": "a", "triple_list": [["a"]]}]', "record 1: it does not follow .* CasRel"),
        ("a.txt", "1\t2\ta\tb\tr\ta b ###END###\n1\t2\ta\n", "line 2: expected 6 columns"),
        ("a.txt", "1\t2\ta\tb\tr\ta b ###END###\n1\t2\ta\tb\tr\ta", "line 2: .* cut off"),
        ("a.txt", '1\t"<e1>a</e1> <e2>b</e2>"\nOther\n\n2\t"<e1>a', "line 4: expected a number"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(write, name, content, message):
    with pytest.raises(InputError, match=message) as error:
        read_corpus(write(content, name))
    assert name in str(error.value)


def test_missing_files_and_directories_without_data(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_corpus(tmp_path / "absent.csv")
    with pytest.raises(InputError, match="this directory has no file"):
        read_corpus(tmp_path)
    (tmp_path / "run.json").write_text("{}")
    with pytest.raises(InputError, match="a run's directory"):
        read_corpus(tmp_path)


def test_a_directory_of_shards_is_one_corpus(write, tmp_path):
    write([build_record(relation="NA")], "part-10.jsonl")
    write([build_record(relation="Other")], "part-2.jsonl")
    corpus = read_corpus(tmp_path)
    assert get_column(corpus, "id") == ["part-2:1", "part-10:1"]
    assert get_column(corpus, "relation") == ["Other", "NA"]


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index([7, 3]), {"index": [7, 3]}),
        (pd.RangeIndex(5, 7), {"index": [5, 6]}),
        (
            pd.MultiIndex.from_arrays([["a", "a"], [1, 2]], names=["doc", None]),
            {"doc": ["a", "a"], "level_1": [1, 2]},
        ),
        (pd.RangeIndex(2), {}),
    ],
)
def test_a_dataframe_index_becomes_a_field(index, expected):
    fields = read_corpus(pd.DataFrame([build_record()] * 2, index=index)).fields
    assert fields.drop_columns(list(build_record())).to_pydict() == expected


def test_offsets_count_the_leading_spaces_of_a_cell(write):
    path = write(
        "id,text,head_start,head_end,tail_start,tail_end,relation\n1,  Ann met Bo,2,5,10,12,r\n", "a.csv"
    )
    corpus = read_corpus(path)
    assert (get_column(corpus, "text"), get_column(corpus, "head_name")) == (["  Ann met Bo"], ["Ann"])


@pytest.mark.parametrize(
    ("name", "start", "filler", "count", "message"),
    [
        ("a.jsonl", '{"a": ', "[" * 100 + "]" * 100 + "}", 1, "nested deeper than the limit of 100"),
        ("a.jsonl", '{"a": "', "x", 17 << 20, "larger than the limit of 16 MB"),
        ("a.csv", "a,b\n", "x", 17 << 20, "line 2: it is larger than the limit of 16 MB"),
        ("a.csv", "a,b\n", "x,", 30_000, "line 2: it has more than the limit of 20,000 cells"),
    ],
)
def test_input_over_a_limit_is_rejected(write, name, start, filler, count, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write(start + filler * count, name))


def test_too_many_fields_are_refused(write):
    with pytest.raises(InputError, match=r"corpus\.jsonl: .* limit of 1,000 different fields"):
        read_corpus(write([build_record(**{f"key{number}": 1}) for number in range(1_100)]))


@pytest.mark.parametrize("pattern", ["", "*"])
def test_empty_shards_and_marker_files_are_skipped(write, tmp_path, pattern):
    empty_files = {"part-0.json": "", "part-1.csv": "text,head,tail,relation\n", "part-2.json": "[]"}
    for name, content in (empty_files | {"_SUCCESS": "", "_committed_1": '{"added": []}'}).items():
        (tmp_path / name).write_text(content)
    pq.write_table(pa.Table.from_pylist([build_record()])[:0], tmp_path / "part-3.parquet")
    with pytest.raises(InputError, match="no records"):
        read_corpus(tmp_path / pattern)
    write([build_record()], "part-4.jsonl")
    assert get_column(read_corpus(tmp_path / pattern), "id") == ["part-4:1"]


def test_an_empty_path_does_not_read_the_working_directory(write, tmp_path, monkeypatch):
    write([build_record()], "corpus.jsonl")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="empty string"):
        read_corpus("")


@pytest.mark.parametrize(
    "rows",
    [
        ["1,   Ann met Bo, 2, 5, 10, 12, met", '2, "Ann, and Bo", 0, 3, 9, 11, met'],
        ['"1, a",   Ann met Bo,   2, 5, 10, 12,  met', "2, Ann met Bo, 0, 3, 8, 10, met"],
        ["1,  Ann met Bo,  0,  3,  8, 10, met", "10, Ann met Bo,  0,  3,  8, 10, met"],  # aligned columns
    ],
)
def test_offsets_in_a_csv_with_a_space_after_each_comma(tmp_path, rows):
    header = "id, text, head_start, head_end, tail_start, tail_end, relation"
    (tmp_path / "corpus.csv").write_text("\n".join([header, *rows]))
    corpus = read_corpus(tmp_path / "corpus.csv")
    for column, expected in ("head_name", "Ann"), ("tail_name", "Bo"), ("relation", "met"):
        assert get_column(corpus, column) == [expected] * 2
