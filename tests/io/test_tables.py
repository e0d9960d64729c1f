import csv
import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prrl.io.tables import unescape_formulas, write_table
from prrl.utils.errors import InputError

FORMULAS = ["=1+1", "+1", "-2+3", "@SUM(A1)", "\t=1", "  =1", "'-12"]
PLAIN = ["007", "NA", 'a, "b"\tc\nd', "a\r=b", "北京 = 1"]
TABLE = pa.table({"text": FORMULAS + PLAIN, "score": [-0.5] * 12})


@pytest.mark.parametrize(("name", "separator"), [("t.csv", ","), ("t.TSV", "\t"), ("t.csv.gz", ",")])
def test_formulas_stay_text_and_nothing_else_changes(tmp_path, name, separator):
    write_table(TABLE, tmp_path / name)
    with (gzip.open if name.endswith(".gz") else open)(
        tmp_path / name, "rt", newline="", encoding="utf-8"
    ) as file:
        rows = list(csv.DictReader(file, delimiter=separator))
    assert [row["text"] for row in rows] == [f"'{text}" for text in FORMULAS] + PLAIN
    assert unescape_formulas(pa.array(row["text"] for row in rows)).to_pylist() == FORMULAS + PLAIN
    assert {row["score"] for row in rows} == {"-0.5"}


def test_json_lines_and_parquet_hold_the_exact_text(tmp_path):
    write_table(TABLE, tmp_path / "t.jsonl")
    write_table(TABLE, tmp_path / "t.parquet")
    assert [
        json.loads(line) for line in (tmp_path / "t.jsonl").read_bytes().splitlines()
    ] == TABLE.to_pylist()
    assert pq.read_table(tmp_path / "t.parquet") == TABLE


def test_an_empty_table_keeps_its_header(tmp_path):
    write_table(TABLE[:0], tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "text,score\n"


def test_an_unknown_extension_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"end the name with \.csv"):
        write_table(TABLE, tmp_path / "t.xlsx")
