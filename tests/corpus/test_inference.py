import pytest

from prrl.corpus.config import ReadConfig
from prrl.corpus.read import read_corpus
from prrl.utils.errors import InputError

PAIR = {"head": "Ann", "tail": "Bo"}


def read_column(records, name, **settings):
    return read_corpus(records, ReadConfig.load(settings)).rows[name].to_pylist()


@pytest.mark.parametrize(
    ("fields", "column", "expected"),
    [
        ({"label": 1, "property": "knows"}, "relation", "knows"),
        ({"relation": 7, "relation_name": "knows"}, "relation", "knows"),
        ({"relation": "knows", "label": "correct"}, "relation", "knows"),
        ({"label": "knows", "property": "knows"}, "relation", "knows"),
        ({"text": "A title", "sentence": "Bo met Ann", "rel": "r"}, "text", "Bo met Ann"),
        ({"context": "Ann met Bo. It rained.", "rel": "r"}, "text", "Ann met Bo"),
        ({"head": "Q1", "subject": "met", "rel": "r"}, "head_name", "met"),
        ({"head_name": "Ann", "head_mention": "met", "rel": "r"}, "head_name", "Ann"),
    ],
)
def test_the_values_decide_between_competing_columns(fields, column, expected):
    assert read_column([{"text": "Ann met Bo", **PAIR, **fields}], column) == [expected]


@pytest.mark.parametrize(
    ("fields", "part", "names"),
    [
        ({"label": "correct", "property": "knows"}, "relation", ("label", "property")),
        ({"sentence": "Bo met Ann", "relation": "r"}, "text", ("text", "sentence")),
        ({"subject": "met", "relation": "r"}, "head", ("head", "subject")),
    ],
)
def test_equally_likely_columns_are_both_named(fields, part, names):
    records = [{"text": "Ann met Bo", **PAIR, **fields}]
    with pytest.raises(InputError, match=f"'{names[0]}' and '{names[1]}' could both hold the {part}"):
        read_corpus(records)
    assert (
        read_corpus(records, ReadConfig.load({"columns": {part: names[1]}})).sources[0].columns[part]
        == names[1]
    )


@pytest.mark.parametrize("text_column", ["text", "Satz"])
def test_an_unknown_column_is_named_with_those_that_exist(text_column):
    with pytest.raises(
        InputError, match=f"no column 'Stz' .* The columns are '{text_column}', 'head', 'tail'"
    ):
        read_column([{text_column: "Ann met Bo", **PAIR, "rel": "r"}], "text", columns={"text": "Stz"})


def test_class_numbers_compete_with_names_that_they_do_not_encode():
    records = [{"text": "Ann met Bo", **PAIR, "relation": number, "label": "correct"} for number in (3, 4)]
    with pytest.raises(InputError, match="'label' and 'relation' could both hold the relation"):
        read_corpus(records)


def test_a_nested_text_is_found_or_named():
    records = [{"doc": {"meta": {"text": "Ann met Bo", "body": "Bo met Ann"}}, **PAIR, "rel": "r"}]
    assert read_column(records, "text") == ["Ann met Bo"]
    assert read_column(records, "text", columns={"text": "doc.meta.body"}) == ["Bo met Ann"]


def build_tacred(text, *offsets):
    keys = "subj_start", "subj_end", "obj_start", "obj_end"
    return {"token": text.split(), "relation": "r", **dict(zip(keys, offsets, strict=True))}


@pytest.mark.parametrize(
    "records",
    [
        [build_tacred("Ann Lee met Bo today", 0, 1, 3, 3)],
        [build_tacred("Ann Lee met Bo", 0, 2, 3, 4)],
        [build_tacred("Ann Lee , with Bo .", 0, 2, 4, 5)],
    ],
)
def test_tacred_ends_may_be_inclusive_or_exclusive(records):
    assert read_column(records, "head_name") + read_column(records, "tail_name") == ["Ann Lee", "Bo"]


def test_ambiguous_tacred_ends_need_the_flag():
    records = [build_tacred("Ann Lee met Bo Li today", 0, 1, 3, 4)]
    with pytest.raises(InputError, match="pass --spans tokens-inclusive"):
        read_corpus(records)
    assert read_column(records, "tail_name", spans="tokens-inclusive") == ["Bo Li"]


@pytest.mark.parametrize(("head", "tail"), [([0, 7], [12, 14]), ([0, 6], [12, 13]), ([0, 1], [3, 3])])
def test_offsets_without_names_take_the_reading_that_fits_word_boundaries(head, tail):
    records = [{"text": "Ann Lee met Bo", "relation": "r", "h": {"pos": head}, "t": {"pos": tail}}]
    assert read_column(records, "head_name") + read_column(records, "tail_name") == ["Ann Lee", "Bo"]
