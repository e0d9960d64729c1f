"""Identifies the language of a corpus, and lists its words of negation."""

from collections import Counter

import numpy as np

from prrl.judge.hypotheses import fill_template
from prrl.judge.premises import Premise, build_premises
from prrl.label_model.sentences import Sentences

ENGLISH = "en"
_SAMPLE_ROWS = 100
_MIN_FOREIGN_FRACTION = 0.3
_MARGIN = 5.0  # of log-likelihood over English; short or technical English often trails another language
_NAME_MARGIN = 3.0
_IGNORED_LANGUAGES = "zxx", "la"  # symbols, and the Latin of medicine and biology
_NON_FACTUAL_CUES = {
    "en": "not never no t denied denies if whether would might could hopes plans wants",
    "de": "nicht nie niemals kein keine falls ob würde könnte hofft plant will",
    "es": "no nunca jamás negó si podría espera planea quiere",
    "fr": "pas jamais nie si pourrait espère prévoit veut",
    "it": "non mai nega potrebbe spera vuole",
    "nl": "niet nooit geen zou hoopt wil",
    "pt": "não nunca jamais negou poderia espera pretende quer",
    "ru": "не никогда если бы надеется планирует хочет",
}


def identify_language(sentences: Sentences) -> str:
    """Return the ISO 639 code of the commonest language other than English, or `en` if those are rare."""
    import py3langid

    premises, foreign = sample_premises(sentences, sentences.claims, _SAMPLE_ROWS), Counter[str]()
    for premise in premises:
        # An entity's name is often in another language than its sentence.
        ranking = py3langid.rank(fill_template(premise.template, "", ""))
        language, score = ranking[0]
        if language not in _IGNORED_LANGUAGES and score > dict(ranking)[ENGLISH] + _MARGIN:
            foreign[language] += 1
    return (
        foreign.most_common(1)[0][0] if foreign.total() >= _MIN_FOREIGN_FRACTION * len(premises) else ENGLISH
    )


def is_in_language(words: str, language: str) -> bool:
    """Return whether `words` are likelier to be in `language` than in English."""
    import py3langid

    if language == ENGLISH or not words:
        return False
    scores = dict(py3langid.rank(f" {words} "))
    return scores[language] > scores[ENGLISH] + _NAME_MARGIN


def list_non_factual_cues(sentences: Sentences) -> list[str]:
    """Return the negations and modals of the corpus's language, or none if they are not known."""
    return _NON_FACTUAL_CUES.get(identify_language(sentences), "").split()


def sample_premises(sentences: Sentences, rows: np.ndarray, count: int) -> list[Premise]:
    """Sample by the hash of the text, so that the result depends little on the seed or the row order."""
    keys = sentences.rows.group_keys["text"].to_numpy()[rows]
    if len(rows) > count:
        is_small = keys <= np.partition(keys, count)[count]
        rows, keys = rows[is_small], keys[is_small]
    return build_premises(sentences, rows[np.argsort(keys, kind="stable")[:count]])
