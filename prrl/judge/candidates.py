"""Candidate hypotheses for a relation: from the grammar of its name, and from frequent phrases."""

import re
from collections import Counter
from collections.abc import Iterable

from prrl.patterns.masked import HEAD, TAIL

_PREPOSITIONS = {"about", "after", "as", "at", "by", "for", "from", "in", "into", "of", "on", "to", "with"}
_MODALS = {"can", "may", "might"}
_AUXILIARIES = {"are", "had", "has", "have", "is", "was", "were"}
_ARTICLES = {"a", "an", "the"}
_FUNCTION_WORDS = _PREPOSITIONS | _AUXILIARIES | _ARTICLES | {"and", "or", "that", "which", "who"}
_CODE_WORDS = {"class", "label", "pred", "predicate", "prop", "property", "rel", "relation", "type"}
_MAX_PHRASE_WORDS = 4
_NOUN_SUFFIX = re.compile(r"(aries|ities|[^aeiou]ers|ors|ions|ments|ss)$")
_GAP = re.compile(r"(\{head\}|\{tail\})(.*)(\{head\}|\{tail\})")


def split_relation_name(relation: str) -> list[str]:
    """Return the words of a name without its namespace, or none if the name is only a code.

    >>> split_relation_name("/people/person/place_of_birth"), split_relation_name("org:foundedBy")
    (['place', 'of', 'birth'], ['founded', 'by'])
    >>> split_relation_name("author/editor"), split_relation_name("P19"), split_relation_name("rel_b")
    (['author', 'or', 'editor'], [], [])
    """
    name = re.sub(r"\(.*\)$", "", relation).rstrip("/")
    name = re.split(r"[/#:.](?=\S)" if name.startswith(("/", "http")) else r"[#:.](?=\S)", name)[-1]
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.replace("/", " or ")).lower())
    is_code = not any(w.isalpha() and (len(w) > 2 or not w.isascii()) and w not in _CODE_WORDS for w in words)
    return [] if is_code else words


def build_name_hypotheses(relation: str, is_english: bool = True) -> list[str]:
    """Return the sentences that the name fits into, the likeliest first. The head is their subject or owner.

    >>> build_name_hypotheses("works_for")
    ['{head} works for {tail}.']
    >>> build_name_hypotheses("affiliates")
    ['{tail} is an affiliate of {head}.', 'The affiliate of {head} is {tail}.', '{head} affiliates {tail}.']
    >>> build_name_hypotheses("trabalha_em", is_english=False)
    ['{head} trabalha em {tail}.', 'The trabalha em of {head} is {tail}.']
    """
    if not (words := split_relation_name(relation)):
        return []
    if not is_english:  # it may be a verb or a noun; a multilingual model reads mixed languages
        return [f"{HEAD} {' '.join(words)} {TAIL}.", f"The {' '.join(words)} of {HEAD} is {TAIL}."]
    if predicates := _build_predicates(words):
        return [f"{HEAD} {predicate} {TAIL}." for predicate in predicates]
    noun_index = words.index("of") - 1 if "of" in words[1:] else len(words) - 1
    noun = " ".join(_singularize(word) if index == noun_index else word for index, word in enumerate(words))
    templates = [f"{TAIL} is {_add_article(noun)} of {HEAD}.", f"The {noun} of {HEAD} is {TAIL}."]
    if "of" in words[1:]:
        templates.append(f"The {' '.join(words[noun_index + 2 :])} of {HEAD} is in {TAIL}.")
    elif _is_participle(words[-1]):
        templates = [f"{HEAD} {words[-1]} {TAIL}.", f"{HEAD} {words[-1]} in {TAIL}.", templates[1]]
    if _is_participle(words[0]) and len(words) > 1:
        templates.insert(0, f"{HEAD} {words[0]} {TAIL}.")
    elif words[0].endswith("s") and "of" not in words and not _NOUN_SUFFIX.search(words[0]):
        templates.append(f"{HEAD} {' '.join(words)} {TAIL}.")
    return templates


def mine_phrase_hypotheses(templates: Iterable[str], count: int, is_english: bool = True) -> list[str]:
    """Return the `count` most frequent phrases that start or end the text between the two entities.

    >>> mine_phrase_hypotheses(["{head} , 40 , lives in {tail}", "Now {head} lives in {tail} ."], 1)
    ['{head} lives in {tail}.']
    """
    frequencies = Counter[tuple[str, ...]]()
    for first, gap, second in (match.groups() for match in map(_GAP.search, templates) if match):
        words = re.findall(r"[^\W_]+|\S", gap.lower())
        lengths = range(1, min(len(words), _MAX_PHRASE_WORDS) + 1)
        phrases = {tuple(phrase) for length in lengths for phrase in (words[:length], words[-length:])}
        frequencies.update((first, *phrase, second) for phrase in sorted(phrases) if _is_predicate(phrase))
    frequent = [phrase for phrase, frequency in frequencies.items() if frequency > 1]
    if not is_english:  # function words are short in most languages
        frequent = [phrase for phrase in frequent if max(len(word.encode()) for word in phrase[1:-1]) > 3]
    # "was born in" is preferred to "born in" unless it is much rarer.
    frequent.sort(key=lambda phrase: -frequencies[phrase] * (len(phrase) - 2))
    distinct: dict[tuple[str, ...], str] = {}
    for phrase in frequent:
        distinct.setdefault(tuple(w for w in phrase if w not in _FUNCTION_WORDS), " ".join(phrase) + ".")
    return list(distinct.values())[:count]


def _build_predicates(words: list[str]) -> list[str]:
    """Verb phrases for a name that is one, or that ends in a preposition; none for a noun phrase."""
    phrase, first = " ".join(words), words[0]
    if first in _MODALS and len(words) > 1:
        return [phrase, " ".join([f"{words[1]}s", *words[2:]]), " ".join(["is used to", *words[1:]])]
    if auxiliary := next((word for word in words if word in _AUXILIARIES), None):
        return [" ".join(words[words.index(auxiliary) :])]
    if not _PREPOSITIONS.intersection(words[-1:]):
        return (
            [f"is {phrase}", f"is {' '.join(words[:-1])}"] if _PREPOSITIONS & {*words[1:-1]} - {"of"} else []
        )
    if first.endswith("s") and words[-1] != "of":
        return [phrase]
    if words[-1] == "of" and not _is_participle(words[-2] if len(words) > 1 else first):
        return [f"is {_add_article(phrase)}", f"is the {phrase}"]
    return [f"is {phrase}", f"was {phrase}", phrase]


def _is_predicate(phrase: tuple[str, ...]) -> bool:
    return all(map(str.isalpha, phrase)) and not _FUNCTION_WORDS.issuperset(phrase)


def _is_participle(word: str) -> bool:
    return len(word) > 4 and word.endswith("ed")


def _singularize(word: str) -> str:
    return re.sub(r"ies$", "y", word) if word.endswith("ies") else re.sub(r"(?<=[^siu])s$", "", word)


def _add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"
