import random

import numpy as np
import pytest
from scipy import stats

import prrl
from prrl.content.generator import STATES, generate_frames
from prrl.content.labelling.clusters import compute_t_statistic


@pytest.mark.parametrize(
    ("value", "text", "evidence", "match"),
    [
        ("1950-11-28", "Born November 28, 1950.", "November 28, 1950", "exact"),
        ("1950-11-28", "on the 28th of Nov. 1950", "28th of Nov. 1950", "exact"),
        ("1950-03-08", "am 08.03.1950 geboren", "08.03.1950", "exact"),
        ("1950-03-08", "on 1950-03-08", "1950-03-08", "exact"),
        ("1950-11-28", "生于1950年11月28日", "1950年11月28", "exact"),
        ("1950-11-28T09:00:00Z", "28/11/1950", "28/11/1950", "exact"),
        (1200000, "some 1,200,000 people", "1,200,000", "exact"),
        (23.2, "at 23:20", "23:20", "exact"),
        (3, "three sons", "three", "exact"),
        ("4th", "came fourth", "fourth", "exact"),
        (1927, "in 1922-1927", "1927", "exact"),
        ("2–1", "won 2-1.", "2-1", "exact"),
        ("Zoë", "😀 ZOE\u0308 left", "ZOE\u0308", "exact"),
        ("北京", "他住在北京市", "北京", "exact"),
        ("http://x.org/New_York_(state)", "in New York", "New York", "exact"),
        ("Harris, Ed", "Ed Harris acts", "Ed Harris", "inflected"),
        ("Teemu Suhonen", "Teemu Suhosen syöttö", "Teemu Suhosen", "inflected"),
        ("Edward Allen Harris", "Edward Harris acts", "Edward Harris", "partial"),
    ],
)
def test_usual_spellings_are_found(value, text, evidence, match):
    (found,) = prrl.label_content([{"fact": value, "text": text}]).selections[0]["evidence"]
    assert (found["text"], text[found["start"] : found["end"]], found["match"]) == (evidence, evidence, match)


@pytest.mark.parametrize(
    ("value", "text"),
    [("1950-11-28", "November 27, 1950"), (2, "won 2-1"), (19, "in 1950"), ("Ann", "Joanna"), ("x", "?!")],
)
def test_near_misses_do_not_match(value, text):
    assert prrl.label_content([{"fact": value, "text": text}]).selections[0]["selected"] == []


def test_a_repeated_word_starts_a_new_mention():
    (line,) = prrl.label_content([{"name": "Ann Marie Lee", "text": "Lee, Lee, Marie Ann; Ann"}]).selections
    assert [(e["text"], e["match"]) for e in line["evidence"]] == [("Lee, Marie Ann", "inflected")]


def test_blocks_of_hits_change_nothing(monkeypatch):
    records = [{**r, "full": "{last}, {first}".format(**r["name"])} for r in generate_frames(30)[0]]
    whole = prrl.label_content(records)
    monkeypatch.setattr("prrl.content.labelling.matching._BLOCK_HITS", 3)
    assert prrl.label_content(records) == whole


def test_the_t_statistic_is_students():
    inside, outside = [1] * 7 + [0] * 3, [1] * 4 + [0] * 26
    assert compute_t_statistic(*np.array([10, 7, 30, 4])) == pytest.approx(
        stats.ttest_ind(inside, outside).statistic
    )


def test_codes_are_found_by_their_verbalisations():
    records, gold = generate_frames(200)
    result = prrl.label_content(records)
    assert {v.value_text: " ".join(v.words).title() for v in result.verbalisations} == STATES
    assert prrl.evaluate_content(result.selections, gold).f1 > 0.99
    exact = prrl.label_content(records, config={"labelling.max_rounds": 0})
    assert not any("/birth/state" in line["selected"] for line in exact.selections)


def test_later_rounds_find_further_verbalisations():
    ways = {"a": ["red", "red", "crimson"], "b": ["blue", "blue", "azure"], "c": ["green", "green", "olive"]}
    records = [{"code": code * 2, "text": f"It is {word}."} for code in ways for word in ways[code] * 20]
    result = prrl.label_content(records)
    assert {(v.round, *v.words) for v in result.verbalisations if v.values == ["aa"]} == {
        (1, "red"),
        (2, "crimson"),
    }
    assert all(line["selected"] for line in result.selections)


def test_numbers_are_binned():
    records = [{"kg": 1000 + n, "text": "A heavy one." if n > 350 else "A plain one."} for n in range(400)]
    (found,) = prrl.label_content(records).verbalisations
    assert (found.value_text, found.words) == ("1350 to 1399", ["heavy"])


def test_unrelated_texts_give_no_verbalisations():
    rng = random.Random(0)
    words = [a + b + "o" for a in "bdfgk" for b in "lrwn"]
    records = [{"code": rng.choice("VWXYZ"), "text": " ".join(rng.sample(words, 4))} for _ in range(300)]
    assert prrl.label_content(records).verbalisations == []


def test_copies_of_a_text_are_no_further_evidence():
    rng = random.Random(0)
    words = [a + b + c + "o" for a in "bdfgkpst" for b in "lrwnaeiu" for c in "mnvz"]
    records = [{"code": f"Q{number}X", "text": " ".join(rng.sample(words, 20))} for number in range(30)]
    assert prrl.label_content(records * 10).verbalisations == []


def test_context_rejects_spurious_matches():
    rng, records = random.Random(0), []
    for number in range(400):
        sons = rng.randint(1, 4)
        mention = f" Raised {sons} sons." if number % 2 else ""
        records.append({"sons": sons, "text": f"Lived in ward {rng.randint(1, 4)} there.{mention}"})
    for disambiguate in True, False:
        lines = prrl.label_content(records, config={"labelling.disambiguate": disambiguate}).selections
        wrong = sum(bool(line["selected"]) != number % 2 for number, line in enumerate(lines))
        assert wrong == 0 if disambiguate else wrong > 30


def test_a_mention_is_attributed_to_the_record_in_context():
    games = []
    for record in generate_frames(60)[0]:
        scorer, other = record["name"].values()
        events = [
            {"player": scorer, "minutes": 2},
            {"player": scorer, "score": "1-0"},
            {"player": other, "minutes": 2},
        ]
        games.append({"events": events, "text": f"{scorer} made it 1-0."})
    assert {tuple(line["selected"]) for line in prrl.label_content(games, unit="/events/*").selections} == {
        ("/events/1",)
    }


def test_a_bare_unit_is_no_mention():
    record = {"land": "75 sq mi", "lakes": "0 sq mi", "peak": "812 m", "text": "Its 75 sq mi rise to 812."}
    assert prrl.label_content([record]).selections[0]["selected"] == ["/land", "/peak"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("She won Orm Cup II in Brill in 1988.", ["1/year", "1/town", "1/prize"]),
        ("She lived in Brill.", ["0/town", "1/town", "2/town"]),
        ("In 1987 and 1989 she played in Brill.", ["0/year", "0/town", "2/year", "2/town"]),
        ("Her kit was red.", ["2/kit"]),
    ],
)
def test_the_cells_of_a_row_are_decided_jointly(text, expected):
    rows = [
        {"year": 1987, "town": "Brill", "prize": "Orm Cup"},
        {"year": 1988, "town": "Brill", "prize": "Orm Cup II"},
        {"year": 1989, "town": "Brill", "kit": "red"},
    ]
    (line,) = prrl.label_content([{"rows": rows, "text": text}]).selections
    assert line["selected"] == [f"/rows/{cell}" for cell in expected]
