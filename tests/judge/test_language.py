import numpy as np
import pytest

from prrl.corpus.read import read_corpus
from prrl.io.checkpoint import Checkpoint
from prrl.judge.cache import CachedJudge
from prrl.judge.calibration import calibrate_relations
from prrl.judge.config import JudgeConfig
from prrl.judge.language import identify_language, list_non_factual_cues
from prrl.label_model.config import LabelModelConfig
from prrl.label_model.model import LabelModel
from prrl.label_model.sentences import Sentences
from prrl.utils.pretrained import DEFAULT_JUDGE, MULTILINGUAL_JUDGE

GERMAN = "Im Jahr darauf zog {} mit der ganzen Familie nach {}."
ENGLISH = "a year later , {} moved with the whole family to {} ."


@pytest.mark.parametrize(
    ("templates", "expected"),
    [
        ([GERMAN], "de"),
        (["{} nasceu em {}.", "{} trabalha na {} desde 2004."], "pt"),
        (["{}出生于{}。"], "zh"),
        ([GERMAN, ENGLISH], "de"),
        ([GERMAN] + [ENGLISH] * 9, "en"),
        (["{} inhibits {}.", "{} binds {}.", "{} / {}"], "en"),
        (["De novo {} variants in situs inversus totalis and {} (p.Arg117His)."], "en"),
    ],
)
def test_the_language_is_that_of_the_text_around_the_entities(templates, expected):
    head, tail = "João da Conceição Gonçalves", "São José dos Campos"
    records = [{"text": t.format(head, tail), "head": head, "tail": tail, "relation": "r"} for t in templates]
    assert identify_language(Sentences(read_corpus(records).rows)) == expected


def test_the_model_and_its_default_budget_follow_the_language():
    assert JudgeConfig().choose_entailment_model("en") == (DEFAULT_JUDGE, 6000)
    assert JudgeConfig().choose_entailment_model("de") == (MULTILINGUAL_JUDGE, 2000)
    assert JudgeConfig().choose_entailment_model("de", "cuda") == (MULTILINGUAL_JUDGE, 16_000)
    assert JudgeConfig(budget=5000).choose_entailment_model("de", "cuda") == (MULTILINGUAL_JUDGE, 5000)
    assert JudgeConfig(function=bool, budget=9).choose_entailment_model("en") == (DEFAULT_JUDGE, 6000)


def test_hypotheses_and_cues_suit_a_portuguese_corpus():
    texts = {
        "trabalha_em": "Desde o ano passado, {} é funcionário da {}.",
        "founder": "A empresa {} pertence ao senhor {}, que a fundou.",
        "P19": "Segundo o jornal, {} nasceu em {} no verão.",
    }
    records = [
        {"text": text.format(f"A{i}", f"B{i}"), "head": f"A{i}", "tail": f"B{i}", "relation": relation}
        for relation, text in texts.items()
        for i in range(8)
    ]
    sentences = Sentences(read_corpus(records).rows)
    model = LabelModel.from_corpus(sentences, np.zeros(len(sentences)), LabelModelConfig(), seed=0)
    judge = CachedJudge(lambda queries: np.full((len(queries), 1), 4.0), 1000, Checkpoint())
    calibrations = calibrate_relations(judge, model, {})
    assert {sentences.relations[label]: c.templates for label, c in calibrations.items()} == {
        "trabalha_em": ["{head} trabalha em {tail}.", "The trabalha em of {head} is {tail}."],
        "founder": ["{tail} is a founder of {head}.", "The founder of {head} is {tail}."],
        "P19": ["{head} nasceu em {tail}.", "{head} nasceu {tail}."],
    }
    assert "não" in list_non_factual_cues(sentences)
