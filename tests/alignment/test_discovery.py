import pytest

from prrl.alignment.discovery import EntityDiscovery
from prrl.alignment.entity_types import RelationTypes
from tests.alignment.candidate_rows import find_candidate_rows
from tests.alignment.samples import build_span_finder

find_spans = build_span_finder(
    dict.fromkeys(["Ada Quill", "Cy Quill", "Quill", "Frank Church", "Church", "Bo Tarn"], "PER")
    | dict.fromkeys(["Tarn", "Oslo", "Baden Baden"], "LOC")
    | dict.fromkeys(["Orbit Ltd", "Tarn Glass Works", "TGW", "Report"], "ORG")
)
ARGUMENT_NAMES = {
    "born_in": {"head": ["Ada Quill", "She"], "tail": ["Oslo"] * 10 + ["Orbit Ltd"]},
    "born_on": {"head": ["Ada Quill"], "tail": ["3 May 1901", "1950"]},
    "trade": {"head": ["Ada Quill"], "tail": ["chemist"]},
}


def find_pairs(document, entities=None, argument_names=ARGUMENT_NAMES, relations=()):
    types = RelationTypes.infer(["NA", *argument_names, *relations], argument_names, find_spans)
    documents = [{"text": document} if isinstance(document, str) else document]
    rows = find_candidate_rows(documents, entities, EntityDiscovery(find_spans, types))
    return [f"{row['head_id']}>{row['tail_id']}" for row in rows.to_pylist()]


def test_a_role_has_the_frequent_types_of_its_sample():
    assert RelationTypes.infer([], ARGUMENT_NAMES, find_spans).types == {
        "born_in": ({"PER"}, {"LOC"}),
        "born_on": ({"PER"}, {"DATE"}),
        "trade": ({"PER"}, set()),
    }
    lower_case = {"born_in": {"head": ["ada_quill"], "tail": ["oslo"]}}
    assert RelationTypes.infer([], lower_case, find_spans).types == {"born_in": ({"PER"}, {"LOC"})}


def test_only_pairs_whose_types_fit_a_relation_are_candidates():
    text = "Ada Quill of Orbit Ltd was born in Tarn, near Oslo, on 28 November 1950, the first of 12."
    assert find_pairs(text) == ["Ada Quill>Tarn", "Ada Quill>Oslo", "Ada Quill>1950-11-28"]
    assert not find_pairs("Tarn is near Oslo.")


def test_a_number_is_a_tail_in_its_canonical_form():
    names = {"population": {"head": ["Oslo"], "tail": ["12,000"]}}
    assert find_pairs("In 1950 Tarn had 1.2 million people.", argument_names=names) == ["Tarn>1200000"]


def test_a_relation_without_a_sample_takes_any_types():
    text = "Tarn joined Oslo in 1950."
    assert find_pairs(text, relations=["near"]) == ["Tarn>Oslo", "Oslo>Tarn", "Oslo>1950", "Tarn>1950"]
    assert find_pairs(text, argument_names={}, relations=["near"]) == ["Tarn>Oslo", "Oslo>Tarn"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ada Quill sang. Quill left Tarn. She saw Oslo.", ["Ada Quill>Tarn", "Ada Quill>Oslo"]),
        ("Frank Church sang. Church left Tarn. He saw Oslo.", ["Frank Church>Tarn", "Frank Church>Oslo"]),
        ("Ada Quill said that Quill left Tarn.", ["Ada Quill>Tarn"]),
        ("Ada Quill moved to Baden Baden. She saw Oslo.", ["Ada Quill>Baden Baden", "Ada Quill>Oslo"]),
        ("Cy Quill sang. Mrs. Quill left Tarn.", ["Mrs. Quill>Tarn"]),
        ("Ada Quill met Cy Quill in Oslo. Quill left Tarn.", ["Cy Quill>Oslo", "Ada Quill>Oslo"]),
        ("Bo Tarn sang. Tarn left Oslo. He moved to Tarn.", ["Bo Tarn>Oslo", "Bo Tarn>Tarn"]),
    ],
)
def test_short_forms_and_pronouns_refer_to_recognised_names(text, expected):
    assert find_pairs(text) == expected


def test_an_acronym_refers_to_a_recognised_organisation():
    names = {"seat": {"head": ["Orbit Ltd"], "tail": ["Oslo"]}}
    assert find_pairs("Tarn Glass Works grew. TGW left Oslo.", argument_names=names) == [
        "Tarn Glass Works>Oslo"
    ]


def test_a_title_names_an_unlisted_subject():
    text = "A chemist; born in Tarn; died in 1950. She never saw Oslo."
    expected = ["Ada Quill>Tarn", "Ada Quill>1950", "Ada Quill>Oslo"]
    assert find_pairs({"title": "Ada_Quill (chemist)", "text": text}) == expected
    for title in "Report", "Letters to Ada Quill":
        assert not find_pairs({"title": title, "text": text})


def test_listed_entities_keep_their_ids_and_their_pairs():
    entities = {"Q1": ["Tarn"], "Q2": ["Oslo"], "Q3": ["chemist"], "Q4": ["Ada Quill"], "Q5": ["Orbit"]}
    assert find_pairs("Tarn is near Oslo.", entities) == ["Q1>Q2", "Q2>Q1"]
    assert find_pairs("Bo Tarn was born in Tarn.", entities) == ["Bo Tarn>Q1"]
    assert find_pairs("Bo Tarn is a chemist.", entities) == ["Bo Tarn>Q3"]
    assert find_pairs("Ada Quill sang. Quill was born in 1950.", entities) == ["Q4>1950"]
    assert find_pairs("Ada Quill joined Orbit Ltd.", entities) == ["Q4>Q5", "Q5>Q4"]


def test_a_role_without_a_sample_takes_any_type_but_a_literal_head():
    names = {"near": {"head": [], "tail": []}}
    expected = {"Tarn>Oslo", "Oslo>Tarn", "Tarn>1950", "Oslo>1950"}
    assert set(find_pairs("Tarn was near Oslo in 1950.", argument_names=names)) == expected
