import numpy as np
import pytest

from prrl.corpus.config import ReadConfig
from prrl.corpus.labels import list_gold_labels
from prrl.corpus.read import read_corpus

PAIR = {"text": "Ann met Bo", "head": "Ann", "tail": "Bo"}


@pytest.mark.parametrize(
    ("labels", "null_relation", "expected"),
    [
        (["a", "NA"], None, ["a", "NA"]),
        (["a", "no_relation", "None", "N/A"], None, ["a", "NA", "NA", "NA"]),
        (["a", "Other"], None, ["a", "NA"]),
        (["NA", "Other"], None, ["NA", "Other"]),
        (["a", " a ", "null"], None, ["a", "a", "null"]),
        (["keine", "Other"], "keine", ["NA", "Other"]),
        ([False, True], None, ["NA", "true"]),
        (["FALSE", "a", "b"], None, ["NA", "a", "b"]),
        ([0, 1], None, ["NA", "1"]),
        ([0, 1], "1", ["0", "NA"]),
        ([0, 1, 2], None, ["0", "1", "2"]),
    ],
)
def test_null_relation(labels, null_relation, expected):
    corpus = read_corpus(
        [PAIR | {"relation": label} for label in labels], ReadConfig(null_relation=null_relation)
    )
    assert corpus.rows["relation"].to_pylist() == expected


def test_annotated_relations_replace_the_distant_label_as_gold():
    lists = [["d"], ["b", "c"], [], ["no_relation"], None]
    corpus = read_corpus([PAIR | {"relation": "a", "anno_relation_list": labels} for labels in lists])
    rows, labels = list_gold_labels(corpus, np.arange(5) > 0)
    assert corpus.rows["relation"].to_pylist() == ["a"] * 5
    assert (rows.tolist(), labels.to_pylist()) == ([0, 0, 2, 3], ["b", "c", "NA", "a"])


def test_annotated_relations_are_the_labels_if_there_is_no_other():
    corpus = read_corpus([PAIR | {"anno_relation_list": labels} for labels in (["b", "c"], [])])
    assert corpus.rows["relation"].to_pylist() == ["b", "c", "NA"]
