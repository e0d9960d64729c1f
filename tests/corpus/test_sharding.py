import numpy as np
import pyarrow as pa
import pytest

from prrl.corpus.read import read_corpus, read_sharded_corpus
from prrl.corpus.sharding import ShardedTable
from prrl.datasets.relations import generate_corpus
from prrl.distributed.worker_group import LocalRuntime
from prrl.io.values import to_records
from prrl.utils.errors import InputError


def use_small_blocks(monkeypatch):
    """Put about one record in each block."""
    monkeypatch.setattr("prrl.io.json_records.BLOCK_BYTES", 40)
    monkeypatch.setattr("prrl.io.delimited.BATCH_ROWS", 1)
    monkeypatch.setattr("prrl.io.records.BATCH_ROWS", 1)


def get_contents(corpus):
    return corpus.rows.to_pylist(), to_records(corpus.fields), corpus.origins.to_pylist(), corpus.sources


def test_block_size_does_not_change_the_corpus(any_format, monkeypatch):
    expected = get_contents(read_corpus(any_format))
    use_small_blocks(monkeypatch)
    assert get_contents(read_corpus(any_format)) == expected


def test_blocks_that_differ_are_read_as_one_file(write, monkeypatch):
    """Only the last record shows that ends are inclusive, that `Other` is a relation, and where ids are."""
    path = write(
        [
            {"text": "Ann met Bo", "h": "Ann", "t": "Bo", "relation": "Other", "n": 2**60 + 1},
            {"text": 1984, "h": "1984", "t": "1984", "relation": "r", "n": 0.5},
            {"text": "Cy or Di", "h": {"name": "Cy", "pos": [0, 1]}, "t": "Di", "relation": "NA", "id": "x"},
        ]
    )
    expected = read_corpus(path)
    use_small_blocks(monkeypatch)
    sharded = read_sharded_corpus(LocalRuntime(), path)
    assert len(sharded.partitions) == 3
    assert get_contents(sharded.collect()) == get_contents(expected)
    assert expected.rows["relation"].to_pylist() == ["Other", "r", "NA"]
    assert expected.rows["id"].to_pylist() == ["corpus:1", "corpus:2", "x"]
    assert (expected.sources[0].spans, to_records(expected.fields)[0]["n"]) == (
        "characters-inclusive",
        2**60 + 1,
    )


def test_bare_names_stay_usable_beside_an_object_in_another_block(write, monkeypatch):
    bare = {"text": "Ann met Bo", "h": "Ann", "t": "Bo", "relation": "r"}
    use_small_blocks(monkeypatch)
    assert read_corpus(write([bare, bare, bare | {"h": {"text": "Ann"}}])).usable[:2].all()


def test_a_long_integer_stays_exact_after_a_block_of_floats(write, monkeypatch):
    records = [
        {"text": "a b", "h": "a", "t": "b", "relation": "r", "x": {"y": [n]}} for n in (0.5, 2**60 + 1)
    ]
    use_small_blocks(monkeypatch)
    assert to_records(read_corpus(write(records)).fields) == records


def test_an_error_in_a_later_block_names_the_record(write, monkeypatch):
    use_small_blocks(monkeypatch)
    good = {"text": "Ann met Bo at last", "triple_list": [["Ann", "r", "Bo"]]}
    with pytest.raises(InputError, match=r"corpus\.jsonl, record 3: it does not follow the format of CasRel"):
        read_corpus(write([good, good, {"text": "a", "triple_list": [["a"]]}]))


def test_sharded_table_matches_the_arrow_table(monkeypatch):
    monkeypatch.setattr("prrl.corpus.sharding.BATCH_ROWS", 7)
    table, rng = read_corpus(generate_corpus(60).records).rows, np.random.default_rng(0)
    mask = (rng.random(60) < 0.5) & (np.arange(60) > 15)
    rows, table = ShardedTable.from_table(table).filter(mask), table.filter(mask)
    for indices in rng.integers(len(table), size=40), np.empty(0, np.int64):
        assert rows.take(indices).equals(table.take(indices))
    assert rows.gather_column("id").equals(table["id"])
    assert not any(map(pa.types.is_large_string, rows.group_keys.schema.types))
