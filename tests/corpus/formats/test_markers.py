from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.corpus.read import read_corpus

words = st.sampled_from(["Ann", "São Paulo", "北京", "a < b", "[1]", "🙂"])
templates = st.sampled_from(["<e{0}>{1}</e{0}>", "[E{0}]{1}[/E{0}]", "[E{0}] {1} [/E{0}]"])


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.lists(st.tuples(words, words, words, templates, st.booleans()), min_size=1, max_size=4))
def test_round_trip(cases):
    records, expected = [], []
    for first, middle, last, template, is_reversed in cases:
        marked = template.format(1 + is_reversed, first), middle, template.format(2 - is_reversed, last)
        records.append({"sentence": " ".join(marked), "label": "r"})
        text = f"{first} {middle} {last}"
        spans = [[0, len(first)], [len(text) - len(last), len(text)]]
        expected.append([text, *spans[is_reversed], *spans[not is_reversed]])
    rows = read_corpus(records).rows.select(["text", "head_start", "head_end", "tail_start", "tail_end"])
    assert [list(row.values()) for row in rows.to_pylist()] == expected


def test_a_directed_label_or_a_head_column_makes_e2_the_head():
    sentence = "<e1>Rain</e1> from <e2>clouds</e2>"
    for fields in {"relation": "Cause(e2,e1)"}, {"relation": "Cause", "head": "clouds", "tail": "Rain"}:
        [row] = read_corpus([{"sentence": sentence, **fields}]).rows.to_pylist()
        assert (row["relation"], row["head_name"], row["head_start"]) == ("Cause", "clouds", 10)
