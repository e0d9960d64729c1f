"""Generates distantly supervised corpora about fictional entities, with the ground truth of every label."""

import random
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

# For each relation: the entity type of its tail, and templates that state it.
_RELATIONS = {
    "birthplace": (
        "town",
        ["{h} was born in {t}", "{h} , a native of {t} , spoke first", "{t} is the birthplace of {h}",
         "born in {t} , {h} learned to sail", "{h} came into the world in {t}"],
    ),
    "residence": (
        "town",
        ["{h} lives in {t}", "{h} has settled in {t}", "{t} is now home to {h}",
         "{h} , a resident of {t} , agreed", "{h} keeps a house in {t}"],
    ),
    "employer": (
        "firm",
        ["{h} works for {t}", "{t} hired {h} as an engineer", "{h} , an analyst at {t} , disagreed",
         "{h} is on the staff of {t}", "{t} employs {h}"],
    ),
    "spouse": (
        "person",
        ["{h} married {t}", "{h} is the wife of {t}", "{h} and her husband {t} arrived late",
         "{t} wed {h} in a small chapel", "{h} , whose spouse is {t} , declined"],
    ),
    "teacher": (
        "person",
        ["{h} studied under {t}", "{t} taught {h} to paint", "{h} was a pupil of {t}",
         "{h} took lessons from {t}", "{t} , the tutor of {h} , retired"],
    ),
}  # fmt: skip
_UNRELATED = [
    "{h} wrote a letter about {t}", "{h} was asked about {t}", "a reporter mentioned {h} and then {t}",
    "{t} came up while {h} was speaking", "{h} had never heard of {t}", "the list names {t} just above {h}",
    "{h} saw a photograph of {t}", "critics compared a remark on {t} with one by {h}",
    "{h} made a joke about {t}", "news of {t} surprised {h}",
]  # fmt: skip
_PREFIXES = [
    "",
    "",
    "",
    "last spring ,",
    "as the records show ,",
    "by all accounts",
    "years later ,",
    "in fact",
]
_SUFFIXES = ["", "", "", ", the paper said", "that year", ", friends recall", "long ago", ", it seems"]
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
_NULL_FRACTION = 0.15

PATTERNS = """\
birthplace: born in {tail}
residence: {head} lives in {tail}
employer: {head} works for {tail}
spouse: {head} married {tail}
teacher: {head} studied under {tail}
"""


@dataclass(frozen=True)
class GeneratedCorpus:
    """OpenNRE records, and whether each one's label is correct."""

    records: pa.Table
    correct: np.ndarray


def generate_corpus(sentences: int, *, noise: float = 0.4, seed: int = 0) -> GeneratedCorpus:
    """Generate a corpus in which every bag has at least one correct sentence.

    Args:
        sentences: The number of records.
        noise: The approximate fraction of wrong labels outside the null relation.
        seed: The random seed.

    Returns:
        The records and their ground truth.
    """
    rng = random.Random(seed)
    records: list[dict] = []
    correct: list[bool] = []
    while len(records) < sentences:
        relation = rng.choice(list(_RELATIONS))
        entity_type, templates = _RELATIONS[relation]
        head, tail = _generate_name(rng, "person"), _generate_name(rng, entity_type)
        truths = [True] + [rng.random() >= 1.5 * noise for _ in range(int(rng.expovariate(0.4)))]
        rng.shuffle(truths)
        if rng.random() < _NULL_FRACTION:
            relation, templates, truths = "NA", _UNRELATED, [True] * len(truths)
        for truth in truths:
            clause = rng.choice(templates if truth else _UNRELATED)
            template = " ".join(filter(None, [rng.choice(_PREFIXES), clause, rng.choice(_SUFFIXES), "."]))
            records.append(
                {"id": f"g{len(records)}", "relation": relation, **_fill_template(template, head, tail)}
            )
        correct += truths
    return GeneratedCorpus(pa.Table.from_pylist(records[:sentences]), np.array(correct[:sentences]))


def _generate_name(rng: random.Random, entity_type: str) -> str:
    first, second = ("".join(rng.choices(_SYLLABLES, k=length)).title() for length in (2, 3))
    return {"person": f"{first} {second}", "town": f"{first}ton", "firm": f"{first} Ltd"}[entity_type]


def _fill_template(template: str, head: str, tail: str) -> dict:
    record: dict = {"text": template.format(h=head, t=tail)}
    for key, name in ("h", head), ("t", tail):
        start = len(template.partition(f"{{{key}}}")[0].format(h=head, t=tail))
        record[key] = {"id": name, "name": name, "pos": [start, start + len(name)]}
    return record
