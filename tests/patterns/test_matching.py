import re

import numpy as np
import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.corpus.read import read_corpus
from prrl.corpus.tokens import Tokens
from prrl.datasets.relations import generate_corpus
from prrl.label_model.sentences import Sentences
from prrl.patterns.language import Pattern, parse_pattern
from prrl.patterns.masked import MaskedTokens, mask_entities
from prrl.patterns.matching import CompiledPatterns

LETTERS = {"{head}": "H", "{tail}": "T", "a": "a", "b": "b"}
REGEX = {**LETTERS, "z": "z", "*": "[ab]{0,3}", "...": ".*"}


@settings(derandomize=True, deadline=None, max_examples=400)
@given(
    st.lists(st.sampled_from(list(REGEX)), min_size=1, max_size=5),
    st.lists(st.integers(0, 3), min_size=1, max_size=12),
)
def test_matching_agrees_with_a_regular_expression(elements, sentence):
    masked = MaskedTokens(
        pa.array(list(LETTERS)), np.array(sentence, np.int32), np.array([0, len(sentence)]), None
    )
    rows = CompiledPatterns.compile([Pattern("r", tuple(elements))], ["r"]).find_matches(
        masked, np.array([0])
    )
    text = "".join("HTab"[word] for word in sentence)
    assert len(rows) == bool(re.search("".join(REGEX[element] for element in elements), text))


def test_each_entity_becomes_one_marker_even_when_they_nest():
    spans = np.array([[2, 4, 0, 1], [1, 4, 2, 3]], np.int32)
    tokens = Tokens(
        pa.array(list("abcd")), np.tile(np.arange(4, dtype=np.int32), 2), np.array([0, 4, 8]), spans
    )
    masked = mask_entities(tokens)
    assert masked.words.take(masked.ids).to_pylist() == ["{tail}", "b", "{head}", "a", "{head}", "{tail}"]
    assert masked.markers.tolist() == [[2, 0], [1, 2]]


def test_mined_patterns_are_precise_and_match_as_written():
    generated = generate_corpus(2000)
    sentences = Sentences(read_corpus(generated.records).rows)
    labels, mined = sentences.labels, sentences.mine_patterns(np.where(generated.correct, 30.0, -30.0))

    matches = sentences.match_patterns([parse_pattern(str(found)) for found in mined])
    assert [len(rows) for rows in matches.rows] == [found.support for found in mined]
    covered = matches.compute_logit_shifts(len(labels), np.ones(len(mined))) > 0
    assert generated.correct[covered].mean() > 0.95
    assert covered[generated.correct & (labels > 0)].mean() > 0.8
