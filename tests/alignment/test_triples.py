import pyarrow as pa
import rdflib
from hypothesis import example, given, settings
from hypothesis import strategies as st

from prrl.alignment.triples import read_triples, write_triples

COLUMNS = "head", "relation", "tail", "head_name", "tail_name"
TEXT = st.text(st.sampled_from('aé😀 "\\<>%#.:/_\n\r\t\x00\x7f\x85\u2028'), min_size=1, max_size=6)
IDS = st.builds(str.__add__, st.sampled_from(["", "http://e.org/", "_:", "urn:prrl:entity:", "per:"]), TEXT)


def write_facts(path, *facts):
    write_triples([pa.table(list(zip(*facts, strict=True)), COLUMNS)], path)
    return path


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.tuples(IDS, IDS, IDS, TEXT, TEXT))
@example(("_:a", "per:spouse", "urn:isbn:a", "a", "a"))
def test_any_ids_and_names_are_read_back(tmp_path_factory, fact):
    path = write_facts(tmp_path_factory.getbasetemp() / "facts.nt.gz", fact)
    facts, names = read_triples(path)
    assert [tuple(row.values()) for row in facts.to_pylist()] == [fact[:3]]
    assert {(fact[0], fact[3]), (fact[2], fact[4])} <= set(names)


def test_dates_and_numbers_are_typed_literals_and_iris_are_kept(tmp_path):
    head = "http://example.org/Q1"
    tails = {
        "1950-11-28": "28 November 1950",
        "12": "twelve",
        "1.5": "1.5",
        "1950-02-30": "30 Feb 1950",
        "7": "Bo",
    }
    path = write_facts(
        tmp_path / "facts.nt", *((head, "r", tail, "She", name) for tail, name in tails.items())
    )
    assert {value.n3() for value in rdflib.Graph().parse(path).objects(rdflib.URIRef(head))} == {
        f'"1950-11-28"^^<{rdflib.XSD.date}>',
        f'"12"^^<{rdflib.XSD.integer}>',
        f'"1.5"^^<{rdflib.XSD.decimal}>',
        '"1950-02-30"',
        "<urn:prrl:entity:7>",
    }
    assert read_triples(path)[0]["tail_id"].to_pylist() == list(tails)
