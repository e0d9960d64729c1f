import numpy as np
import pyarrow as pa
import pytest

from prrl.corpus.bag_shards import split_bag_shards


@pytest.mark.parametrize("bag_sentences", [np.inf, 16])
def test_workers_read_equal_amounts_beside_a_huge_bag(bag_sentences):
    heads = ["huge"] * 2000 + [f"h{number}" for number in range(3000)]
    rows = pa.table({"head_id": heads, **{name: ["x"] * 5000 for name in ("tail_id", "relation", "text")}})
    shards = split_bag_shards(rows, ["NA", "x"], workers=2, blocks=64, bag_sentences=bag_sentences)
    first, second = (np.minimum(np.diff(shard.offsets), bag_sentences).sum() for shard in shards)
    assert first == pytest.approx(second, rel=0.05)
    assert sorted(np.concatenate([shard.row_ids for shard in shards])) == list(range(5000))
