"""Hypothesis strategies for records and conditions over few keys and values, so that they often match."""

from hypothesis import settings
from hypothesis import strategies as st

from prrl.content.rules.conditions import OPERATORS, And, Compare, Constant, Contains, In, Not, Or, Traverse
from prrl.content.rules.patterns import ANY_KEY, ANY_KEYS, Glob

QUICK_SETTINGS = settings(max_examples=150, derandomize=True, deadline=None, database=None)

keys = st.sampled_from(["a", "b", "c/~"])
globs = st.sampled_from([ANY_KEY, ANY_KEYS, Glob("c*")])
scalars = st.sampled_from([None, "", "x", "y", 1, "2", 2.5, True, "1950-11-28", "1999", "2.50"])
_items = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner), max_leaves=12
)
records = st.lists(
    st.dictionaries(keys, _items).map(lambda record: {**record, "z": "x"}), min_size=1, max_size=3
)


def conditions(keys=keys, values=None, numbers=None):
    values = st.sampled_from(["x", "y", "1", "true"]) if values is None else values
    numbers = st.sampled_from([1.0, 2.0, 3.0]) if numbers is None else numbers
    operators = st.sampled_from(list(OPERATORS))
    routes = st.tuples(st.integers(0, 3), st.lists(keys | globs, max_size=2).map(tuple)).filter(any)
    tests = st.one_of(
        st.builds(Constant, st.booleans()),
        st.builds(In, st.lists(values, min_size=1, max_size=3).map(tuple)),
        st.builds(Compare, st.sampled_from(["number", "count", "position", "from_end"]), operators, numbers),
        st.builds(In, st.just(()), st.sampled_from([(1.0,), (2.0, 2.5)])),
        st.builds(Contains, st.lists(values, min_size=1, max_size=2).map(tuple)),
        st.builds(Compare, st.sampled_from(["largest", "smallest"]), st.just("<="), st.sampled_from([1, 2])),
        st.builds(Compare, st.just("number"), operators, numbers, st.just("kg")),
        st.builds(Compare, st.just("date"), operators, st.sampled_from([19501128.0, 19990101.0])),
    )

    def build_compounds(inner):
        parts = st.lists(inner, min_size=2, max_size=3).map(tuple)
        traversals = st.builds(lambda route, condition: Traverse(*route, condition), routes, inner)
        return st.builds(Not, inner) | st.builds(And, parts) | st.builds(Or, parts) | traversals

    return st.recursive(tests, build_compounds, max_leaves=8)
