"""Group-by operations on the hashed keys of a sharded corpus. Workers compute them, after a shuffle."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from prrl.corpus import ragged
from prrl.corpus.bags import PAIR_COLUMNS, Bags
from prrl.corpus.hashes import hash_strings
from prrl.distributed.exchange import ROW, gather_columns, shuffle_rows
from prrl.distributed.worker_group import WorkerGroup

# Of each row: the distinct sentences of its bag, and the facts of its ordered pair.
BAG_COUNTS = "bag_size", "pair_facts"
# These span entity pairs: the facts of the row's tail, and the ordered pairs of its sentence.
CORPUS_COUNTS = "tail_facts", "text_pairs"
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


def hash_keys(rows: pa.Table, first_row: int) -> pa.Table:
    """Return ROW, and the hashes of `head_id`, `tail_id`, `text`, `relation` and the unordered `pair`."""
    keys = {
        name: hash_strings(rows[name].combine_chunks()) for name in ("head_id", "tail_id", "text", "relation")
    }
    return pa.table({ROW: np.arange(first_row, first_row + len(rows)), **keys, "pair": _combine_pair(keys)})


def add_pair_keys(rows: pa.Table, first_row: int) -> pa.Table:
    """Append the columns ROW and `pair` of `hash_keys`."""
    keys = {name: hash_strings(rows[name].combine_chunks()) for name in PAIR_COLUMNS}
    rows = rows.append_column(ROW, [np.arange(first_row, first_row + len(rows))])
    return rows.append_column("pair", [_combine_pair(keys)])


def find_bags(keys: WorkerGroup[pa.Table]) -> Bags:
    """Return what `group_bags` would for the whole table."""
    [first_rows] = gather_columns(_map_groups(keys, "pair", _find_first_rows), ["first_row"]).values()
    bag_of_row = (np.cumsum(first_rows == np.arange(len(first_rows))) - 1)[first_rows]
    return Bags(np.argsort(bag_of_row, kind="stable"), ragged.compute_offsets(np.bincount(bag_of_row)))


def count_groups(keys: WorkerGroup[pa.Table]) -> WorkerGroup[pa.Table]:
    """Return shuffled tables of ROW, `pair`, BAG_COUNTS and CORPUS_COUNTS."""
    return _map_groups(_map_groups(keys, "text", _count_text_pairs), "tail_id", _count_facts)


def count_mirrored_facts(keys: WorkerGroup[pa.Table], relations: list[str]) -> np.ndarray:
    """Return [2, relation]: the facts between two entities, and those that are also listed reversed."""
    return np.sum(shuffle_rows(keys, "pair").run_all(_count_mirrored_facts, relations), axis=0)


def _combine_pair(hashes: dict[str, np.ndarray]) -> np.ndarray:
    return ((hashes["head_id"] + hashes["tail_id"]) >> 1).astype(np.int64)  # stored selectors depend on this


def _map_groups(
    keys: WorkerGroup[pa.Table], key: str, task: Callable[[pa.Table], pa.Table]
) -> WorkerGroup[pa.Table]:
    return shuffle_rows(keys, key).derive_group(task)


def _combine_hashes(keys: pa.Table, *names: str) -> np.ndarray:
    combined = np.zeros(len(keys), np.uint64)
    for name in names:
        combined = combined * _MULTIPLIER + keys[name].to_numpy()
    return combined


def _number_groups(keys: pa.Table, *names: str) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's group, numbered in order of first appearance, and each group's first index."""
    groups = pa.array(_combine_hashes(keys, *names)).dictionary_encode().indices.to_numpy()
    return groups, np.flatnonzero(np.diff(np.maximum.accumulate(groups), prepend=-1))


def _count_members(groups: np.ndarray, members: np.ndarray) -> np.ndarray:
    """For each row, count the indices in `members` that are in its group."""
    return np.bincount(groups[members]).astype(np.int32)[groups]


def _find_first_rows(keys: pa.Table) -> pa.Table:
    bags, first = _number_groups(keys, "head_id", "tail_id", "relation")
    return pa.table({ROW: keys[ROW], "first_row": keys[ROW].to_numpy()[first][bags]})


def _count_text_pairs(keys: pa.Table) -> pa.Table:
    (texts, _), (_, pairs) = _number_groups(keys, "text"), _number_groups(keys, "text", "head_id", "tail_id")
    return keys.append_column("text_pairs", pa.array(_count_members(texts, pairs)))


def _count_facts(keys: pa.Table) -> pa.Table:
    bags, facts = _number_groups(keys, "head_id", "tail_id", "relation")
    counts = {
        "bag_size": _count_members(bags, _number_groups(keys, "text", "head_id", "tail_id", "relation")[1]),
        "pair_facts": _count_members(_number_groups(keys, "head_id", "tail_id")[0], facts),
        "tail_facts": _count_members(_number_groups(keys, "tail_id")[0], facts),
    }
    return pa.table({name: keys[name] for name in (ROW, "pair", "text_pairs")} | counts)


def _count_mirrored_facts(keys: pa.Table, relations: list[str]) -> np.ndarray:
    facts = keys.take(_number_groups(keys, "head_id", "tail_id", "relation")[1])
    facts = facts.filter(pc.not_equal(facts["head_id"], facts["tail_id"]))
    labels = pc.index_in(facts["relation"], pa.array(hash_strings(pa.array(relations)))).to_numpy()
    is_mirrored = pc.is_in(
        _combine_hashes(facts, "tail_id", "head_id", "relation"),
        pa.array(_combine_hashes(facts, "head_id", "tail_id", "relation")),
    )
    return np.array([np.bincount(labels, weights, len(relations)) for weights in (None, is_mirrored)])
