import numpy as np
import pyarrow as pa

from prrl.extractor.transe import TransE


def test_tail_minus_head_points_to_the_relation_even_for_unseen_entities():
    labels = np.arange(300) % 2 + 1
    relations = ["NA", "born_in", "works_for"]
    heads, tails = [f"p{i}" for i in range(300)], [f"{label}.{i % 7}" for i, label in enumerate(labels)]
    facts = pa.table({"head_id": heads, "tail_id": tails, "relation": [relations[label] for label in labels]})
    transe = TransE.fit(facts, relations, size=20, seed=0)

    vectors = transe.get_relation_vectors(facts, labels)
    nearest = np.linalg.norm(vectors[:, None] - transe.relations[1:], axis=2).argmin(1) + 1
    assert (nearest == labels).mean() > 0.95
    unknown_head = pa.table({"head_id": ["nobody"], "tail_id": ["1.0"]})
    assert (transe.get_relation_vectors(unknown_head, np.array([2])) == transe.relations[2]).all()
