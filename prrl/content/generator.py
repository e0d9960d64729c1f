"""Synthetic biographies generated from known rules, for the demo and the tests."""

import calendar
import random
from typing import Any

PLANTED_RULES = """\
FOR name/first
  SELECT TRUE
FOR name/last
  SELECT TRUE
FOR birth/date
  SELECT TRUE
FOR birth/state
  SELECT TRUE
FOR education/country
  SELECT IN("England", "Scotland")
FOR relatives/name/first
  SELECT TRAVERSE(../../type, IN("daughter", "son"))
FOR awards/title
  SELECT TRAVERSE(../year, VALUE >= 1990) AND TRAVERSE(../result, IN("won"))
"""

STATES = {"MD": "Maryland", "NY": "New York", "VA": "Virginia", "OH": "Ohio", "TX": "Texas", "NV": "Nevada"}
_COUNTRIES = ["England", "Scotland", "France", "Canada", "Japan", "Brazil"]
_RELATIVE_TYPES = ["son", "daughter", "cousin", "uncle", "niece"]
_PRIZES = ["Lantern", "Meridian", "Harbour", "Compass", "Juniper", "Falcon", "Quartz", "Willow"]
_SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]


def generate_frames(count: int, seed: int = 0, *, omissions: float = 0.0) -> tuple[list[dict], list[dict]]:
    """Generate records with texts, and gold selections.

    Texts spell out the states that records store as codes.

    Args:
        count: The number of records.
        seed: The random seed.
        omissions: The probability that a text omits each sentence.

    Returns:
        The records, and for each one the facts that `PLANTED_RULES` select.
    """
    rng = random.Random(seed)
    records, gold = [], []
    for index in range(count):
        record = {"id": f"p{seed}-{index}", **_generate_person(rng)}
        sentences = _generate_sentences(record)
        record["text"] = " ".join(sentence for sentence, _ in sentences if rng.random() >= omissions)
        records.append(record)
        gold.append(
            {"id": record["id"], "selected": [pointer for _, facts in sentences for pointer in facts]}
        )
    return records, gold


def _generate_person(rng: random.Random) -> dict[str, Any]:
    def generate_name() -> str:
        return "".join(rng.choices(_SYLLABLES, k=3)).title()

    birth_date = f"{rng.randint(1920, 1959)}-{rng.randint(1, 12):02}-{rng.randint(1, 28):02}"
    return {
        "name": {"first": generate_name(), "last": generate_name()},
        "birth": {"date": birth_date, "state": rng.choice(list(STATES))},
        "height_cm": rng.randint(150, 200),
        "education": [{"country": country} for country in rng.sample(_COUNTRIES, rng.randint(1, 2))],
        "relatives": [
            {"type": rng.choice(_RELATIVE_TYPES), "name": {"first": generate_name()}}
            for _ in range(rng.randint(0, 4))
        ],
        "awards": [
            {
                "title": title,
                "year": rng.randint(1980, 2005),
                "result": rng.choice(["won", "won", "nominated"]),
            }
            for title in rng.sample(_PRIZES, rng.randint(0, 4))
        ],
    }


def _generate_sentences(person: dict[str, Any]) -> list[tuple[str, list[str]]]:
    """Return each sentence with the pointers of the facts that it states."""
    first, last = person["name"].values()
    year, month, day = map(int, person["birth"]["date"].split("-"))
    sentences = [
        (f"{first} {last} is an actor.", ["/name/first", "/name/last"]),
        (f"Born on {calendar.month_name[month]} {day}, {year}.", ["/birth/date"]),
        (f"A native of {STATES[person['birth']['state']]}.", ["/birth/state"]),
    ]
    for i, school in enumerate(person["education"]):
        if school["country"] in ("England", "Scotland"):
            sentences.append((f"Studied in {school['country']}.", [f"/education/{i}/country"]))
    for i, relative in enumerate(person["relatives"]):
        if relative["type"] in ("son", "daughter"):
            sentences.append((f"Raised {relative['name']['first']}.", [f"/relatives/{i}/name/first"]))
    for i, award in enumerate(person["awards"]):
        if award["year"] >= 1990 and award["result"] == "won":
            sentences.append((f"Holds the {award['title']} prize.", [f"/awards/{i}/title"]))
    return sentences
