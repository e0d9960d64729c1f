import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prrl.alignment.mentions import Lexicon
from prrl.alignment.sentences import MAX_SENTENCE_CHARACTERS, split_sentences

NAMES = ["Yahoo! Inc", "York", "New York", "北京", "O'Neil"]
LEXICON = Lexicon((name, name) for name in NAMES)


def split_text(text):
    _, texts, mentions = split_sentences([text], LEXICON.find_mentions([text]))
    return list(zip(texts, mentions, strict=True))


@pytest.mark.parametrize(
    "sentences",
    [
        ["She paid 3.5 dollars.", "Why?", "No one knows!"],
        ["Mr. J. R. Wu of St. Louis saw the U.S. Senate on Jan. 5.", "It was No. 1."],
        ['"Go!" he said.', '"Stop."', "So he did.[1]", "It isn't Bo's.", "Fine"],
        ["He joined Yahoo! Inc in May.", "Then he left."],
        ["Born in Lynn, Mass.; left at 2 a.m. on foot.", "Why?"],
        ['He said "I am here.', 'You are there."', "A 5 ' pole fell.", "So did a 6 ' one."],
        ["They met A. M. Quill.", "She left."],
        ["all lower case .", "even so it splits ."],
    ],
)
def test_known_splits(sentences):
    assert [text for text, _ in split_text(" ".join(sentences))] == sentences


def test_sentences_without_a_separating_space():
    texts = [text for text, _ in split_text("See St.Louis on x.org in 2010.Quill saw the town.It is")]
    assert texts == ["See St.Louis on x.org in 2010.", "Quill saw the town.", "It is"]


def test_names_are_whole_words_and_the_longest_wins():
    ((text, mentions),) = split_text("New Yorkers in NEW YORK met O’Neil, not york")
    assert [text[start:end] for start, end, _ in mentions] == ["NEW YORK", "O’Neil"]
    assert len(LEXICON.find_mentions(["all lower case in new york", "Not york"])) == 1


@settings(max_examples=150, deadline=None, derandomize=True, database=None)
@given(
    st.lists(st.sampled_from([*NAMES, "It.", "so", "好。", "İ🙂", "?", "x" * 490, "好" * 1_500]), min_size=1)
)
def test_no_text_or_mention_is_lost(words):
    paragraph = " ".join(words)
    sentences = split_text(paragraph)
    assert "".join(text for text, _ in sentences).replace(" ", "") == "".join(words).replace(" ", "")
    assert [text[a:b] for text, mentions in sentences for a, b, _ in mentions] == [
        w for w in words if w in NAMES
    ]
    assert all(0 < len(text) <= 2 * MAX_SENTENCE_CHARACTERS + 1 for text, _ in sentences)
