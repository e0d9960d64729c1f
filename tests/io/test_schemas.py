import numpy as np
import pyarrow as pa
import pytest

from prrl.io.schemas import concat_tables, join_tables
from prrl.io.values import to_records, to_table


@pytest.mark.parametrize("seed", range(20))
def test_concatenation_loses_no_value(seed):
    values = [
        1,
        2**60 + 1,
        0.5,
        "a",
        True,
        [1],
        ["a"],
        [{"a": 1}],
        [{"b": "x"}],
        {"a": 1},
        {"a": "x", "b": [2]},
    ]
    rng = np.random.default_rng(seed)
    records = [
        {key: values[rng.integers(len(values))] for key in rng.permutation(list("uvwxyz"))[:4]} for _ in "abc"
    ]
    assert to_records(concat_tables([to_table([record]) for record in records])) == records


def test_only_columns_that_overflow_get_large_offsets(monkeypatch):
    monkeypatch.setattr("prrl.io.schemas.MAX_OFFSET", 1000)
    long = "x" * 600
    table = join_tables([pa.table({"short": ["x"], "long": [long], "nested": [{"tokens": [long]}]})] * 2)
    nested = pa.struct({"tokens": pa.large_list(pa.large_string())})
    assert table.schema.types == [pa.string(), pa.large_string(), nested]
