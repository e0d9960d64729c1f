import csv
import io

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.io.delimited import read_delimited_batches
from prrl.io.records import read_table
from prrl.io.tables import write_table
from prrl.utils.errors import InputError

ROWS = [{"id": "007", "name": "NA", "note": "a, b; c"}, {"id": "8", "name": "null", "note": ""}]


def read_content(tmp_path, text, name="table.csv", **options):
    (tmp_path / name).write_bytes(text.encode())
    [batch] = read_delimited_batches(tmp_path / name, **options)
    return batch


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('id,name,note\n007,NA,"a, b; c"\n8,null,\n', [2, 3]),
        ('\ufeffid,name,note\r\n007,NA,"a, b; c"\r\n8,null,', [2, 3]),
        ('id;name;note\n007;NA;"a, b; c"\n;;\n\n8;null;\n', [2, 5]),
        ("id\tname\tnote\n007\tNA\ta, b; c\n8\tnull\n", [2, 3]),
        ('Staff list,,\n\nid, name, note,\n007, NA, "a, b; c",\n8,null,,\n', [4, 5]),
        ('sep=;\nid;name;note\n007;NA;"a, b; c"\n8;null;\n', [3, 4]),
    ],
)
def test_dialects_give_the_same_rows(tmp_path, text, lines):
    table, line_numbers = read_content(tmp_path, text)
    assert (table.to_pylist(), line_numbers) == (ROWS, lines)


def test_a_cell_may_span_lines(tmp_path):
    table, lines = read_content(tmp_path, 'a,b\n1,"x\ny"\n2,z\n')
    assert (table["b"].to_pylist(), lines) == (["x\ny", "z"], [2, 4])


def test_tsv_without_quoting_or_header(tmp_path):
    table, _ = read_content(tmp_path, '1\t"Go" she said\n2\tno\n', "table.tsv", header=False)
    assert table.to_pydict() == {"column 1": ["1", "2"], "column 2": ['"Go" she said', "no"]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "empty"),
        ("a,b\n1,2\n3,4\n5,6,7\n", "line 4: it has 3 cells"),
        ('a,b\n1,2\n3,"x\n', "line 3: cannot read this row"),
        ("a,b,c\n1,2,3\n4,5", "line 3: the last row is short"),
        ("a,a\n1,2\n", "line 1: two columns"),
    ],
)
def test_a_malformed_table_names_the_line(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_content(tmp_path, text)


@pytest.mark.parametrize(
    "cells",
    [
        ['" Go', "stay", 'home "'],
        ['"Go', "stay", "home"],
        ['"Go"', 'a 5" disk', 'a 3" disk'],
    ],
)
def test_quotation_marks_in_unquoted_tsv_are_text(tmp_path, cells):
    table, _ = read_content(
        tmp_path, "text\tlabel\n" + "".join(f"{cell}\tr\n" for cell in cells), "table.tsv"
    )
    assert table["text"].to_pylist() == cells


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.text('a "\n,;', max_size=6), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_round_trip_keeps_spaces_quotes_and_line_breaks(tmp_path_factory, texts, delimiter):
    content = io.StringIO()
    csv.writer(content, delimiter=delimiter).writerows(
        [["id", "text", "n"], *(["x", text, "1"] for text in texts)]
    )
    name = "table.tsv" if delimiter == "\t" else "table.csv"
    assert (
        read_content(tmp_path_factory.getbasetemp(), content.getvalue(), name)[0]["text"].to_pylist() == texts
    )


def test_formula_escapes_are_removed_only_from_prrl_outputs(tmp_path):
    ids = ["-12", "@ada", "'-1", "'tis"]
    write_table(
        pa.table({"head": ids, "tail": ids, "relation": ids, "score": [1] * 4}), tmp_path / "facts.csv"
    )
    assert read_table(tmp_path / "facts.csv")["tail"].to_pylist() == ids
    assert read_content(tmp_path, "text,n\n'-ish' is a suffix,1\n")[0]["text"].to_pylist() == [
        "'-ish' is a suffix"
    ]


def test_padding_after_delimiters_is_dropped_but_the_first_cell_keeps_its_spaces(tmp_path):
    table, _ = read_content(tmp_path, 'text, note\n  Go, "a, b"\n')
    assert table.to_pylist() == [{"text": "  Go", "note": "a, b"}]


def test_a_quoted_header_shows_that_tsv_is_quoted(tmp_path):
    table, _ = read_content(tmp_path, '"a"\t"b"\n"1\t2\n3"\t"4"\n', "table.tsv")
    assert table.to_pylist() == [{"a": "1\t2\n3", "b": "4"}]
