import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from prrl.corpus.bags import group_bags
from prrl.corpus.grouping import BAG_COUNTS, CORPUS_COUNTS, count_groups, count_mirrored_facts
from prrl.corpus.sharding import ShardedTable
from prrl.distributed.exchange import gather_columns
from tests.distributed.processes import simulate_processes

PAIR, FACT = ["head_id", "tail_id"], ["head_id", "tail_id", "relation"]


@pytest.mark.parametrize(("process_count", "row_count"), [(1, 200), (3, 200), (5, 9)])
def test_groups_that_span_partitions_match_pandas(monkeypatch, process_count, row_count):
    simulate_processes(monkeypatch, process_count)
    monkeypatch.setattr("prrl.corpus.sharding.BATCH_ROWS", 2)
    rng, values = (
        np.random.default_rng(0),
        dict(zip([*FACT, "text"], ["abcdef", "abcdef", "rs", "tuvw"], strict=True)),
    )
    frame = pd.DataFrame({name: rng.choice(list(letters), row_count) for name, letters in values.items()})
    rows = ShardedTable.from_table(table := pa.table(frame))

    def count_distinct(group, columns):
        return (
            frame[columns].sum(axis=1).groupby([frame[name] for name in group]).transform("nunique").tolist()
        )

    counts = gather_columns(count_groups(rows.key_partitions), [*BAG_COUNTS, *CORPUS_COUNTS])
    assert {name: column.tolist() for name, column in counts.items()} == {
        "bag_size": count_distinct(FACT, ["text"]),
        "pair_facts": count_distinct(PAIR, FACT),
        "tail_facts": count_distinct(["tail_id"], FACT),
        "text_pairs": count_distinct(["text"], PAIR),
    }
    assert rows.bags.bag_of_row.tolist() == group_bags(table).bag_of_row.tolist()
    facts = {(head, tail, relation) for head, tail, relation in frame[FACT].to_numpy() if head != tail}
    mirrored = [[(tail, head, name) in facts for head, tail, r in facts if r == name] for name in "rs"]
    expected = [list(map(len, mirrored)), list(map(sum, mirrored))]
    assert count_mirrored_facts(rows.key_partitions, ["r", "s"]).tolist() == expected
