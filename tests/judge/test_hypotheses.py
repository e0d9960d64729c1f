import numpy as np
import pyarrow as pa
import pytest

from prrl.corpus.read import read_corpus
from prrl.judge.candidates import build_name_hypotheses
from prrl.judge.hypotheses import read_hypotheses
from prrl.judge.premises import build_premises
from prrl.label_model.sentences import Sentences
from prrl.utils.errors import InputError


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("directedBy", "{head} was directed by {tail}."),
        ("may inhibit", "{head} inhibits {tail}."),
        ("tributary_of", "{head} is a tributary of {tail}."),
        ("/music/artist/genres", "{tail} is a genre of {head}."),
        ("book:country_of_publication", "The publication of {head} is in {tail}."),
        ("http://example.org/ontology/acquired_firm", "{head} acquired {tail}."),
        ("gene has product", "{head} has product {tail}."),
        ("borders on", "{head} borders on {tail}."),
    ],
)
def test_a_name_gives_a_grammatical_hypothesis(name, expected):
    assert expected in build_name_hypotheses(name)


@pytest.mark.parametrize(
    "name", ["of", "of_of", "of x of", "may", "has", "/", "a/b", "(x)", "名字", "abc of"]
)
def test_any_name_gives_valid_templates_or_none(name):
    assert all("{head}" in template and "{tail}" in template for template in build_name_hypotheses(name))


def test_a_template_without_both_entities_is_refused_with_its_line(tmp_path):
    (tmp_path / "h.txt").write_text("# mine\nspouse: {head} married.\n")
    with pytest.raises(InputError, match=r"h\.txt, line 2: .* must have both"):
        read_hypotheses(tmp_path / "h.txt")


def test_a_long_sentence_is_cropped_around_both_entities():
    text = "a " * 99 + "Ann -LRB- " + "b " * 99 + "met Bex " + "c " * 99
    rows = read_corpus(pa.table({"text": [text], "head": ["Bex"], "tail": ["Ann"], "relation": ["r"]})).rows
    [premise] = build_premises(Sentences(rows), np.array([0]))
    gap = "( " + "b " * 21 + "... " + "b " * 21 + "met"
    assert premise.template == "a " * 15 + f"{{tail}} {gap} {{head}}" + " c" * 15
    assert premise.replace_context(premise.template) == premise
    assert premise.build_query("{head}?") == (premise.text, "Bex?")


def test_words_in_capitals_are_lowered_but_not_acronyms():
    record = {"text": ["IBM says BRCA1 raises LUNG CANCER risk"], "head": ["BRCA1"], "tail": ["LUNG CANCER"]}
    [premise] = build_premises(
        Sentences(read_corpus(pa.table(record | {"relation": ["r"]})).rows), np.array([0])
    )
    assert premise.build_query("{head} {tail}") == (
        "IBM says BRCA1 raises lung cancer risk",
        "BRCA1 lung cancer",
    )
