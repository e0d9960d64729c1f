import numpy as np
import pytest
import torch

from prrl.extractor.config import ClassifierConfig
from prrl.extractor.model import Classifier, ModelSpec
from prrl.utils.errors import InputError
from tests.extractor.samples import build_corpus

MARKERS = {-1: "<h>", -2: "</h>", -3: "<t>", -4: "</t>"}
CASES = [
    (("x was born in y .", "x", "y"), "<h> x </h> was born in <t> y </t> ."),
    (("y , x", "x", "y"), "<t> y </t> , <h> x </h>"),
    (("é y x", "x", "y"), "e <t> y </t> <h> x </h>"),
    (("a b c", "a b c", "b"), "<h> a <t> b </t> c </h>"),
    (("x [SEP] y", "x", "y"), "<h> x </h> [ s ##e ##p ] <t> y </t>"),
    (("x" + " in" * 500 + " y", "x", "y"), "<h> x </h>" + " in" * 12 + " <t> y </t>"),
]


def test_markers_surround_the_entities(tiny_bert):
    rows = build_corpus(*((*record, "r") for record, _ in CASES)).rows
    encoder = Classifier(ModelSpec.from_rows(rows, ClassifierConfig(encoder=tiny_bert, context=3))).encoder
    windows = encoder.prepare(rows)
    for row, (_, expected) in enumerate(CASES):
        tokens = windows.tokens[windows.offsets[row] : windows.offsets[row + 1]].tolist()
        decoded = " ".join(MARKERS.get(token) or encoder.tokenizer.id_to_token(token) for token in tokens)
        assert decoded == f"[CLS] {expected} [SEP]"


def test_backbone_starts_from_the_pretrained_weights(tiny_bert, training_rows):
    from transformers import AutoModel

    model = Classifier(ModelSpec.from_rows(training_rows, ClassifierConfig(encoder=tiny_bert)))
    expected = AutoModel.from_pretrained(tiny_bert)
    torch.testing.assert_close(model.encoder.backbone.encoder.state_dict(), expected.encoder.state_dict())
    torch.testing.assert_close(
        model.encoder.backbone.embeddings.state_dict(), expected.embeddings.state_dict()
    )


def test_span_pooling_averages_each_entity_and_the_sentence(tiny_bert):
    rows = build_corpus(("y was born in a b", "a b", "y", "r")).rows
    encoder = Classifier(
        ModelSpec.from_rows(rows, ClassifierConfig(encoder=tiny_bert, pooling="spans"))
    ).encoder
    windows = encoder.prepare(rows)  # [CLS] <t> y </t> was born in <h> a b </h> [SEP]
    [states] = encoder.backbone(inputs_embeds=encoder.embed_tokens(windows)[None]).last_hidden_state
    expected = torch.cat([states[7:11].mean(0), states[1:4].mean(0), states.mean(0)])
    torch.testing.assert_close(encoder(windows)[0], expected)


def test_int8_inference_stays_near_float32_and_ignores_the_batch(tiny_bert, training_rows):
    config = ClassifierConfig(encoder=tiny_bert, pooling="spans", int8_inference=True, precision="float32")
    encoder = Classifier(ModelSpec.from_rows(training_rows, config)).encoder
    windows = encoder.prepare(training_rows[:20])
    quantized = encoder.encode_frozen(windows)
    assert 0 < (quantized - encoder(windows)).abs().max() < 0.02
    assert torch.equal(encoder.encode_frozen(windows.take(np.array([7])))[0], quantized[7])


def test_error_names_an_unknown_encoder(training_rows):
    with pytest.raises(InputError, match="pcn: --encoder must be bgru, pcnn or a Hugging Face model"):
        ModelSpec.from_rows(training_rows, ClassifierConfig(encoder="pcn"))
