"""Arrow's schema unification, with JSON text as the fallback for types that it cannot merge."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

import pyarrow as pa

from prrl.io.values import JSON, TEXT, collect_field_names, to_json_array, to_values

MAX_OFFSET = 2**31 - 2


def concat_tables(tables: Sequence[pa.Table]) -> pa.Table:
    """Concatenate tables that may differ in columns and types, without losing a value."""
    if any(table.schema != tables[0].schema for table in tables):
        types = unify_types([table.schema for table in tables])
        types |= {name: JSON for table in tables for name in find_lossy_columns(table, types)}
        tables = [cast_table(table, types) for table in tables]
    return join_tables(tables) if tables else pa.table({})


def join_tables(tables: Iterable[pa.Table]) -> pa.Table:
    """Concatenate tables of one schema. A column of 2 GB or more gets 64-bit offsets, which `take` needs."""
    table = pa.concat_tables(tables)
    for index, column in enumerate(table.columns):
        if column.nbytes > MAX_OFFSET:
            table = table.set_column(index, table.column_names[index], column.cast(_widen_type(column.type)))
    return table


def _widen_type(data_type: pa.DataType) -> pa.DataType:
    if pa.types.is_struct(data_type):
        return pa.struct([field.with_type(_widen_type(field.type)) for field in data_type])
    if pa.types.is_list(data_type):
        return pa.large_list(_widen_type(data_type.value_type))
    return TEXT if data_type == pa.string() else data_type


def unify_types(schemas: Sequence[Iterable[pa.Field]]) -> dict[str, pa.DataType]:
    types = [{field.name: field.type for field in schema} for schema in schemas]
    return {name: _unify_type([t[name] for t in types if name in t]) for name in collect_field_names(types)}


def find_lossy_columns(table: pa.Table, types: dict[str, pa.DataType]) -> list[str]:
    """Return the columns that cannot be cast to `types`, such as long integers to floats."""
    names = []
    for name in table.column_names:
        try:
            _cast_column(table[name], types[name])
        except pa.ArrowException:
            names.append(name)
    return names


def cast_table(table: pa.Table, types: dict[str, pa.DataType]) -> pa.Table:
    columns, nulls = dict(zip(table.column_names, table.columns, strict=True)), pa.nulls(len(table))
    return pa.table({name: _cast_column(columns.get(name, nulls), types[name]) for name in types})


def _unify_type(types: list[pa.DataType]) -> pa.DataType:
    decoded = [t.value_type if pa.types.is_dictionary(t) else t for t in types if not pa.types.is_null(t)]
    if decoded and all(map(pa.types.is_struct, decoded)):
        return pa.struct(unify_types(decoded))
    with suppress(pa.ArrowException):
        schemas = [pa.schema({"column": data_type}) for data_type in decoded or types]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return JSON


def _cast_column(column: pa.ChunkedArray, data_type: pa.DataType) -> pa.ChunkedArray | pa.Array:
    if column.type == data_type:
        return column
    if pa.types.is_null(column.type):
        return pa.nulls(len(column), data_type)
    if data_type == JSON:
        return to_json_array(to_values(column))
    if not pa.types.is_struct(data_type):
        return column.cast(data_type)
    fields = pa.table(column.flatten(), names=column.type.names)
    arrays = [
        array.combine_chunks() for array in cast_table(fields, {f.name: f.type for f in data_type}).columns
    ]
    return pa.StructArray.from_arrays(arrays, fields=list(data_type), mask=column.is_null().combine_chunks())
