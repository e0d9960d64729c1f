"""Rule-based edits of an English clause about two entities: negated, hypothetical, or paraphrased."""

import re
from dataclasses import dataclass, replace
from random import Random
from typing import Any

from prrl.judge.hypotheses import fill_template

_MAX_GAP_WORDS = 7  # the verb of a longer gap often belongs to another clause
_INFINITIVES = {
    "is": "be",
    "are": "be",
    "was": "have been",
    "were": "have been",
    "has": "have",
    "had": "have",
}
_IRREGULAR_PAST = {
    "became": "become", "began": "begin", "bought": "buy", "built": "build", "came": "come", "died": "die",
    "grew": "grow", "held": "hold", "led": "lead", "left": "leave", "made": "make", "met": "meet",
    "ran": "run", "sold": "sell", "taught": "teach", "took": "take", "wed": "wed", "went": "go",
    "won": "win", "wrote": "write",
}  # fmt: skip
# A word in -s counts only directly after the subject, since elsewhere it is usually a plural.
_VERB = re.compile(
    rf"(?<= )(?:{'|'.join(_INFINITIVES | _IRREGULAR_PAST)}|[a-z]{{2,}}[^\We]ed)(?= )(?! by )"
    r"|(?:(?<=^ )|(?<=\bwho )|(?<=\bwhich ))[a-z]{2,}[^\Wsiua]s\b"
)
_NON_FACTUAL = re.compile(r"\b(not?|never|if|whether|may|might|would|could|will)\b|n't", re.IGNORECASE)
_MODALS = "might", "may", "could", "would", "should"
_INTENTIONS = "hopes to", "wants to", "plans to", "wanted to", "tried to", "refused to", "failed to"
_ADVERBS = "also", "indeed", "in fact", "certainly", "actually", "famously"
# `%` stands for the clause.
_NEGATIVE_FRAMES = (
    "It is not true that %.", "It is false that %.", "They denied that %.", "There is no evidence that %.",
    "The claim that % is wrong.", "Nobody believes that %.",
)  # fmt: skip
_HYPOTHETICAL_FRAMES = (
    "If %, things will change.", "If %, nobody has said so.", "It would help if %.", "Suppose that %.",
    "Imagine that %.", "It is unclear whether %.", "They asked whether %.", "Is it true that %?",
    "Perhaps %.", "What if %?", "Unless %, it fails.", "We wish that %.",
)  # fmt: skip
# Some contain a negation or a modal outside the clause, so that such a word alone decides nothing.
_FACTUAL_FRAMES = (
    "%.", "%.", "%.", "%.", "It is true that %.", "Records show that %.", "They confirmed that %.",
    "It is well known that %.", "Because %, things changed.", "As the report says, %.",
    "%, but that did not matter.", "%, and it never changed.", "It may seem odd, but %.",
    "Although few would guess it, %.", "%, which could explain it.",
)  # fmt: skip
_ASIDES = (
    "which is no secret", "who never spoke of it", "not yet famous", "as one might expect",
    "who never learned to drive", "who did not travel much", "who had hoped to teach", "never one to boast",
)  # fmt: skip


@dataclass(frozen=True)
class Clause:
    """The text `before + first + gap + second + after`, where `first` and `second` are the two mentions."""

    before: str
    first: str
    gap: str
    second: str
    after: str
    is_head_first: bool

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> Clause | None:
        """Split the text of a corpus row, or return None if its mentions overlap."""
        text = row["text"]
        head, tail = ((row[f"{role}_start"], row[f"{role}_end"]) for role in ("head", "tail"))
        (start, gap_start), (gap_end, end) = sorted([head, tail])
        if gap_start > gap_end:
            return None
        parts = text[:start], text[start:gap_start], text[gap_start:gap_end], text[gap_end:end], text[end:]
        return cls(*parts, is_head_first=head < tail)

    @classmethod
    def from_template(cls, template: str, head: str, tail: str) -> Clause:
        """Fill a hypothesis such as `{head} was born in {tail}.`, without its final period."""
        parts = fill_template(template.replace("\0", "").rstrip(". "), "\0head\0", "\0tail\0").split("\0")
        roles = parts[1::2]  # text and roles alternate
        parts[1::2] = [head if role == "head" else tail for role in roles]
        second = 2 * next(index for index, role in enumerate(roles) if role != roles[0]) + 1
        gap, after = "".join(parts[2:second]), "".join(parts[second + 1 :])
        return cls(parts[0], parts[1], gap, parts[second], after, roles[0] == "head")

    @property
    def mentions(self) -> tuple[str, str]:
        """The head's mention and the tail's."""
        return (self.first, self.second) if self.is_head_first else (self.second, self.first)

    @property
    def is_simple(self) -> bool:
        """Whether the mentions and the gap form a short, affirmative statement with a verb."""
        is_short = len(self.gap.split()) <= _MAX_GAP_WORDS
        return is_short and bool(_VERB.search(self.gap)) and not _NON_FACTUAL.search(self.gap)

    def to_row(self) -> dict[str, Any]:
        """Return the `text` and the span columns of a corpus row."""
        row: dict[str, Any] = {"text": self.before + self.first + self.gap + self.second + self.after}
        starts = len(self.before), len(self.before + self.first + self.gap)
        roles = ("head", "tail") if self.is_head_first else ("tail", "head")
        for role, start, mention in zip(roles, starts, (self.first, self.second), strict=True):
            row |= {f"{role}_start": start, f"{role}_end": start + len(mention)}
        return row

    def replace_mentions(self, head: str, tail: str) -> Clause:
        first, second = (head, tail) if self.is_head_first else (tail, head)
        return replace(self, first=first, second=second)

    def swap_roles(self) -> Clause:
        """Return the same text as a statement about the reversed pair."""
        return replace(self, is_head_first=not self.is_head_first)


def affirm_clause(clause: Clause, rng: Random) -> Clause:
    """Return a sentence that states `clause`, with edits like those of the two functions below."""
    if (verb := _VERB.search(clause.gap)) and rng.random() < 0.3:
        adverb = rng.choice(_ADVERBS)
        phrase = f"{verb[0]} {adverb}" if verb[0] in _INFINITIVES else f"{adverb} {verb[0]}"
        clause = _replace_verb(clause, verb, phrase)
    return _state_clause(clause, rng)


def negate_clause(clause: Clause, rng: Random) -> Clause:
    """Return a sentence that denies `clause`."""
    verb = _VERB.search(clause.gap)
    if not verb or rng.random() < 0.25:
        return _apply_frame(clause, rng.choice(_NEGATIVE_FRAMES))
    word = verb[0]
    if word in _INFINITIVES:
        phrases = [f"{word} not", f"{word} not", f"{word} never", f"{word}n't"]
    else:
        auxiliary, stem = "does" if word.endswith("s") else "did", _get_infinitive(word)
        phrases = [f"never {word}", f"has never {word}", f"{auxiliary} not {stem}", f"{auxiliary}n't {stem}"]
    return _state_clause(_replace_verb(clause, verb, rng.choice(phrases)), rng)


def hypothesize_clause(clause: Clause, rng: Random) -> Clause:
    """Return a sentence that presents `clause` as a possibility, a condition or an intention."""
    verb = _VERB.search(clause.gap)
    if not verb or rng.random() < 0.5:
        if verb and verb[0] != "had" and rng.random() < 0.3:
            participle = {"was": "been", "is": "been"}.get(verb[0], verb[0])
            return _apply_frame(_replace_verb(clause, verb, f"had {participle}"), "If %, it would be known.")
        return _apply_frame(clause, rng.choice(_HYPOTHETICAL_FRAMES))
    phrase = f"{rng.choice(rng.choice([_MODALS, _INTENTIONS]))} {_get_infinitive(verb[0])}"
    return _state_clause(_replace_verb(clause, verb, phrase), rng)


def _get_infinitive(verb: str) -> str:
    """Approximate; a misspelled stem still shares its first subword with the verb.

    >>> [_get_infinitive(verb) for verb in ("works", "lived", "married", "founded", "teaches", "was")]
    ['work', 'live', 'marry', 'found', 'teach', 'have been']
    """
    if known := (_INFINITIVES | _IRREGULAR_PAST).get(verb):
        return known
    verb = re.sub(r"ie[sd]$", "y", verb)
    if re.search(r"([cguvz]|[^s]s|[^aeiou][aiou][dkmrt])ed$", verb):  # the stem ends in a silent e
        return verb[:-1]
    return re.sub(r"ed$|(?<=[cs]h)es$|s$", "", verb)


def _replace_verb(clause: Clause, verb: re.Match[str], phrase: str) -> Clause:
    return replace(clause, gap=clause.gap[: verb.start()] + phrase + clause.gap[verb.end() :])


def _state_clause(clause: Clause, rng: Random) -> Clause:
    """Add context that does not change what `clause` says."""
    if clause.gap[1:2].islower() and rng.random() < 0.25:
        return replace(clause, gap=f", {rng.choice(_ASIDES)},{clause.gap}", after=f"{clause.after}.")
    return _apply_frame(clause, rng.choice(_FACTUAL_FRAMES))


def _apply_frame(clause: Clause, frame: str) -> Clause:
    prefix, _, suffix = frame.partition("%")
    return replace(clause, before=prefix + clause.before, after=clause.after + suffix)
