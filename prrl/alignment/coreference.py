"""Rule-based coreference within a document. An expression with several plausible referents is skipped."""

import re
from bisect import bisect_left, insort
from dataclasses import dataclass
from operator import itemgetter

from prrl.alignment.english import (
    FUNCTION_WORDS,
    NOUN_GENDERS,
    PERSON_DESCRIPTION,
    PRONOUN_GENDERS,
    REFERRING_EXPRESSION,
    Name,
    find_sentence_ends,
    is_same_person,
    parse_name,
)
from prrl.alignment.entity_types import PERSON, UNKNOWN_TYPE, TypedSpan, get_literal_type
from prrl.alignment.mentions import END, KIND, NAME, START, Lexicon, Mention, MentionKind

# The number of sentences after its last mention for which a short form can refer to an entity.
CONTEXT_SENTENCES = 30
_UNKNOWN = -1
_get_start = itemgetter(START)
_MAX_ENTRY_CHARACTERS = 10_000

_NON_PERSON_PREFIXES = " the ", "The ", " in ", "In ", " at ", "At ", " near "
# The text that can precede a grammatical subject: one word, or introductory phrases.
_SUBJECT_PREFIX = re.compile(r"\W*+(?:[A-Z]\w*+ )?|(?:[A-Z][^,]*+, )+|(?:In|On|By|From) [\w ]*\d ")
_ELLIPTICAL_START = re.compile(r"[(a-z]|(?:An?|Born) ")
_PARENTHESES = re.compile(r"\([^()]*\)")
_CLAUSE_END = re.compile(r"; (?![^()]*\))")


@dataclass(slots=True, eq=False)
class Referent:
    """A person or organisation in the document. It need not be in the knowledge base."""

    entity: int = _UNKNOWN
    name: Name | None = None
    gender: str | None = None
    last_sentence: int = 0


class Resolver:
    """The discourse state of one document. Call `start_sentence` and `resolve` for each sentence.

    The focus is the last person who was a grammatical subject. The topic is the document's `subject`
    (an entity and its name) or, without one, the person whom the first sentence is about.
    With a named-entity model, call `link_spans` before `resolve`.
    """

    def __init__(
        self, lexicon: Lexicon, subject: tuple[int, str] | None, subject_type: str = UNKNOWN_TYPE
    ) -> None:
        self._lexicon = lexicon
        self._types: dict[int, str] = {}
        self._subject_span = None
        self.sentence_number = self._paragraph_start = 0
        self._last_sentences: dict[int, int] = {}
        self._by_short_form: dict[str, list[Referent]] = {}
        self._recent_persons: list[Referent] = []
        self._subject = self._topic = self._focus = None
        if subject:
            if subject_type:
                self._types[subject[0]] = subject_type
                self._subject_span = TypedSpan(0, len(subject[1]), subject_type)
            name = self._parse_name(subject[1], subject[0])
            self._subject = self._topic = self._register(subject[0], name)
            self._focus = self._subject if name.is_personal and len(name.words) > 1 else None

    def start_sentence(self, *, new_paragraph: bool) -> None:
        self.sentence_number += 1
        if new_paragraph:
            self._paragraph_start = self.sentence_number
        self._recent_persons = [
            p for p in self._recent_persons if p.last_sentence >= self.sentence_number - 1
        ]
        if self.sentence_number % (10 * CONTEXT_SENTENCES) == 0:  # bounds the memory of a long document
            self._by_short_form = {
                key: active for key in self._by_short_form if (active := self._lookup(key))
            }

    def link_spans(
        self, text: str, mentions: list[Mention], spans: list[TypedSpan], *, is_implied: bool
    ) -> list[Mention]:
        """Return `mentions` with the recognised `spans` added. Of two nested names, the longer wins."""
        if is_implied and self._subject_span:
            spans = [self._subject_span, *(span for span in spans if span.start >= self._subject_span.end)]
        for start, end, entity_type in spans:
            inner = [m for m in mentions if m[START] < end and start < m[END]]
            if any(m[START] < start or end < m[END] for m in inner):
                continue
            spellings = text[start:end], *parse_name(text[start:end]).short_forms
            if inner and inner[0][START] == start and text[start : inner[0][END]] in spellings:
                # A listed name, possibly followed by a legal form.
                if (entity := self._lexicon.get_entity(inner[0][NAME])) != _UNKNOWN:
                    self._record_type(entity, text[start:end], entity_type)
            elif mention := self._link_span(text, start, end, entity_type):
                mentions = sorted([mention, *(m for m in mentions if m not in inner)], key=_get_start)
        return mentions

    def get_type(self, text: str, mention: Mention) -> str:
        """Return the type of a literal, or the one with which the mention's entity was last recognised."""
        if mention[KIND] >= MentionKind.DATE:
            return get_literal_type(text[mention[START] : mention[END]]) or UNKNOWN_TYPE
        return self._types.get(self._lexicon.get_entity(mention[NAME]), UNKNOWN_TYPE)

    def resolve(self, text: str, mentions: list[Mention], *, is_implied: bool) -> list[Mention]:
        """Return `mentions` with ambiguous names narrowed, and short forms and pronouns added.

        An entity gets an added mention only if the sentence has no other. `is_implied` says that
        `insert_subject` wrote the name at the start of `text`.
        """
        base = self._lexicon.entity_base
        if is_implied and self._subject and mentions and mentions[0][START] == 0:
            mentions[0][NAME:] = base + self._subject.entity, MentionKind.IMPLIED
        entities = {self._resolve_name(text, mention) for mention in mentions}
        has_subject = False
        for match in REFERRING_EXPRESSION.finditer(text):
            start, end = match.span()
            index = bisect_left(mentions, end, key=_get_start) - 1
            listed = mentions[index] if index >= 0 and end <= mentions[index][END] else None
            if listed and listed[START] < start and not match["pronoun"]:
                continue  # a later part of a name such as "Bank of Tarn"
            may_be_subject = not has_subject and bool(_SUBJECT_PREFIX.fullmatch(text, 0, start))
            if match["pronoun"] and not listed:
                kind, referent = MentionKind.PRONOUN, self._resolve_pronoun(text, start, match[0].lower())
            else:
                kind, name = MentionKind.SHORT, parse_name(match[0])
                start += name.offset
                if listed and (listed[START] <= start or " " in text[listed[START] : listed[END]]):
                    start, end = listed[:NAME]
                    referent = self._resolve_listed(text, listed, name.gender, may_be_subject)
                else:
                    referent = self._resolve_unlisted(text, start, end, name, may_be_subject)

            if referent and referent.entity != _UNKNOWN and referent.entity not in entities:
                entities.add(referent.entity)
                mentions = [m for m in mentions if m[END] <= start or end <= m[START]]
                insort(mentions, [start, end, base + referent.entity, kind], key=_get_start)
            if referent:
                self._record_mention(referent)
            if description := PERSON_DESCRIPTION.match(text, end):
                self._record_mention(referent := Referent(gender=NOUN_GENDERS[description[1]]))
            if referent and may_be_subject and (referent.name is None or referent.name.is_personal):
                has_subject = True
                self._set_focus(referent)
        return mentions

    def _link_span(self, text: str, start: int, end: int, entity_type: str) -> Mention | None:
        """Link an unlisted name to the entity that it is a short form of, or else to a new entity."""
        title_start = text.rfind(" ", 0, max(start - 1, 0)) + 1
        titled, name = parse_name(text[title_start:end]), parse_name(text[start:end])
        if titled.gender and titled.words == name.words:
            name = name._replace(gender=titled.gender)
        # A model often takes a surname for a location or an organisation, which rarely starts a sentence.
        may_be_person = entity_type == PERSON or start == 0
        candidates = self._list_candidates(text[start:end], name if may_be_person else None)
        if candidates := [referent for referent in candidates if referent.entity != _UNKNOWN]:
            if len(candidates) > 1 and self._subject not in candidates:
                return None
            entity = (self._subject if self._subject in candidates else candidates[0]).entity
            return [start, end, self._lexicon.entity_base + entity, MentionKind.SHORT]
        if entity_type == PERSON:  # "Mrs. Quill" keeps the title, and "Dr. Ada Quill" loses it
            start = title_start if name.gender and len(name.words) == 1 else start + name.offset
        entity = self._lexicon.add_entity(text[start:end])
        self._record_type(entity, text[start:end], entity_type, name.gender)
        return [start, end, self._lexicon.entity_base + entity, MentionKind.NAME]

    def _record_type(self, entity: int, phrase: str, entity_type: str, gender: str | None = None) -> None:
        """Also register a full name, so that a short form in the same sentence finds it."""
        if not (self._subject and entity == self._subject.entity and entity in self._types):
            self._types[entity] = entity_type
        if len((name := self._parse_name(phrase, entity)).words) > 1:
            self._register(entity, name, gender)

    def _parse_name(self, phrase: str, entity: int) -> Name:
        entity_type = self._types.get(entity)
        return parse_name(phrase, entity_type == PERSON) if entity_type else parse_name(phrase)

    def _resolve_name(self, text: str, mention: Mention) -> int:
        """Return a mention's entity. An ambiguous name gets its one candidate that is in the context."""
        lexicon, name = self._lexicon, mention[NAME]
        # In "son of John Smith" the name is that of another person.
        if mention[KIND] == MentionKind.AMBIGUOUS and not text.endswith(" of ", 0, mention[START]):
            candidates = lexicon.entities[lexicon.offsets[name] : lexicon.offsets[name + 1]].tolist()
            oldest = self.sentence_number - CONTEXT_SENTENCES
            subject = self._subject.entity if self._subject else _UNKNOWN
            active = [e for e in candidates if e == subject or self._last_sentences.get(e, oldest) > oldest]
            if len(active) == 1:
                mention[NAME] = lexicon.entity_base + active[0]
        entity = lexicon.get_entity(mention[NAME])
        self._last_sentences[entity] = self.sentence_number
        return entity

    def _resolve_listed(
        self, text: str, mention: Mention, gender: str | None, may_be_subject: bool
    ) -> Referent | None:
        """Return the referent of a name in the lexicon."""
        entity = self._lexicon.get_entity(mention[NAME])
        if mention[KIND] >= MentionKind.DATE:
            return None
        if self._topic and entity == self._topic.entity != _UNKNOWN:
            return self._topic
        name = self._parse_name(phrase := text[mention[START] : mention[END]], entity)
        if mention[KIND] == MentionKind.SHORT:  # linked by `link_spans`
            return next((r for r in self._list_candidates(phrase, name) if r.entity == entity), None)
        if name.is_personal and text.endswith(_NON_PERSON_PREFIXES, 0, mention[START]):
            return None
        if not name.is_personal or len(name.words) > 1 or name.offset:
            return self._register(entity, name, gender or name.gender)
        if not may_be_subject:
            return None
        if self._lookup(name.words[0]) == [self._topic]:
            return self._topic  # "Washington" as the subject in a biography of George Washington
        # A single word may be a location, so it does not take the pronouns of an earlier person.
        is_first = self._focus is None or self._focus.entity == entity
        return self._register(entity, name, gender) if is_first else Referent()

    def _resolve_unlisted(
        self, text: str, start: int, end: int, name: Name, may_be_subject: bool
    ) -> Referent | None:
        """Return the referent of a capitalised phrase that is not in the lexicon."""
        phrase = text[start:end]
        if phrase.lower() in FUNCTION_WORDS:
            return None
        may_be_person = name.is_personal and not text.endswith(_NON_PERSON_PREFIXES, 0, start)
        candidates = self._list_candidates(phrase, name if may_be_person else None)
        if may_be_person and not candidates:
            if len(name.words) > 1:
                return self._register(_UNKNOWN, name, name.gender)
            if name.gender:
                return Referent(gender=name.gender)
        if self._subject in candidates:
            return self._subject
        if len(candidates) == 1:
            return candidates[0]
        is_adverbial = text.startswith((",", " ,"), end) or phrase.endswith(("ly", "ing", "ed"))
        return (
            Referent() if candidates or (may_be_subject and name.is_personal and not is_adverbial) else None
        )

    def _list_candidates(self, phrase: str, name: Name | None) -> list[Referent]:
        """Return the organisations that `phrase` abbreviates, and the persons who fit `name`."""
        candidates = [r for r in self._lookup(phrase) if r.name and not r.name.is_personal]
        for referent in self._lookup(name.words[-1]) if name and name.words else ():
            if (
                name
                and referent.name
                and referent not in candidates
                # "Mrs. Quill" is Quill's wife, unless Quill is known to be female.
                and name.gender in (None, referent.gender or "male")
                and name.generation in (None, referent.name.generation)
                and is_same_person(name.words, referent.name.words)
            ):
                candidates.append(referent)
        return candidates

    def _resolve_pronoun(self, text: str, start: int, pronoun: str) -> Referent | None:
        if (text.count('"', 0, start) + text.count("“", 0, start) + text.count("”", 0, start)) % 2:
            return None  # the speaker of a quotation has another context
        gender, focus = PRONOUN_GENDERS[pronoun], self._focus
        candidates = {p for p in (*self._recent_persons, focus) if p and p.gender in (None, gender)}
        if focus and focus.gender == gender:
            candidates = {p for p in candidates if p is focus or p.last_sentence == self.sentence_number}
        elif self._subject and self._subject.gender == gender:
            candidates.add(self._subject)
        if len(candidates) != 1:
            return None
        (person,) = candidates
        if person is not self._topic and person.last_sentence < self._paragraph_start:
            return None
        # An object pronoun does not refer to the subject of its own sentence.
        if pronoun in ("him", "her") and person.last_sentence == self.sentence_number:
            return None
        person.gender = gender
        return person

    def _register(self, entity: int, name: Name, gender: str | None = None) -> Referent:
        """Return the referent with this entity and name, and create it if it is new."""
        for short_form in name.short_forms:
            for referent in self._lookup(short_form):
                if referent.entity == entity and (entity != _UNKNOWN or referent.name == name):
                    return referent
        referent = Referent(entity, name, gender, self.sentence_number)
        for short_form in name.short_forms:
            self._by_short_form.setdefault(short_form, []).append(referent)
        return referent

    def _lookup(self, short_form: str) -> list[Referent]:
        if (referents := self._by_short_form.get(short_form)) is None:
            return []
        oldest = self.sentence_number - CONTEXT_SENTENCES
        return [r for r in referents if r.last_sentence > oldest or r is self._subject]

    def _record_mention(self, referent: Referent) -> None:
        referent.last_sentence = self._last_sentences[referent.entity] = self.sentence_number
        if referent.name is None or referent.name.is_personal:
            self._recent_persons.append(referent)

    def _set_focus(self, person: Referent) -> None:
        if self._topic is None and self.sentence_number == 1:
            self._topic = person
        if self._focus and self._focus is not person:
            self._record_mention(self._focus)  # it competes for the next sentence's pronouns
        self._focus = person


def insert_subject(paragraph: str, name: str) -> list[tuple[bool, str]]:
    """Write `name` before each clause of a first sentence that omits its subject, as in a reference work.

    Returns (whether the name was inserted, text) for each part of the paragraph, or nothing if the
    sentence has a subject.

    >>> insert_subject("A chemist; born in Tarn. See also", "Ada Quill")
    [(True, 'Ada Quill: A chemist'), (True, 'Ada Quill: born in Tarn.'), (False, 'See also')]
    >>> insert_subject("A chemist, Quill was born in Tarn.", "Ada Quill")
    []
    """
    if not _ELLIPTICAL_START.match(paragraph) or paragraph.islower():
        return []
    sentence = paragraph[: find_sentence_ends(paragraph[:_MAX_ENTRY_CHARACTERS], is_cased=True)[0]]
    clauses = [clause for part in _CLAUSE_END.split(sentence) if (clause := part.strip())]
    subject_words = {*parse_name(name).words[-1:], "he", "she", "it"}
    if not subject_words.isdisjoint(re.findall(r"[\w-]+", _PARENTHESES.sub("", clauses[0]))):
        return []
    rest = paragraph[len(sentence) :].strip()
    return [(True, f"{name}: {clause}") for clause in clauses] + [(False, rest)] * bool(rest)
