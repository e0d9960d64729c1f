import csv
import gzip
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prrl.content.config import FrameConfig
from prrl.content.frames import builder, reader
from prrl.content.frames.reader import read_frames
from prrl.utils.errors import InputError
from tests.content.logs import assert_logs

ROWS = [
    {"id": "007", "name": "NA", "height": 180, "text": "NA is tall."},
    {"id": "8", "name": "Zoë; null", "height": None, "text": ""},
]


def list_facts(frames):
    nodes = frames.facts
    values = [frames.values[value] for value in frames.value[nodes]]
    return list(
        zip([frames.ids[f] for f in frames.fact_frame], frames.get_pointers(nodes), values, strict=True)
    )


def list_texts(frames):
    return [text for shard in frames.texts.shards.run_all(list) for text in shard]


def write_file(tmp_path, name, text):
    (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path / name


def test_every_format_gives_the_same_frames(tmp_path):
    lines = "".join(json.dumps(row) + "\r\n\n" for row in ROWS)
    (tmp_path / "f.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    pq.write_table(pa.Table.from_pylist(ROWS), tmp_path / "f.parquet")
    for name, separator in ("f.csv", ";"), ("f.tsv", "\t"):
        with (tmp_path / name).open("w", newline="", encoding="utf-8-sig") as file:
            csv.writer(file, delimiter=separator).writerows(
                [["ID", "name", "height", "Text"], *map(dict.values, ROWS)]
            )
    write_file(tmp_path, "lines.json", lines)
    write_file(tmp_path, "list.json", json.dumps(ROWS))
    write_file(tmp_path, "wrapped.json", json.dumps({"records": ROWS}))
    for source in *tmp_path.iterdir(), ROWS, pa.Table.from_pylist(ROWS), pd.DataFrame(ROWS):
        frames = read_frames(source)
        assert list_facts(frames) == [
            ("007", "/name", "NA"),
            ("007", "/height", "180"),
            ("8", "/name", "Zoë; null"),
        ]
        assert list_texts(frames) == ["NA is tall.", ""]


def test_nested_lists_nulls_and_escaped_keys():
    record = {"a/b": {"~": [None, "x", [], [1, {"k": False}]]}, "empty": [], "blank": " ", "": 2.50}
    assert list_facts(read_frames([record])) == [
        ("1", "/a~1b/~0/1", "x"),
        ("1", "/a~1b/~0/3/0", "1"),
        ("1", "/a~1b/~0/3/1/k", "false"),
        ("1", "/", "2.5"),
    ]


def test_a_data_frame_may_hold_arrow_lists():
    table = pa.Table.from_pylist([{"tags": ["x", "y"]}])
    assert list_facts(read_frames(table.to_pandas())) == [("1", "/tags/0", "x"), ("1", "/tags/1", "y")]


@pytest.mark.parametrize(
    ("unit", "pointers"),
    [
        ("/events/*", ["/events/0", "/events/1"]),
        ("/events", ["/events/0", "/events/1"]),
        ("/claims/*/*", ["/claims/P1/0", "/claims/P2/0"]),
        ("/events/*/who", ["/events/1/who"]),
    ],
)
def test_units(unit, pointers):
    record = {"events": [{"t": 1}, {"who": "x"}], "claims": {"P1": [{"v": 1}], "P2": [{"v": 2}]}}
    frames = read_frames([record], FrameConfig(unit=unit))
    assert frames.get_pointers(frames.facts) == pointers


def test_texts_join_by_id_or_by_line(tmp_path):
    assert list_texts(read_frames(ROWS, texts=write_file(tmp_path, "t.csv", "id,text\n8,Hello\n"))) == [
        "",
        "Hello",
    ]
    assert list_texts(read_frames(ROWS, texts=write_file(tmp_path, "t.txt", "\r\nSecond\r\n"))) == [
        "",
        "Second",
    ]
    with pytest.raises(InputError, match="1 texts for 2 frames"):
        read_frames(ROWS, texts=write_file(tmp_path, "t.txt", "Only one\n"))
    with pytest.raises(InputError, match="line 2: no frame has the id '7'"):
        read_frames(ROWS, texts=write_file(tmp_path, "t.csv", "id,text\n7,Hello\n"))


def test_wikibio_boxes(tmp_path):
    box = write_file(
        tmp_path, "f.box", "birth_name_1:ada\tbirth_name_2:byron\timage:<none>\turl_1:http://a\n"
    )
    assert list_facts(read_frames(box)) == [("1", "/birth_name", "ada byron"), ("1", "/url", "http://a")]


TURTLE = """@prefix : <http://x/> .
:ann a :Person; :text "Ann has a son."; :child [ :kin "son"; :who :bo ] .
:bo a :Child; :name "Bo"; :mother :ann .
"""


@pytest.mark.parametrize(("extension", "syntax"), [("ttl", "turtle"), ("nt", "nt"), ("rdf", "xml")])
def test_rdf_unfolds_and_cycles_end(tmp_path, extension, syntax):
    from rdflib import Graph

    file = write_file(tmp_path, f"f.{extension}", Graph().parse(data=TURTLE).serialize(format=syntax))
    frames = read_frames(file)
    assert (frames.ids, list_texts(frames)) == (["http://x/ann"], ["Ann has a son."])
    assert [fact[1:] for fact in list_facts(frames)] == [
        ("/child/0/kin/0", "son"),
        ("/child/0/who/0/@id", "http://x/bo"),
        ("/child/0/who/0/mother/0/@id", "http://x/ann"),
        ("/child/0/who/0/name/0", "Bo"),
        ("/child/0/who/0/type/0/@id", "http://x/Child"),
        ("/type/0/@id", "http://x/Person"),
    ]
    assert read_frames(file, FrameConfig(entity_type="Child")).ids == ["http://x/bo"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        (
            "f.jsonl",
            '{"id": 1, "a": 1}\n{"id": "1", "a": 2}',
            "line 2: the id '1' was already used at line 1",
        ),
        ("f.jsonl", '{"id": 1, "a": 1}\n{"a": 2}', "line 2: it has no 'id'"),
        ("f.jsonl", '{"a": 1, "text": {"en": "x"}}', "line 1: its text must be a string"),
        ("f.jsonl", '{"a":' * 70 + "1" + "}" * 70, "line 1: this frame is nested more than 64"),
        ("f.csv", "id,a", "there are no records"),
        ("f.jsonl", '{"id": 1, "a": null}', "the records hold no facts"),
        ("f.ttl", "<a> <b", "not valid RDF"),
    ],
)
@pytest.mark.parametrize("part_bytes", [1, 1000])
def test_bad_files_name_their_cause(tmp_path, monkeypatch, name, text, message, part_bytes):
    monkeypatch.setattr("prrl.io.json_records.BLOCK_BYTES", part_bytes)
    with pytest.raises(InputError, match=message) as error:
        read_frames(write_file(tmp_path, name, text))
    assert error.value.file == tmp_path / name


@pytest.mark.parametrize(
    ("written", "standard"),
    [
        (["28/11/1950", "01/02/1950", "unknown"], ["1950-11-28", "1950-02-01", "unknown"]),
        (["11/28/1950", "1/2/1950"], ["1950-11-28", "1950-01-02"]),
        (["01.02.1950", "1950/3/4"], ["1950-02-01", "1950-03-04"]),
        (["1,234.50", "1,000", "1.5E+02", "１２"], ["1234.5", "1000", "150", "12"]),
        (["1.234,5", "1.000", "1\xa0000,25"], ["1234.5", "1000", "1000.25"]),
        (["3.10", "3.1", "0,250"], ["3.10", "3.1", "0.25"]),
        (["007", "1e5", "555-1234", "2-1"], ["007", "1e5", "555-1234", "2-1"]),
    ],
)
def test_spreadsheet_notations(written, standard):
    assert [value for *_, value in list_facts(read_frames([{"a": written}]))] == standard


def test_an_ambiguous_date_is_not_guessed(caplog):
    with assert_logs(caplog, "01/02/1950 may be 1950-02-01 or 1950-01-02.*day_first.*born"):
        assert list_facts(read_frames([{"born": "01/02/1950"}]))[0][2] == "01/02/1950"
    assert (
        list_facts(read_frames([{"born": "01/02/1950"}], FrameConfig(day_first=False)))[0][2] == "1950-01-02"
    )


@pytest.mark.parametrize(
    ("key", "written", "warning", "default_value", "setting", "expected"),
    [
        (
            "size",
            "12.000",
            "12.000 may be 12.000 or 12000, and is read as 12.000",
            "12.000",
            {"decimal_mark": ","},
            "12000",
        ),
        (
            "birthDate",
            18595,
            "18595 may be 1950-11-28 or 18595",
            "18595",
            {"serial_dates": True},
            "1950-11-28",
        ),
    ],
)
def test_ambiguous_notation_warnings_name_their_setting(
    key, written, warning, default_value, setting, expected, caplog
):
    with assert_logs(caplog, f"{warning}.*frames.{next(iter(setting))}"):
        assert list_facts(read_frames([{key: written}]))[0][2] == default_value
    assert list_facts(read_frames([{key: written}], FrameConfig(**setting)))[0][2] == expected


def test_unambiguous_values_are_normalized():
    record = {"candidate": 18595, "born": [1950, 1961], "coverage": ["0.250", "1.500"], "pay": "12,000"}
    expected = [value for *_, value in list_facts(read_frames([record], FrameConfig(serial_dates=True)))]
    assert expected == ["18595", "1950", "1961", "0.250", "1.500", "12000"]


def test_size_limits(monkeypatch, tmp_path):
    monkeypatch.setattr("prrl.content.frames.rdf.MAX_FILE_MB", 1)
    for name, megabytes in ("f.jsonl", 17), ("f.nt", 2):
        with pytest.raises(InputError, match="larger than"):
            read_frames(write_file(tmp_path, name, " " * (megabytes << 20)))
    monkeypatch.setattr(builder, "MAX_NODES", 10)
    with pytest.raises(InputError, match="record 2: this frame has more than"):
        read_frames([{"a": [1] * 9}, {"a": [1] * 11}])
    with pytest.raises(InputError, match="record 1: its text is longer than"):
        read_frames([{"a": 1, "text": "x" * (reader.MAX_TEXT_CHARACTERS + 1)}])


def test_a_typed_number_has_no_notation():
    frames = read_frames([{"a": 1.234, "b": "1.234"}], FrameConfig(decimal_mark=","))
    assert [value for *_, value in list_facts(frames)] == ["1.234", "1234"]


@pytest.mark.parametrize(
    ("rows", "ids", "message"),
    [
        ("Total;3,5", ["a", "b"], "line 4: the row 'Total' was left out"),
        ("Subtotal;3,5\nc;1\nd;1\nSubtotal;2\nGrand total:;5,5", ["a", "b", "c", "d"], "line 8: .* left out"),
        ("Total (net);3,5", ["a", "b"], "line 4: .* was left out"),
        ("Total sales;3,5", ["a", "b", "Total sales"], "line 4: .* is read as a frame"),
        ("Total;200", ["a", "b", "Total"], "line 4: the row 'Total' is read as a frame"),
    ],
)
def test_a_total_row_is_left_out_only_if_it_is_a_sum(tmp_path, caplog, rows, ids, message):
    with assert_logs(caplog, message):
        assert read_frames(write_file(tmp_path, "f.csv", f"id;price\na;1,5\nb;2\n{rows}\n")).ids == ids


@pytest.mark.parametrize(("amount", "frame_count"), [(30, 2), (99, 3)])
def test_a_total_label_may_follow_a_row_number(tmp_path, amount, frame_count):
    file = write_file(tmp_path, "f.csv", f"id,name,amount\n1,a,10\n2,b,20\n3,Total,{amount}\n")
    assert len(read_frames(file)) == frame_count


def test_rdf_lists_are_whole_and_literals_stay_as_written(tmp_path):
    text = """@prefix : <http://x/> . @prefix xsd: <http://www.w3.org/2001/XMLSchema#> .
    :a :code "007"^^xsd:integer; :empty (); :list ("z" "y" "x" "w" ("v" "u") "z"); :size "3.10"^^xsd:double;
       :time "2001-01-01T10:00:00.000Z"^^xsd:dateTime ."""
    values = [value for *_, value in list_facts(read_frames(write_file(tmp_path, "f.ttl", text)))]
    assert values == ["007", *"zyxwvuz", "3.10", "2001-01-01T10:00:00.000Z"]


def test_rdf_frames_do_not_grow_with_a_hub(tmp_path, caplog):
    lines = [f"<x:{n}> <x:text> 'T'; <x:in> <x:hub> . <x:hub> <x:has> <x:{n}> ." for n in range(250)]
    with assert_logs(caplog, "rdf_max_edges and were not unfolded: x:hub"):
        frames = read_frames(write_file(tmp_path, "f.ttl", "\n".join(lines).replace("x:text", "x:/text")))
    assert len(frames.facts) == len(frames) == 250


def test_a_dense_rdf_graph_is_unfolded_within_a_budget(tmp_path):
    lines = [f"<x:{a}-{i}> <x:to> <x:{a + 1}-{j}> ." for a in range(4) for i in range(12) for j in range(12)]
    frames = read_frames(write_file(tmp_path, "f.ttl", "\n".join(lines)))
    assert np.bincount(frames.fact_frame).max() == 12 + 12**2 + 12**3
