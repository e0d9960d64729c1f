import numpy as np
import pytest
import torch
import transformers
from scipy.special import expit

from prrl.distributed.worker_group import LocalRuntime
from prrl.judge.entailment import create_entailment_scorer
from prrl.utils.errors import InputError

RELATIVE_ATTENTION = {
    "relative_attention": True,
    "position_buckets": 16,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "pooler_hidden_size": 8,
    "position_biased_input": False,
}


def test_a_missing_model_is_refused_with_the_alternatives(tmp_path):
    with pytest.raises(InputError, match="--no-judge"):
        create_entailment_scorer(LocalRuntime(), str(tmp_path / "absent"), "cpu")


@pytest.mark.parametrize(
    ("model_type", "options", "tolerance"),
    [
        ("bert", {}, 1e-5),
        ("deberta-v2", RELATIVE_ATTENTION | {"share_att_key": False}, 1e-5),
        ("deberta-v2", RELATIVE_ATTENTION, 0.03),  # runs in int8
    ],
)
@pytest.mark.parametrize("max_words", [3, 30])
def test_logits_equal_those_of_stock_transformers(tmp_path, model_type, options, tolerance, max_words):
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "b"]
    tokenizer = transformers.BertTokenizer(vocab={word: index for index, word in enumerate(words)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 8}
    labels = dict(enumerate(["CONTRADICTION", "ENTAILMENT", "NEUTRAL"]))
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=len(words), id2label=labels, initializer_range=0.5, **sizes, **options
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForSequenceClassification.from_config(config).eval()
    tokenizer.save_pretrained(tmp_path)
    model.save_pretrained(tmp_path)

    queries = [("a " * (index % max_words) + "b", "b " * (index % 4) + "a") for index in range(300)]
    with torch.no_grad():
        expected = {
            query: model(**tokenizer(*query, return_tensors="pt")).logits.softmax(1)[0, 1].item()
            for query in set(queries)
        }
    actual = expit(create_entailment_scorer(LocalRuntime(2), str(tmp_path), "cpu")(queries)[:, 0])
    assert np.abs(actual - [expected[query] for query in queries]).mean() < tolerance
