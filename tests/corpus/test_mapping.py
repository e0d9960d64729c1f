from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.corpus.read import read_corpus

texts = st.text('a"\\{}[],:\né北🙂', max_size=6) | st.just("2020-01-02")
scalars = st.booleans() | st.integers() | texts | st.floats(allow_nan=False, allow_infinity=False)
keys = st.sampled_from(["a", "b", "x.y", ""])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=6
)


def entities():
    known = st.sampled_from(["Ann", "Bo", [0, 3], [8, 10], "[0, 3]", [2**62, -5]])
    return st.dictionaries(st.sampled_from(["name", "id", "pos"]), known | values | st.none()) | values


@settings(max_examples=80, deadline=None, derandomize=True, database=None)
@given(
    st.lists(
        st.fixed_dictionaries(
            {},
            optional={
                "id": values,
                "text": st.just("Ann met Bo") | values,
                "token": values,
                "relation": scalars,
                "h": entities(),
                "t": entities(),
            },
        ),
        max_size=4,
    )
)
def test_arbitrary_records_each_give_a_row_with_valid_spans(records):
    good = {
        "text": "Ann met Bo",
        "relation": "r",
        "h": {"name": "Ann", "pos": [0, 3]},
        "t": {"name": "Bo", "pos": [8, 10]},
    }
    rows = read_corpus([good, *records]).rows.to_pylist()
    assert len(rows) == 1 + len(records)
    assert (rows[0]["head_end"], rows[0]["tail_start"], rows[0]["problem"]) == (3, 8, None)
    for row in rows:
        for start, end in (row["head_start"], row["head_end"]), (row["tail_start"], row["tail_end"]):
            assert 0 <= start < end <= len(row["text"]) or (row["problem"] and start == end == -1)
