"""Samples the names of each relation's heads and tails, from which `predict` infers their entity types."""

import numpy as np

from prrl.corpus.bags import group_bags
from prrl.corpus.schema import ROLES, find_indices, list_relations
from prrl.corpus.sharding import ShardedTable

SAMPLE_SIZE, MIN_SAMPLE_SIZE = 30, 5

type ArgumentNames = dict[str, dict[str, list[str]]]
"""Names by relation and role (`head` or `tail`)."""


def sample_argument_names(rows: ShardedTable) -> ArgumentNames:
    """Sample the heads and tails of each relation except the null relation.

    The two roles are sampled and sorted separately, so the result does not record which names form a fact.
    A role with under MIN_SAMPLE_SIZE entities gets no names, since those would give the facts away.

    Args:
        rows: The training rows. Their order and partitions do not affect which entities are sampled.

    Returns:
        For each relation and role, a name of the SAMPLE_SIZE entities whose ids have the lowest hashes.
    """
    keys = rows.group_keys
    relations = list_relations(keys)
    relation_ids = find_indices(keys["relation"], relations)
    sample: ArgumentNames = {relation: {role: [] for role in ROLES} for relation in relations[1:]}
    for role in ROLES:
        entities = group_bags(keys, ["relation", f"{role}_id"]).first_rows
        entities = entities[np.lexsort((keys[f"{role}_id"].to_numpy()[entities], relation_ids[entities]))]
        sorted_ids = relation_ids[entities]
        ranks = np.arange(len(entities)) - np.searchsorted(sorted_ids, sorted_ids)
        is_sampled = (ranks < SAMPLE_SIZE) & (np.bincount(sorted_ids)[sorted_ids] >= MIN_SAMPLE_SIZE)
        table = rows.take(entities[is_sampled & (sorted_ids > 0)], ["relation", f"{role}_name"])
        for relation, name in sorted(zip(*table.to_pydict().values(), strict=True)):
            sample[relation][role].append(name)
    return sample
