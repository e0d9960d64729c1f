"""Behaviour of the default model of `train`, after half its epochs. `make judge` downloads its encoder."""

import pyarrow as pa
import pytest

import prrl
from prrl.datasets.relations import generate_corpus

PEOPLE = "Ada Quill", "John Smith", "Oskar Vendt"
TAILS = {
    "birthplace": ("Tarn", "Boston", "Harlow"),
    "employer": ("Orbit Ltd", "Siemens", "Brack Systems"),
    "spouse": ("Tom Reeve", "Mary Jones", "Ines Falk"),
    "founder": ("Orbit Ltd", "Siemens", "Brack Systems"),
}
STATED = {
    "unseen names": [
        ("birthplace", "{h} was born in {t}."),
        ("employer", "{h} works for {t}."),
        ("employer", "{h} worked for {t} until 1990."),
        ("spouse", "{h} married {t} last June."),
    ],
    "unrelated negation": [
        ("birthplace", "{h}, who never finished school, was born in {t}."),
        ("spouse", "{h} married {t}, but they did not have children."),
    ],
    "symmetry": [("spouse", "{t} married {h}."), ("spouse", "{h} married {t}.")],
    "hypothesis alone": [("founder", "{h} founded {t} in 1987."), ("founder", "Last year {h} founded {t}.")],
}
CASES = STATED | {
    "negation": [
        ("employer", "{h} never worked for {t}."),
        ("birthplace", "{h} was not born in {t}."),
        ("spouse", "{h} did not marry {t}."),
        ("founder", "{h} never founded {t}."),
    ],
    "hypotheticals": [
        ("employer", "{h} would like to work for {t}."),
        ("birthplace", "If {h} had been born in {t}, life would have been easier."),
        ("spouse", "{h} hoped to marry {t}."),
    ],
    "swapped arguments": [
        ("birthplace", "{t} was born in {h}."),
        ("employer", "{t} works for {h}."),
        ("founder", "{t} founded {h}."),
    ],
}


@pytest.fixture(scope="module")
def model():
    """The corpus has none of these names, no negated fact, no reversed pair, and no row of `founder`."""
    records = generate_corpus(100, noise=0).records
    return prrl.train(
        records, hypotheses={"founder": "{head} founded {tail}."}, classifier={"epochs": 3}
    ).model


@pytest.mark.parametrize("behaviour", CASES)
def test_the_model_reads_the_sentence(model, behaviour):
    """Rounding differs between CPUs and changes the trained weights, so a few errors are allowed."""
    cases = [
        (template.format(h=head, t=tail), head, tail, relation if behaviour in STATED else "NA")
        for relation, template in CASES[behaviour]
        for head, tail in zip(PEOPLE, TAILS[relation], strict=True)
    ]
    sentence_errors = [case for case in cases if next(iter(model(*case[:3]))) != case[3]]
    # With its index as an id, each sentence is a pair of its own.
    records = [
        {"id": str(index), "text": text, "h": {"id": str(index), "name": head}, "t": {"name": tail}}
        for index, (text, head, tail, _) in enumerate(cases)
    ]
    facts = prrl.predict(model, pa.Table.from_pylist(records)).facts.to_pylist()
    predicted = {int(fact["head"]): fact["relation"] for fact in facts}
    pair_errors = [case for index, case in enumerate(cases) if predicted.get(index, "NA") != case[3]]
    for errors in sentence_errors, pair_errors:
        assert len(errors) <= len(cases) // 4, errors
