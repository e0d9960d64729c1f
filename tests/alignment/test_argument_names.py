from prrl.alignment.argument_names import SAMPLE_SIZE, sample_argument_names
from prrl.corpus.read import read_corpus
from prrl.corpus.sharding import ShardedTable


def sample_names(facts):
    records = [{"text": f"{h} and {t}", "head": h, "relation": r, "tail": t} for h, r, t in facts]
    return sample_argument_names(ShardedTable.from_table(read_corpus(records).rows))


def test_each_relation_has_distinct_sorted_names_and_the_null_relation_has_none():
    facts = [*((f"P{index % 5}", "born", f"T{index}") for index in range(6)), ("Cy", "NA", "Di")]
    assert sample_names(facts) == {
        "born": {"head": ["P0", "P1", "P2", "P3", "P4"], "tail": ["T0", "T1", "T2", "T3", "T4", "T5"]}
    }
    assert sample_names(facts[-1:]) == {}


def test_the_sample_is_limited_and_independent_of_row_order():
    facts = [(f"P{index}", "born", "Oslo") for index in range(100)]
    assert len(sample_names(facts)["born"]["head"]) == SAMPLE_SIZE
    assert sample_names(facts) == sample_names(facts[::-1])


def test_a_role_with_few_entities_has_no_names():
    facts = [*(("Ann", "has", f"D{index}") for index in range(5)), ("Bo", "wed", "Cy")]
    assert sample_names(facts) == {
        "has": {"head": [], "tail": ["D0", "D1", "D2", "D3", "D4"]},
        "wed": {"head": [], "tail": []},
    }
