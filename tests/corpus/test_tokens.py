import re

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.corpus import tokens as module
from prrl.corpus.tokens import tokenize

TOKEN = re.compile(r"-[lr][rsc]b-|北|[^\W_北]+|[^\w\s]")
FRAGMENTS = ["Ann", "é", "7", " ", "\n", "_", "-", ",", "北", "🙂", "-LRB-", "-rsb-", "-lrb"]


def build_table(rows):
    edges = ("head_start", "head_end", "tail_start", "tail_end")
    columns = {name: pa.array([row[1][i] for row in rows], pa.int32()) for i, name in enumerate(edges)}
    return pa.table({"text": pa.array([row[0] for row in rows], pa.large_string()), **columns})


def tokenize_with_regex(text, edges):
    cuts = sorted(max(edge, 0) for edge in edges)
    pairs = zip([0, *cuts], [*cuts, len(text)], strict=True)
    matches = [match for start, end in pairs for match in TOKEN.finditer(text.lower(), start, end)]
    return [match[0] for match in matches], [sum(match.start() < edge for match in matches) for edge in edges]


@st.composite
def sentences(draw):
    text = "".join(draw(st.lists(st.sampled_from(FRAGMENTS), max_size=10)))
    return text, draw(st.lists(st.integers(-1, len(text)), min_size=4, max_size=4))


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.lists(sentences(), max_size=4))
def test_tokens_and_spans_match_a_regular_expression(rows):
    tokens = tokenize(build_table(rows))
    assert len(tokens) == len(rows)
    for row, (text, edges) in enumerate(rows):
        one = tokens.take(np.array([row]))
        assert (one.words.take(one.ids).to_pylist(), one.spans[0].tolist()) == tokenize_with_regex(
            text, edges
        )


def test_a_word_has_one_id_whatever_its_batch_case_or_composition(monkeypatch):
    monkeypatch.setattr(module, "_BATCH_ROWS", 1)
    tokens = tokenize(build_table([(text, [0, 0, 0, 0]) for text in ("café a", "b CAFE\u0301", "")]))
    assert tokens.words.to_pylist() == ["café", "a", "b"]
    assert (tokens.ids.tolist(), tokens.offsets.tolist()) == ([0, 1, 2, 0], [0, 2, 4, 4])
