import io
import json

import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.io import json_records
from prrl.io.records import read_records, read_table
from prrl.io.values import to_records
from prrl.utils.errors import InputError

texts = st.text('a"\\{}[],:\né北🙂', max_size=6) | st.just("2020-01-02")
scalars = st.booleans() | st.integers() | texts | st.floats(allow_nan=False, allow_infinity=False)
keys = st.sampled_from(["a", "b", "x.y", ""])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6
)
record_lists = st.lists(st.dictionaries(keys, values, min_size=1), min_size=2, max_size=8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """A file that is read in blocks so small that records cross them and their types differ."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_records, "BLOCK_BYTES", 64)
        patch.setattr(json_records, "_SAMPLE_RECORDS", 1)
        yield tmp_path_factory.mktemp("json") / "records.json"


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(record_lists, st.sampled_from(["lines", "array", "wrapped"]), st.booleans())
def test_records_match_the_json_module_and_fit_parquet(path, records, layout, indented):
    style = {"indent": 1 if indented else None, "ensure_ascii": indented}
    documents = {"lines": records, "array": [records], "wrapped": [{"data": records}]}[layout]
    path.write_bytes("\n".join(json.dumps(document, **style) for document in documents).encode())
    table = read_table(path)
    assert to_records(table) == records == [record for _, record in read_records(path)]
    pq.write_table(table, io.BytesIO())


def test_a_truncated_array_is_rejected(path):
    content = json.dumps([{"text": 'a "b" ]}', "h": {"pos": [0, 1]}}] * 3)
    for end in range(len(content)):
        path.write_text(content[:end])
        with pytest.raises(InputError):
            read_table(path)


def test_nan_and_lone_surrogates(path):
    path.write_text('{"a": NaN, "b": "x\\ud83d"}\n{"a": 1.5, "b": "\\ude42"}')
    assert to_records(read_table(path)) == [{"b": "x\ufffd"}, {"a": 1.5, "b": "\ufffd"}]


@pytest.mark.parametrize("record", [{"a": [{"b": 1}], "c": [{"d": 2}]}, {"a": [{"b": 1}], "c": []}])
def test_one_record_that_starts_with_a_list_is_not_unwrapped(path, record):
    path.write_text(json.dumps(record, indent=1))
    assert list(read_records(path)) == [("line 1", record)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"a": 1}\n{"a": [1,', "line 2: not valid JSON .* cut off"),
        ('{"a": 1}\n\n{"a": 1,}\n', "line 3: not valid JSON"),
        ('{"a": 1}\n{"a": "x}\n{"a": 1}\n', "line 2: not valid JSON .* Unterminated string"),
        ('{"a": 1}\n[1]\n', "line 2: expected a JSON object"),
        ('{"a": 1}\nnull\n', "line 2: expected a JSON object"),
        ('[{"a": 1},\n{"a": 2},\n{"a": 3,}]', "line 3: not valid JSON"),
        ('[{"a": 1},\n7,\n{"a": 3}]', "line 2: expected a JSON object"),
        ('[{"a": 1},\n{"a": ', "line 2: the JSON is never closed"),
        ("[[1, 2]]", "line 1: expected a JSON object"),
        (b'{"a": "x"}\n' * 200 + b'{"a": "\xe9"}', "line 201: this is not UTF-8"),
        ('{"a": 1}\n{"a": ' + "[" * 100 + "]" * 100 + "}", "line 2: it is nested deeper than the limit"),
    ],
)
def test_malformed_json_names_the_line(path, content, message):
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    with pytest.raises(InputError, match=rf"records\.json, {message}"):
        read_table(path)
