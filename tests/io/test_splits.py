import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from prrl.io.records import detect_container
from prrl.io.splits import split_file
from prrl.io.values import to_records
from prrl.utils.errors import InputError


@pytest.fixture(autouse=True)
def small_splits(monkeypatch):
    monkeypatch.setattr("prrl.io.splits.BLOCK_BYTES", 25)
    monkeypatch.setattr("prrl.io.splits.BATCH_ROWS", 4)


def read_splits(path):
    splits = split_file(path, detect_container(path))
    return [[record for block in split() for record in to_records(block.to_table())] for split in splits]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\n\n"])
def test_byte_ranges_hold_every_line_once(tmp_path, line_end):
    records = [{"text": "é" * (7 * number % 40)} for number in range(30)]
    lines = (f'{{"text": "{record["text"]}"}}' for record in records)
    (path := tmp_path / "a.jsonl").write_bytes(("\ufeff" + line_end.join(lines)).encode())
    splits = read_splits(path)
    assert len(splits) > 10
    assert [record for split in splits for record in split] == records


def test_an_error_in_a_later_range_has_the_line_number_of_the_file(tmp_path):
    (path := tmp_path / "a.jsonl").write_text('{"a": 1}\n\n' * 20 + '{"a": }\n')
    with pytest.raises(InputError, match=r"a\.jsonl, line 41: "):
        read_splits(path)


def test_small_row_groups_are_joined(tmp_path):
    pq.write_table(pa.table({"a": range(10)}), path := tmp_path / "a.parquet", row_group_size=3)
    assert [[record["a"] for record in split] for split in read_splits(path)] == [
        [*range(6)],
        [*range(6, 10)],
    ]


def test_compressed_and_indented_json_have_no_splits(tmp_path):
    (tmp_path / "a.jsonl.gz").write_bytes(gzip.compress(b'{"a": 1}\n' * 20))
    (tmp_path / "b.jsonl").write_text('{\n"a": 1\n}\n' * 20)
    assert read_splits(tmp_path / "a.jsonl.gz") == read_splits(tmp_path / "b.jsonl") == []
