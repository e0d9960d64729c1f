import pytest

from prrl.alignment.coreference import CONTEXT_SENTENCES
from prrl.alignment.documents import read_documents
from prrl.alignment.mentions import Lexicon, MentionKind
from prrl.alignment.sentences import find_sentences
from prrl.corpus.config import Columns

NAMES = {
    "ada": "Ada Quill",
    "bo": "Bo Lind",
    "cy": "Cy Quill",
    "jan": "Jan Pieter de Vries",
    "george": "George Tarn",
    "tarn": "Tarn",
    "south": "South Eskland",
    "acme": "Acme Corporation",
    "nbs": "National Bird Society",
    "al1": "Al Roe",
    "al2": "Al Roe",
}
LEXICON = Lexicon([*NAMES.items(), ("al2", "Alan Roe")])


def find_mentions(text, **fields):
    """Return the last sentence's mentions as `text=entity:kind`."""
    *_, batch = find_sentences(read_documents([[{"text": text, **fields}]], Columns()), LEXICON)
    last = batch.table.to_pylist()[-1]
    ids = [*LEXICON.ids, "?"]
    return [
        f"{last['text'][start:end]}={ids[LEXICON.unique_entities[name]]}:{MentionKind(kind).name.lower()}"
        for start, end, name, kind in last["mentions"]
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ada Quill sang. Quill left.", "Quill=ada:short"),
        ("Ada Quill OBE sang. Later Dr. Quill's dog left.", "Quill=ada:short"),
        ("Ada Quill sang. They met A. M. Quill.", "A. M. Quill=ada:short"),
        ("Jan Pieter de Vries sang. They met Jan de Vries.", "Jan de Vries=jan:short"),
        ("George Tarn sang. Tarn left.", "Tarn=george:short"),
        ("The Acme Corporation grew. Acme fell.", "Acme=acme:short"),
        ("The National Bird Society grew. The NBS fell.", "NBS=nbs:short"),
        ("Ada Quill sang. She left.", "She=ada:pronoun"),
        ("Ada Quill sang. It rained.\nIn 1950, she left with her dog.", "she=ada:pronoun"),
        ("Ada Quill sang. She met Bo Lind. She left.", "She=ada:pronoun"),
        ("Ada Quill sang. She met Bo Lind. He left.", "He=bo:pronoun"),
        ("Ada Quill sang. Her father left. She stayed.", "She=ada:pronoun"),
        ("Ada Quill said that she and Quill are one.", "Ada Quill=ada:name"),
        ("Alan Roe sang. Al Roe left.", "Al Roe=al2:ambiguous"),
        ("They met Al Roe.", "Al Roe=?:ambiguous"),
        ("George Tarn sang. They moved to Tarn.", "Tarn=tarn:name"),
    ],
)
def test_an_unambiguous_expression_is_resolved(text, expected):
    assert find_mentions(text) == [expected]


@pytest.mark.parametrize(
    "text",
    [
        "Quill left.",
        "Ada Quill met Cy Quill. Quill left.",
        "Ada Quill met Di Quill. Quill left.",
        "Ada Quill sang. Di Quill left.",
        "Ada Quill sang. They live in Quill, on Quill Street.",
        "Bo Lind sang. Mrs. Lind left.",
        "Bo Lind sang. Bo D. Lind, Jr. left.",
        "South Eskland grew. Eskland fell.",
        "Ada Quill sang. " + "It rained. " * CONTEXT_SENTENCES + "Quill left.",
        "Ada Quill met Bo Lind. He left.",
        "Ada Quill met Di Moss. She left.",
        "Ada Quill sang. Bo Lind danced. She left.",
        "Ada Quill sang. She danced. He left.",
        "Ada Quill sang. She danced. Di Moss came. She left.",
        "Bo Lind sang. He danced. Plato came. He left.",
        "Bo Lind sang. His father came. He left.",
        "Bo Lind sang. He danced. The king came. He left.",
        'Bo Lind sang. The sign says "he left".',
        "It rained.\nBo Lind sang.\nHe left.",
        "The Acme Corporation grew. He left.",
    ],
)
def test_an_ambiguous_expression_is_skipped(text):
    assert find_mentions(text) == []


@pytest.mark.parametrize(
    ("fields", "text", "expected"),
    [
        ({"id": "ada"}, "She left.", ["She=ada:pronoun"]),
        ({"title": "Ada_Quill"}, "Di Quill sang. Quill left.", ["Quill=ada:short"]),
        ({"title": "Ada Quill"}, "A singer; born in Tarn", ["Ada Quill=ada:implied", "Tarn=tarn:name"]),
        ({"title": "Ada Quill"}, "A singer, Quill left.", ["Quill=ada:short"]),
        ({"title": "Ada Quill"}, "The choir left Tarn.", ["Tarn=tarn:name"]),
        ({"id": "al1"}, "Al Roe left.", ["Al Roe=al1:ambiguous"]),
        ({"id": "al1"}, "(son of Al Roe), a singer", ["Al Roe=al1:implied", "Al Roe=?:ambiguous"]),
        ({"title": "Al Roe"}, "He left.", []),
        ({"title": "Tarn"}, "He left.", []),
    ],
)
def test_document_subject(fields, text, expected):
    assert find_mentions(text, **fields) == expected


def test_context_ends_with_the_document():
    documents = read_documents([[{"text": "Ada Quill sang."}, {"text": "She left. Quill left."}]], Columns())
    (batch,) = find_sentences(documents, LEXICON)
    assert batch.sentence_indices.tolist() == [0]
