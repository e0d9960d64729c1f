import pytest

from prrl.alignment.candidates import is_raw_text
from prrl.alignment.pairs import MAX_MENTION_DISTANCE
from prrl.corpus.config import Columns
from prrl.utils.errors import InputError
from tests.alignment.candidate_rows import find_candidate_rows


def get_pairs(rows):
    return [(row["head_id"], row["tail_id"], row["head_start"]) for row in rows.to_pylist()]


def test_each_two_entities_of_a_sentence_in_both_orders(write):
    texts = write("Ann left. Ann met Bo, Jr and Ann.\nBo, Jr left.", "t.txt")
    for names in (
        ["Ann", "Bo, Jr"],
        write("Ann\nBo, Jr\n", "n.txt"),
        write('Name\nAnn\n"Bo, Jr"\n', "n.csv"),
        write('head,relation,tail\nAnn,met,"Bo, Jr"\n', "facts.csv"),
    ):
        rows = find_candidate_rows(texts, names)
        assert get_pairs(rows) == [("Ann", "Bo, Jr", 0), ("Bo, Jr", "Ann", 8)]
        assert rows["problem"].null_count == len(rows)
    assert get_pairs(find_candidate_rows(texts, {"1": ["Ann"], "2": ["Bo"]}))[0] == ("1", "2", 0)


def test_short_forms_and_pronouns_are_paired():
    texts = [{"text": "Ann Lee sang. Lee left Oslo. She saw Rome."}]
    rows = find_candidate_rows(texts, ["Ann Lee", "Oslo", "Rome"])
    assert get_pairs(rows)[::2] == [("Ann Lee", "Oslo", 0), ("Ann Lee", "Rome", 0)]


def test_an_ambiguous_name_is_its_own_id():
    rows = find_candidate_rows([{"text": "Ann left Paris."}], {"1": ["Ann"], "2": ["Paris"], "3": ["Paris"]})
    assert get_pairs(rows) == [("1", "Paris", 0), ("Paris", "1", 9)]


def test_lines_of_a_list_are_not_joined(write):
    assert not find_candidate_rows(
        write("the first line names Ann\nthe next line names Bo\n", "t.txt"), ["Ann", "Bo"]
    )


def test_a_long_list_of_names_gives_pairs_of_neighbours_only(write):
    names = [f"N{number}" for number in range(100)]
    rows = find_candidate_rows(write(", ".join(names), "t.txt"), names)
    assert len(rows) == 2 * sum(100 - distance for distance in range(1, MAX_MENTION_DISTANCE + 1))


def test_facts_with_no_header_are_not_taken_for_names(write):
    with pytest.raises(InputError, match="add the header"):
        find_candidate_rows(write("Ann met Bo.", "t.txt"), write("Ann,met,Bo\nCy,met,Di\n", "facts.csv"))


def test_a_short_form_or_pronoun_has_the_name_of_its_entity():
    texts = [{"text": "Ann Lee sang. Lee left Oslo. She saw Rome."}]
    rows = find_candidate_rows(texts, {"Q1": ["Ann Lee"], "Q2": ["Oslo"], "Q3": ["Rome"]})
    assert rows["head_name"].to_pylist() == ["Ann Lee", "Oslo", "Ann Lee", "Rome"]
    assert rows["tail_name"].to_pylist() == ["Oslo", "Ann Lee", "Rome", "Ann Lee"]
    assert rows["head_end"].to_pylist()[::2] == [3, 3]


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", 'Ann met Bo, who said "no.\nThen, sadly, she left.', True),
        ("a.txt", "[1] Ann met Bo.", True),
        ("a.csv", "subject,text\nQ1,Ann met Bo.\n", True),
        ("a.jsonl", '{"title": "Ann", "body": "Ann met Bo."}\n', True),
        ("a.txt", "sentence\thead\ttail\nAnn met Bo.\tAnn\tBo\n", False),
        ("a.txt", "1 2 Ann Bo met Ann met Bo . ###END###\n", False),
        ("a.jsonl", '{"text": "Ann met Bo.", "head": "Ann", "tail": "Bo"}\n{"text": "Ann\n', False),
        ("a.jsonl", '{"text": "<e1>Ann</e1> met <e2>Bo</e2>."}\n', False),
        ("a.jsonl", '{"text": "Ann met Bo.", "triple_list": [["Ann", "met", "Bo"]]}\n', False),
    ],
)
def test_raw_text_is_told_from_a_corpus(write, name, content, expected):
    path = write(content, name)
    assert is_raw_text(path, Columns()) == is_raw_text(path.parent, Columns()) == expected
    assert not is_raw_text(path, Columns(tail="Ziel"))
