"""Crops sentences around their entities, to serve as premises."""

import re
from typing import NamedTuple

import numpy as np

from prrl.corpus.schema import SPAN_COLUMNS
from prrl.judge.hypotheses import fill_template
from prrl.label_model.sentences import Sentences
from prrl.patterns.masked import HEAD, TAIL

type Query = tuple[str, str]  # a premise and a hypothesis

_CONTEXT_WORDS = 15  # outside each entity, and three times as many between; 6 cost up to 0.02 AUROC
_MAX_WORD_CHARACTERS = 12  # bounds text that has no spaces
# Tokenizers shatter words in capitals. Acronyms are usually shorter than five letters.
_CAPITALIZED_RUN = re.compile(r"\b(?:[A-Z]{2,4} ){0,3}[A-Z]{5,}(?:[ -][A-Z]{2,})*\b")
_TREEBANK_BRACKET = re.compile(r"-([lr])[rsc]b-", re.IGNORECASE)


class Premise(NamedTuple):
    """A cropped sentence. `template` is the same text with `{head}` and `{tail}` for the mentions."""

    text: str
    template: str
    head: str
    tail: str

    def build_query(self, hypothesis: str) -> Query:
        return self.text, fill_template(hypothesis, self.head, self.tail)

    def replace_context(self, template: str) -> Premise:
        """Put the same mentions into another sentence."""
        return Premise(fill_template(template, self.head, self.tail), template, self.head, self.tail)


def build_premises(sentences: Sentences, rows: np.ndarray) -> list[Premise]:
    """Under a symmetric relation the first mention is the head, so mirrored rows get one premise."""
    records = sentences.rows.take(rows, ["text", *SPAN_COLUMNS]).to_pylist()
    is_symmetric = sentences.is_symmetric[sentences.labels[rows]]
    return [_crop_sentence(flag, **record) for flag, record in zip(is_symmetric, records, strict=True)]


def _crop_sentence(
    is_symmetric: bool, text: str, head_start: int, head_end: int, tail_start: int, tail_end: int
) -> Premise:
    if is_symmetric and tail_start < head_start:
        head_start, head_end, tail_start, tail_end = tail_start, tail_end, head_start, head_end
    spans = sorted([(head_start, head_end, HEAD), (tail_start, tail_end, TAIL)])
    (start, first_end, first), (second_start, second_end, second) = spans
    end, gap = max(first_end, second_end), text[first_end:second_start]
    before, after = _take_suffix(text[:start], _CONTEXT_WORDS), _take_prefix(text[end:], _CONTEXT_WORDS)
    prefix, suffix = _take_prefix(gap, 3 * _CONTEXT_WORDS // 2), _take_suffix(gap, 3 * _CONTEXT_WORDS // 2)
    if len(prefix) + len(suffix) < len(gap):
        gap = f"{prefix} ... {suffix}"
    cropped = before + text[start:first_end] + gap + text[max(first_end, second_start) : end] + after
    template = f"{before}{first}{gap or ' '}{second}{after}"
    return Premise(
        *map(_normalize, (cropped, template, text[head_start:head_end], text[tail_start:tail_end]))
    )


def _take_prefix(text: str, word_count: int) -> str:
    text = text[: word_count * _MAX_WORD_CHARACTERS]
    ends = [word.end() for word in re.finditer(r"\S+", text)]
    return text[: ends[word_count - 1]] if len(ends) > word_count else text


def _take_suffix(text: str, word_count: int) -> str:
    return _take_prefix(text[-word_count * _MAX_WORD_CHARACTERS :][::-1], word_count)[::-1]


def _normalize(text: str) -> str:
    text = _TREEBANK_BRACKET.sub(lambda match: "(" if match[1] in "lL" else ")", text)
    return _CAPITALIZED_RUN.sub(lambda match: match[0].lower(), " ".join(text.replace("_", " ").split()))
