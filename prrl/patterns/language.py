r"""The pattern language: one `relation: phrase` a line.

>>> pattern = parse_pattern("org:founder: {tail}, founder of * {head}  # a comment")
>>> pattern.relation, pattern.elements
('org:founder', ('{tail}', ',', 'founder', 'of', '*', '{head}'))
>>> print(parse_pattern(r"not spouse: {head} ... sister \* {tail}"))
not spouse: {head} ... sister \* {tail}
"""

import re
from dataclasses import dataclass

from prrl.corpus.tokens import split_words
from prrl.patterns.masked import HEAD, TAIL

FEW, GAP = "*", "..."
MAX_ELEMENTS = 64

_LINE = re.compile(r'(?:"(?P<quoted>(?:\\.|[^"\\])*)"\s*:|(?P<bare>.+?):(?=[\s{]|$))(?P<phrase>.*)')
_PLAIN_RELATION = re.compile(r'(?!not\s|[#"\[{\s])(?:(?!:[\s{]).)+(?<![:\s])')
_SPECIAL = re.compile(r"(\\.|\{\s*\w+\s*\}|\.\.\.|…|\*|#.*)")
_NEEDS_ESCAPE = set("*#{…\\")


@dataclass(frozen=True)
class Pattern:
    """Elements are words, HEAD, TAIL, FEW and GAP. A word that is also syntax is escaped with a backslash.

    A match is evidence that a sentence states the relation or, if `negated`, that it does not.
    """

    relation: str
    elements: tuple[str, ...]
    negated: bool = False

    @property
    def phrase(self) -> str:
        return " ".join(self.elements)

    def __str__(self) -> str:
        name = self.relation
        if not _PLAIN_RELATION.fullmatch(name):
            name = '"' + re.sub(r'(["\\])', r"\\\1", " ".join(name.splitlines())) + '"'
        return f"{'not ' if self.negated else ''}{name}: {self.phrase}"


def escape_word(word: str) -> str:
    return f"\\{word}" if word in _NEEDS_ESCAPE else word


def parse_pattern(line: str) -> Pattern:
    """Parse one line of a pattern file. Raises ValueError if it is malformed."""
    statement, negations = re.subn(r"^not\s+", "", line.strip())
    relation, phrase = split_line(statement)
    return Pattern(relation, parse_phrase(phrase), negations > 0)


def split_line(line: str) -> tuple[str, str]:
    """Split a line into its relation, which may be in double quotes, and the text after the colon."""
    parts = _LINE.fullmatch(line.strip())
    if parts is None:
        raise ValueError("expected `relation: phrase`, as in `spouse: {head} married {tail}`")
    relation = parts["bare"].strip() if parts["bare"] else re.sub(r"\\(.)", r"\1", parts["quoted"])
    return relation, parts["phrase"]


def parse_phrase(phrase: str) -> tuple[str, ...]:
    elements: list[str] = []
    for number, segment in enumerate(_SPECIAL.split(phrase)):
        if number % 2 == 0 or segment.startswith("\\"):
            elements += map(escape_word, split_words(segment[1:] if number % 2 else segment))
        elif segment.startswith("{"):
            elements.append(_parse_marker(segment))
        elif not segment.startswith("#"):
            elements.append(FEW if segment == FEW else GAP)
    if not set(elements) - {FEW, GAP}:
        raise ValueError("the phrase is empty, so it would match every sentence")
    if elements.count(HEAD) > 1 or elements.count(TAIL) > 1:
        raise ValueError(f"{HEAD} and {TAIL} may each appear once")
    if len(elements) > MAX_ELEMENTS:
        raise ValueError(f"a phrase may have {MAX_ELEMENTS} words at most")
    return tuple(elements)


def _parse_marker(segment: str) -> str:
    marker = "".join(segment.lower().split())
    if marker not in (HEAD, TAIL):
        raise ValueError(f"{segment} is unknown; the entities are {HEAD} and {TAIL}")
    return marker
