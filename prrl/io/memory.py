"""Converts Arrow tables, pandas and Polars frames and Hugging Face datasets to plain Arrow tables."""

from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from prrl.io.values import is_list, to_array
from prrl.utils.errors import InputError


def is_table(source: object) -> bool:
    return (hasattr(source, "__arrow_c_stream__") and hasattr(source, "columns")) or _is_dataset(source)


def convert_table(source: Any) -> pa.Table:
    """Return a table that supports `take` and Parquet, with class labels decoded and unique column names."""
    table, features = _to_arrow(source), {}
    if metadata := (table.schema.metadata or {}).get(b"huggingface"):
        features = orjson.loads(metadata).get("info", {}).get("features", {})
    columns = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in columns:
            raise InputError(f"two columns are called {name!r}; rename one")
        if b'"ClassLabel"' in orjson.dumps(features.get(name)):
            column = _decode_class_labels(column.combine_chunks(), features[name])
        columns[name] = column if _is_storable(column) else to_array(column.to_pylist())
    return pa.table(columns)


def _is_dataset(source: object) -> bool:
    return hasattr(source, "features") and hasattr(source, "num_rows")


def _to_arrow(source: Any) -> pa.Table:
    if hasattr(source, "iloc"):
        index_names = [name for name in source.index.names if name is not None and name not in source]
        frame = source.reset_index(index_names) if index_names else source
        # Arrow rejects complex numbers, and object columns of mixed types.
        columns = [
            to_array(series.where(series.notna(), None).tolist())
            if series.dtype in (object, complex)
            else pa.array(series)
            for _, series in frame.items()
        ]
        return pa.table(columns, names=[str(name) for name in frame.columns])
    if _is_dataset(source):
        return source.with_format("arrow")[:].replace_schema_metadata(source.features.arrow_schema.metadata)
    return source.to_arrow() if hasattr(source, "to_arrow") else pa.table(source)


def _decode_class_labels(column: pa.Array, feature: Any) -> pa.Array:
    """Replace the indices of Hugging Face's ClassLabel features by their names; -1 means unlabelled."""
    if is_list(column.type):
        item_feature = feature[0] if isinstance(feature, list) else feature.get("feature", {})
        offsets = np.cumsum([0, *pc.list_value_length(column).fill_null(0).to_numpy()])
        items = _decode_class_labels(column.flatten(), item_feature)
        return pa.ListArray.from_arrays(offsets, items, mask=column.is_null())
    if pa.types.is_struct(column.type):
        features = feature.get("feature", feature)  # a Sequence of objects is stored as an object of lists
        fields = [
            _decode_class_labels(field, {"feature": features.get(name, {})} | features.get(name, {}))
            for name, field in zip(column.type.names, column.flatten(), strict=True)
        ]
        return pa.StructArray.from_arrays(fields, column.type.names, mask=column.is_null())
    if not (pa.types.is_integer(column.type) and (names := feature.get("names"))):
        return column
    if (largest := pc.max(column).as_py() or 0) >= len(names):
        raise InputError(f"the class label {largest} is not among the {len(names)} names of its ClassLabel")
    return to_array(names).take(pc.if_else(pc.less(column, 0), None, column))


def _is_storable(column: pa.ChunkedArray) -> bool:
    import pyarrow.parquet as pq  # slow to import

    sample = pa.table({"column": column[:1]})
    try:
        pq.write_table(sample.take(np.arange(len(sample))), pa.MockOutputStream())
    except pa.ArrowException:
        return False
    return True
