"""Writes the per-row files of a cleaning run. The workers build them, one partition at a time."""

from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa

from prrl.api.clean_content import RowColumns, RunContent
from prrl.api.run_files import CLEANED_FILE, NEW_FACTS_FILE, ROWS_FILE, VERDICTS_FILE
from prrl.corpus.schema import Corpus
from prrl.corpus.write import serialize_corpus
from prrl.distributed.worker_group import ObjectRef
from prrl.distributed.writing import write_partitions
from prrl.io.files import map_temporary_file
from prrl.io.tables import write_parquet
from prrl.selector.verdicts import NO_SUGGESTION

ALTERNATIVE_COLUMNS = "alternative_label", "alternative_reversed", "alternative_score"
_FACT_TABLE_ROWS = 50_000


def serialize_verdicts(content: RunContent) -> pa.Buffer:
    """Return the bytes of verdicts.parquet."""
    partitions = content.corpus.partitions
    has_ids = all(partitions.run_all(_has_id_field))
    arguments = ((ref, content.relations, has_ids) for ref in content.columns)
    return map_temporary_file(
        VERDICTS_FILE, partial(write_partitions, partitions, _build_verdict_table, arguments)
    )


def serialize_new_facts(content: RunContent) -> pa.Buffer:
    """Return the bytes of new-facts.parquet."""
    return map_temporary_file(
        NEW_FACTS_FILE, partial(write_parquet, content.iter_new_facts(_FACT_TABLE_ROWS))
    )


def write_rows(directory: Path, content: RunContent, answers: np.ndarray, sharded: bool) -> None:
    """Write corpus.parquet, with what `review` and a change of thresholds need, and cleaned.jsonl."""
    partitions = content.corpus.partitions
    arguments = (
        (ref, local) for ref, [local] in zip(content.columns, content.corpus.rows.split(answers), strict=True)
    )
    write_partitions(partitions, _build_row_table, arguments, directory / ROWS_FILE)
    write_partitions(
        partitions, _serialize_kept_rows, zip(content.columns), directory / CLEANED_FILE, sharded=sharded
    )


def _has_id_field(partition: Corpus) -> bool:
    """Whether the records have a string field `id` that equals the rows' ids."""
    fields = partition.fields
    if "id" not in fields.column_names or fields["id"].type not in (pa.string(), pa.large_string()):
        return False
    return fields["id"].cast(pa.string()).equals(partition.rows["id"])


def _build_verdict_table(
    partition: Corpus, ref: ObjectRef[RowColumns], relations: list[str], has_ids: bool
) -> pa.Table:
    """Return the verdict columns, followed by the records' fields."""
    columns = ref.get()
    suggestion, is_missing = columns["suggestion"], columns["suggestion"] == NO_SUGGESTION
    table = pa.table(
        {
            "id": partition.rows["id"],
            "keep": columns["keep"],
            "score": columns["score"],
            "reason": pa.array(columns["reason"], pa.string()),
            "suggested_relation": pa.array(relations).take(pa.array(suggestion, mask=is_missing)),
            "suggested_reversed": pa.array(
                columns["alternative_reversed"] & (suggestion > 0), mask=is_missing
            ),
            "suggested_score": pa.array(columns["suggestion_score"], mask=is_missing),
        }
    )
    fields = partition.fields.drop_columns("id") if has_ids else partition.fields
    for name, column in zip(fields.column_names, fields.columns, strict=True):
        while name in table.column_names:
            name = f"record_{name}"
        table = table.append_column(name, column)
    return table


def _build_row_table(partition: Corpus, ref: ObjectRef[RowColumns], answers: np.ndarray) -> pa.Table:
    rows, columns = dict(zip(partition.rows.column_names, partition.rows.columns, strict=True)), ref.get()
    origins = {f"origin_{name}": partition.origins[name] for name in partition.origins.column_names}
    stored = {name: columns[name] for name in ("answered", *ALTERNATIVE_COLUMNS)}
    return pa.table(rows | origins | {"answer": answers} | stored)


def _serialize_kept_rows(partition: Corpus, ref: ObjectRef[RowColumns]) -> bytes:
    return b"".join(serialize_corpus(partition.take(np.flatnonzero(ref.get()["keep"]))))
