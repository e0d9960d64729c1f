import gzip

import pytest

from prrl.io.line_blocks import read_json_lines, read_lines, split_line_blocks
from prrl.utils.errors import InputError


@pytest.mark.parametrize("size", [1, 4, 1000])
def test_line_numbers_do_not_depend_on_line_ends_or_block_size(tmp_path, size):
    path = tmp_path / "a.txt.gz"
    path.write_bytes(gzip.compress("\ufeffé\rtwo\r\n\rfour\nfive".encode()))
    lines = [line for first, lines in split_line_blocks(path, size) for line in enumerate(lines, first)]
    assert lines == list(enumerate(["é".encode(), b"two", b"", b"four", b"five"], 1))
    assert list(read_lines(path)) == [
        ("line 1", "é"),
        ("line 2", "two"),
        ("line 4", "four"),
        ("line 5", "five"),
    ]


def test_invalid_utf8_names_the_line(tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b'{}\n\n{"a": "caf\xe9"}\n')
    with pytest.raises(InputError, match="line 3: this is not UTF-8"):
        list(read_json_lines(tmp_path / "a.jsonl"))


def test_a_line_over_the_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("prrl.io.line_blocks.MAX_RECORD_BYTES", 20)
    (tmp_path / "a.txt").write_text("one\ntwo\n" + "x" * 20 + "\n" + "y" * 21 + "\n")
    with pytest.raises(InputError, match="line 4: it is larger than the limit"):
        list(split_line_blocks(tmp_path / "a.txt", 10))
