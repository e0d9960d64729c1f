import numpy as np
import pytest

from prrl.corpus.sharding import ShardedTable
from prrl.distributed.worker_group import LocalRuntime
from prrl.extractor.augmentation import generate_rows
from prrl.extractor.config import TrainConfig
from tests.extractor.samples import build_corpus

BIRTHS = [(f"Ann{n} was born in Town{n} .", f"Ann{n}", f"Town{n}", "birthplace") for n in range(30)]


def generate_records(records, confidence=None, hypotheses=None, **settings):
    rows = ShardedTable.from_table(build_corpus(*records).rows)
    return generate_rows(rows, confidence, hypotheses or {}, TrainConfig.load(**settings)).to_pylist()


def is_reversed(record):
    return record["tail_start"] < record["head_start"]


def test_spans_locate_the_names(training_rows):
    generated = generate_rows(ShardedTable.from_table(training_rows), None, {}, TrainConfig()).to_pylist()
    assert len({record["head_id"] for record in generated}) == len(generated) >= 400
    for record in generated:
        for role in "head", "tail":
            assert record["text"][record[f"{role}_start"] : record[f"{role}_end"]] == record[f"{role}_name"]


def test_only_affirmative_sentences_in_the_original_direction_keep_the_label():
    generated = generate_records(BIRTHS)
    negated = [record for record in generated if "was not born" in record["text"]]
    swapped = list(filter(is_reversed, generated))
    assert {record["relation"] for record in negated} == {record["relation"] for record in swapped} == {"NA"}
    names = {record["head_name"] for record in generated if record["relation"] == "birthplace"}
    assert any(name.startswith("Ann") for name in names) and any(name.isalpha() for name in names)


@pytest.mark.parametrize(
    ("relation", "mirrored_count", "expected"),
    [
        ("spouse", 0, {"spouse"}),
        ("P26", 20, {"P26"}),
        ("P26", 0, {"NA"}),
        ("P26", 1, set()),
        ("gene_associated_with_disease", 0, set()),
    ],
)
def test_swapped_arguments_are_labelled_only_if_the_symmetry_is_known(relation, mirrored_count, expected):
    records = [(f"A{n} married B{n} .", f"A{n}", f"B{n}", relation) for n in range(30)]
    records += [(f"B{n} married A{n} .", f"B{n}", f"A{n}", relation) for n in range(mirrored_count)]
    records += [("C married C .", "C", "C", relation)]  # not its own mirror
    assert {record["relation"] for record in filter(is_reversed, generate_records(records))} == expected


def test_a_dropped_sentence_is_no_source():
    records = [*BIRTHS, ("Bo visited Rome .", "Bo", "Rome", "birthplace")]
    texts = [
        " ".join(record["text"] for record in generate_records(records, np.r_[np.ones(30), confidence]))
        for confidence in (0.9, 0.4)
    ]
    assert ["visit" in text for text in texts] == [True, False]


def test_a_name_gives_hypotheses_only_to_a_relation_with_few_facts():
    def count_hypotheses(records):
        return sum("birthplace of" in record["text"] for record in generate_records(records))

    assert count_hypotheses(BIRTHS[:5]) > count_hypotheses(BIRTHS) == 0


def test_with_a_share_of_zero_only_provided_hypotheses_generate_rows():
    assert generate_records(BIRTHS, generated_fraction=0) == []
    generated = generate_records(BIRTHS, None, {"P112": "{tail} founded {head}."}, generated_fraction=0)
    stated = [record for record in generated if record["relation"] != "NA"]
    assert {(record["relation"], is_reversed(record)) for record in stated} == {("P112", True)}


def test_the_rows_depend_on_the_seed_but_not_on_the_partitions(training_rows):
    whole = ShardedTable.from_table(training_rows)
    split = ShardedTable(LocalRuntime(2).create_group(training_rows.slice, [(0, 500), (500,)]))
    first, second, reseeded = (
        generate_rows(rows, None, {}, TrainConfig(seed=seed))
        for rows, seed in [(whole, 0), (split, 0), (whole, 1)]
    )
    assert first == second != reseeded
