import pytest

from prrl.alignment.entity_types import TypedSpan
from prrl.alignment.recognizer import EntityRecognizer, merge_words
from prrl.utils.errors import InputError
from tests.alignment.samples import build_ner_model
from tests.extractor.samples import build_tiny_bert


@pytest.fixture(scope="module", params=["gelu", "relu"], ids=["int8", "torch"])
def recognizer(tmp_path_factory, request):
    labels = {"Ada": "B-PERSON", "Qu": "I-PERSON", "##il": "B-LOC", "##l": "O", "Tarn": "B-LOC"}
    return EntityRecognizer(
        build_ner_model(tmp_path_factory.mktemp("ner"), labels, hidden_act=request.param), "cpu"
    )


def test_a_word_has_the_label_of_its_first_token(recognizer):
    assert recognizer.find_spans(["é Ada Quill left Tarn", "", "Tarn Tarn"]) == [
        [(2, 11, "PER"), (17, 21, "LOC")],
        [],
        [(0, 4, "LOC"), (5, 9, "LOC")],
    ]


def test_a_text_longer_than_the_model_is_read_to_its_end(recognizer):
    texts = [
        "x " * shift + "Ada Quill x " * 40 for shift in range(6)
    ]  # a window ends at each token of a name
    for text, spans in zip(texts, recognizer.find_spans(texts), strict=True):
        assert [text[start:end] for start, end, _ in spans] == ["Ada Quill"] * 40


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("AT/B-ORG &/O T/B-ORG", ["AT&T"]),
        ("St/B-LOC ./O _Ives/B-LOC ./I-LOC _Tarn/B-LOC", ["St. Ives", "Tarn"]),
        ("Bo/B-PER _Wu/I-PER ,/O _Jr/O ./O", ["Bo Wu, Jr"]),
        ("Bo/S-PER _Cy/B-PER _Wu/E-PER _and/O _Di/I-PER", ["Bo", "Cy Wu", "Di"]),
        ("State/B-ORG _of/I-ORG _Tarn/I-LOC", ["State of Tarn"]),
        ("lung/Disease _cancer/Disease _Taxol/Drug", ["lung cancer", "Taxol"]),
    ],
)
def test_words_merge_into_entities(words, expected):
    text, spans = "", []
    for word, label in (item.replace("_", " ").split("/") for item in words.split()):
        spans.append(TypedSpan(len(text), len(text := text + word), label))
    assert [text[start:end] for start, end, _ in merge_words(text, spans)] == expected


def test_another_kind_of_model_is_refused(tmp_path):
    with pytest.raises(InputError, match="not a named-entity model"):
        EntityRecognizer(str(build_tiny_bert(tmp_path)), "cpu")
