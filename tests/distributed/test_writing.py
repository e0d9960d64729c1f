import pyarrow as pa
import pytest

from prrl.distributed.worker_group import LocalWorkerGroup
from prrl.distributed.writing import PartWriter, write_partitions
from prrl.io.records import read_table
from prrl.io.sources import expand_sources

TABLE = pa.table({"name": list("abcde")})


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("name", ["a.parquet", "a.b.csv.gz", "a.jsonl"])
def test_parts_are_read_back_in_order(tmp_path, name, sharded):
    bounds = [(0, 2), (2, 1), (3, 2)]
    write_partitions(LocalWorkerGroup([TABLE] * 3), pa.Table.slice, bounds, tmp_path / name, sharded=sharded)
    files = expand_sources(tmp_path / name)
    assert len(files) == (3 if sharded else 1)
    assert [value for file in files for value in read_table(file)["name"].to_pylist()] == list("abcde")


def test_the_driver_stores_the_shards_of_a_node_without_the_directory(tmp_path):
    writer = PartWriter(path := tmp_path / "a.jsonl", sharded=True)
    path.rmdir()
    returned = writer.write_part(b"first\n", 0)
    path.mkdir()
    writer.store_part(returned, 0)
    assert writer.write_part(b"second\n", 1) is None
    assert [file.read_text() for file in sorted(path.iterdir())] == ["first\n", "second\n"]
