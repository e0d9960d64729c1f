"""Rules for English text: sentence boundaries, name syntax and word lists."""

import re
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

import sentencex


def _parse_words(words: str) -> frozenset[str]:
    return frozenset(words.split())


def _map_genders(male: str, female: str) -> dict[str, str]:
    return dict.fromkeys(male.split(), "male") | dict.fromkeys(female.split(), "female")


PRONOUN_GENDERS = _map_genders("he his him", "she her")
NOUN_GENDERS = _map_genders(
    "father son brother husband uncle nephew grandfather grandson stepfather king prince man boy",
    "mother daughter sister wife aunt niece grandmother granddaughter stepmother widow queen woman girl",
)
_TITLE_GENDERS = _map_genders("mr sir lord king prince", "mrs ms miss lady dame madame queen princess")
_TITLES = _parse_words(
    "dr doctor prof professor rev reverend president senator sen representative rep governor gov mayor judge "
    "justice general gen colonel col major captain capt lieutenant lt admiral bishop minister prime hon"
)
# Words that are capitalised only because they start a sentence.
FUNCTION_WORDS = _parse_words(
    "a an the this that these those it its they their there we i in on at by for from to of with without as "
    "after before during since until upon under over between among despite through about around while when "
    "where although though because if but and or yet so also then later thus however once now today born "
    "both each some many most all one other another like unlike no not"
)
# Words that make a capitalised phrase the name of a location, an organisation or an event.
_COMMON_NOUNS = _parse_words(
    "new north south east west northern southern eastern western central upper lower great greater united "
    "national royal international federal american british san santa saint st los las mount mt lake fort "
    "port cape county city town state states republic kingdom empire province district island islands river "
    "valley bay beach springs falls heights street road avenue square station airport bridge university "
    "college school academy institute museum library hospital church cathedral cemetery castle palace "
    "company group bank party congress senate parliament council committee court department ministry office "
    "society association foundation union league club team army navy force corps war award prize cup games "
    "festival times news press records act"
)
_PARTICLES = _parse_words("van von de der den del della di da du la le bin ibn al ter")
_UPPER = "[" + "".join(filter(str.isupper, map(chr, (*range(0x530), *range(0x1E00, 0x1F00))))) + "]"
_WORD_REST = rf"\w*+(?:-\w+|['’]{_UPPER}\w*)*+(?:\.(?= ?{_UPPER}))?"
_POST_NOMINAL = r"(?![IVX]+\b)[A-Z]{2,4}\b"  # as in "Ada Quill OBE"
_NEXT_WORD = rf" ?(?:(?:{'|'.join(sorted(_PARTICLES))}) )*(?!{_POST_NOMINAL}){_UPPER}{_WORD_REST}"
_PHRASE_REST = rf"{_WORD_REST}(?:{_NEXT_WORD})*+(?:, [JS]r\b)?"
# A pronoun, or a run of capitalised words. `re` scans fastest for a pattern that starts with a character set.
REFERRING_EXPRESSION = re.compile(
    rf"[hs{_UPPER[1:]}(?<!\w.)"
    rf"(?:(?P<pronoun>(?<=[Hh])(?:e|is|im|er)|(?<=[Ss])he)\b|(?<![hs]){_PHRASE_REST})"
)
# What follows `her`, `the` or `Quill` in a description of another person, such as `her elder brother`.
PERSON_DESCRIPTION = re.compile(rf"(?: ?['’]s)?(?: \w++)?? ({'|'.join(NOUN_GENDERS)})\b")
_CONTINUATION = re.compile(rf" ?[,;:]|(?<=(?<![\w'’]){_UPPER}\.)|(?<=(?<![\w'’]){_UPPER}\. )")
_QUOTE_MASKS = ('"', "”"), ("'", "”"), ("`", "*"), ("“", "*"), ("‘", "*"), ("«", "*")
_JOINED = re.compile(
    r"\.(?<=[a-z\d]{2}\.)(?=[A-Z][a-z ])(?<!\b[A-Z][a-z]{2}\.)"
)  # scraped text: "in 1909.In 1919"
_NAME_WORD = re.compile(r"[^ .]+")
_GENERATION = re.compile(r",? (Jr|Sr|[IVX]+)\.?$")
_LEGAL_FORMS = "Inc|Incorporated|Corp|Corporation|Ltd|Limited|LLC|plc|GmbH|AG"
_LEGAL_FORM = re.compile(rf",? (?:{_LEGAL_FORMS})\.?$")
_PERSON_NAME = re.compile(_UPPER + _PHRASE_REST)
_PLAIN_NAME = re.compile(r"[A-Z][a-z]++(?: [A-Z][a-z]++){0,4}")
_KEYWORDS = FUNCTION_WORDS.union(
    _TITLES, _TITLE_GENDERS, _COMMON_NOUNS, _LEGAL_FORMS.lower().split("|"), ["jr", "sr"]
)


class Name(NamedTuple):
    """A capitalised phrase, without the titles and function words that precede it."""

    offset: int
    words: tuple[str, ...]
    gender: str | None
    generation: str | None
    """A suffix such as `Jr` or `III`."""
    is_personal: bool
    """Whether it could be a person's name: up to five capitalised words, none of them a common noun."""
    short_forms: tuple[str, ...]
    """A person's surname, or an organisation's acronym and its name without the legal form."""


def find_sentence_ends(text: str, *, is_cased: bool) -> list[int]:
    """Return the end offset of each sentence. The last is `len(text)`.

    No sentence ends after an initial, before a comma or, if `is_cased`, before a lower-case letter.

    >>> find_sentence_ends("Born in Lynn, Mass.; died at 2 a.m. there. Really.", is_cased=True)
    [42, 50]
    """
    # sentencex does not split between paired quotes, so one stray quote would merge many sentences.
    masked = text
    for quote, replacement in _QUOTE_MASKS:
        if quote in masked:
            masked = ("*" if masked[0] == quote else masked[0]) + masked[1:].replace(f" {quote}", " *")
            masked = masked.replace(quote, replacement)
    ends = [*accumulate(map(len, sentencex.segment("en", masked)))][:-1]
    if _JOINED.search(text):
        ends = sorted({*ends, *(match.end() for match in _JOINED.finditer(text))})
    return [
        end - (text[end - 1] == " ")
        for end in ends
        if end > 1
        and not (_CONTINUATION.match(text, end) or (is_cased and text[end : end + 2].lstrip()[:1].islower()))
    ] + [len(text)]


@lru_cache(1 << 16)
def parse_name(phrase: str, is_personal: bool | None = None) -> Name:
    """Split a phrase into the parts of a name. Without `is_personal`, its form decides that.

    >>> parse_name("When Mr. Jan de Vries, Jr.")[:4]
    (9, ('Jan', 'de', 'Vries'), 'male', 'Jr')
    >>> parse_name("Bank of North Tarn, Inc.").short_forms
    ('Bank of North Tarn', 'BNT')
    """
    words = tuple(phrase.split(" "))
    if is_personal is None and _PLAIN_NAME.fullmatch(phrase) and _KEYWORDS.isdisjoint(phrase.lower().split()):
        return Name(0, words, None, None, True, words[-1:])  # the most frequent case, at a third of the cost
    offset, gender = 0, None
    for match in _NAME_WORD.finditer(phrase):
        offset, word = match.start(), match[0].lower()
        is_initial = phrase.startswith(".", match.end()) and len(word) == 1
        if is_initial or not (word in FUNCTION_WORDS or word in _TITLES or word in _TITLE_GENDERS):
            break
        gender = _TITLE_GENDERS.get(word, gender) if match.end() < len(phrase) else None
    generation = suffix[1] if (suffix := _GENERATION.search(phrase, offset)) else None
    core, is_company = _LEGAL_FORM.subn("", _GENERATION.sub("", phrase[offset:]))
    words = tuple(_NAME_WORD.findall(core))
    if is_personal is None:
        is_personal = not is_company and len(words) <= 5 and _COMMON_NOUNS.isdisjoint(map(str.lower, words))
        is_personal = bool(is_personal and _PERSON_NAME.fullmatch(core) and not words[-1].isupper())
    if is_personal and words:
        return Name(offset, words, gender, generation, True, words[-1:])
    acronym = "".join(word[0] for word in words if word[0].isupper())
    return Name(offset, words, None, None, False, (core,) * is_company + (acronym,) * (len(acronym) > 2))


def is_same_person(short: tuple[str, ...], full: tuple[str, ...]) -> bool:
    """Whether two names with one surname agree in their given names, initials and any middle names.

    >>> [is_same_person(tuple(name.split()), ("Ada", "May", "Wu")) for name in ("A Wu", "Ada B Wu", "Al Wu")]
    [True, False, False]
    """
    if len(short) == 1 or short[0].lower() in _PARTICLES.intersection(map(str.lower, full)):
        return True
    short, full = (tuple(word for word in name if word not in _PARTICLES) for name in (short, full))
    pairs = zip(short[:-1], full[:-1], strict=False)
    return len(full) > 1 and all(a == b or a == b[0] or b == a[0] for a, b in pairs)
