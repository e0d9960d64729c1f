import datetime
import gzip
import io
import json
import os
import subprocess
import sys

import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.io.records import read_records, read_table
from prrl.io.sources import expand_sources
from prrl.utils.errors import InputError

RECORDS = [{"name": "Zoë", "tags": ["a", "b"], "size": {"width": 1}}, {"name": "007", "tags": []}]


def list_records(source):
    return [record for _, record in read_records(source)]


def write_workbook(path, **sheets):
    workbook = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = workbook.create_sheet(title)
        for row in rows:
            sheet.append(row)
    workbook.save(path)
    return path


@pytest.mark.parametrize("convert", [list, iter, pd.DataFrame, pl.DataFrame, pa.Table.from_pylist])
def test_in_memory_tables(convert):
    [source] = expand_sources(convert(RECORDS))
    assert list_records(source) == RECORDS


def test_class_labels_are_decoded_in_a_dataset_and_in_its_parquet_file(tmp_path):
    import datasets

    label = datasets.ClassLabel(names=["none", "knows"])
    features = datasets.Features({"one": label, "many": datasets.List(label), "nested": {"label": label}})
    rows = [{"one": index, "many": [1, 0], "nested": {"label": 1}} for index in (0, 1, -1)]
    dataset = datasets.Dataset.from_list(rows, features).select([2, 1, 0])
    dataset.to_parquet(tmp_path / "data.parquet")
    expected = [
        {"one": name, "many": ["knows", "none"], "nested": {"label": "knows"}}
        for name in (None, "knows", "none")
    ]
    assert read_table(dataset).to_pylist() == read_table(tmp_path / "data.parquet").to_pylist() == expected


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(st.text('a0é北 ,"\n', min_size=1), st.integers(-9, 10**12)), min_size=1))
def test_xlsx_round_trip(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "table.xlsx"
    write_workbook(path, notes=[["Read me"]], data=[["A title"], [], ["text", "number"], *rows])
    assert list_records(path) == [{"text": text, "number": str(number)} for text, number in rows]


def test_xlsx_without_a_header_and_with_dates(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", data=[["Ann", datetime.date(1970, 3, 2), 7.0]])
    assert list(read_table(path, header=False).to_pylist()[0].values()) == ["Ann", "1970-03-02", "7"]


def test_xlsx_with_two_tables_is_rejected(tmp_path):
    path = write_workbook(tmp_path / "a.xlsx", train=[["a", "b"], [1, 2]], test=[["a", "b"], [3, 4]])
    with pytest.raises(InputError, match=r"several sheets hold tables \('train', 'test'\)"):
        read_table(path)


def test_a_pipe_can_be_read_twice():
    content = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(RECORDS), content)
    reader, writer = os.pipe()
    with os.fdopen(reader, "rb"):
        os.write(writer, content.getvalue())
        os.close(writer)
        assert list_records(f"/dev/fd/{reader}") == list_records(f"/dev/fd/{reader}") == RECORDS


def test_standard_input():
    code = "from prrl.io.records import read_records; print(*read_records('-'))"
    result = subprocess.run([sys.executable, "-c", code], input="a,b\n1,2\n", capture_output=True, text=True)
    assert result.stdout == "('line 2', {'a': '1', 'b': '2'})\n"


def test_directories_and_globs_give_shards_in_natural_order(tmp_path):
    for number in 10, 2:
        (tmp_path / f"part-{number}.jsonl.gz").write_bytes(gzip.compress(json.dumps({"n": number}).encode()))
    for name in "README.md", "_SUCCESS", ".part-1.jsonl":
        (tmp_path / name).write_text("not data")
    for data in tmp_path, tmp_path / "part-*":
        assert [list_records(source) for source in expand_sources(data)] == [[{"n": 2}], [{"n": 10}]]
    with pytest.raises(InputError, match="no local file matches"):
        expand_sources(tmp_path / "*.csv")


def test_a_directory_that_mixes_splits_is_rejected(tmp_path):
    for name in "train-0.csv", "train-1.csv", "test-0.csv":
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=r"mixes splits \(test, train\)"):
        expand_sources(tmp_path)
    assert len(expand_sources(tmp_path / "train-*")) == 2


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.jsonl", b"\n\n", "the file is empty"),
        ("a.parquet", b"PAR1abc", "not a readable Parquet file"),
        ("a.jsonl.gz", b"\x1f\x8b\x08\x00abc", "cannot be read"),
        ("a.xlsx", b"PK\x03\x04", "not a readable .xlsx workbook"),
        ("a.txt", b'<?xml version="1.0"?><a>1,2</a>', "this is XML"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: {message}"):
        read_table(tmp_path / name)
