import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.alignment.literals import find_dates
from prrl.alignment.mentions import Lexicon


def find_literals(names, text):
    lexicon = Lexicon((name, name) for name in names)
    mentions = lexicon.link_literals(text, lexicon.find_mentions([text]).tolist())
    return [(text[start:end], lexicon.ids[lexicon.unique_entities[name]]) for start, end, name, _ in mentions]


@settings(derandomize=True, deadline=None, database=None)
@given(
    st.dates().filter(lambda date: date.year >= 1000),
    st.sampled_from(
        ["%d %B %Y", "%B %d, %Y", "%b. %d %Y", "%d-%b-%Y", "%Y/%m/%d", "%d.%m.%Y", "%Y年%m月%d日"]
    ),
)
def test_a_formatted_date_parses_to_itself(date, date_format):
    text = date.strftime(date_format)
    assert list(find_dates(f"({text})")) == [(1, len(text) + 1, date.isoformat())]


@pytest.mark.parametrize(
    ("names", "text", "expected"),
    [
        (["1950-11-28T00:00:00Z"], "On the 28th of November, 1950", [("28th of November, 1950", 0)]),
        (["November 28, 1950"], "On 11/28/1950", [("11/28/1950", 0)]),
        (["2024-01-02", "2024-02-01"], "On 01/02/2024", []),
        (["1950-05-03", "1950", "May", "3"], "On 3 May 1950", [("3 May 1950", 0), ("1950", 1)]),
        (["1200000", "200", "1.2"], "1,200,000 or 1.2 million", [("1,200,000", 0), ("1.2 million", 0)]),
        (["3.1", "3.10"], "Version 3.10", [("3.10", 1)]),
        (["7", "1.2"], "Agent 007 has 1.200", []),
        (["2.0"], "It has two, not twenty-two", [("two", 0)]),
        (["Apollo 11", "11"], "Apollo 11", [("Apollo 11", 0)]),
    ],
)
def test_spellings(names, text, expected):
    assert find_literals(names, text) == [(span, names[index]) for span, index in expected]
