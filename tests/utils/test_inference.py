import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

from prrl.utils.inference import Int8Encoder, is_supported

DEBERTA = {
    "relative_attention": True,
    "position_buckets": 16,
    "pos_att_type": ["p2c", "c2p"],
    "share_att_key": True,
    "norm_rel_ebd": "layer_norm",
    "position_biased_input": False,
}


@pytest.mark.parametrize("model_type", ["bert", "distilbert", "roberta", "deberta-v2"])
def test_hidden_states_equal_those_of_transformers(model_type):
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "initializer_range": 0.15}
    options = {"distilbert": {"hidden_dim": 48}, "deberta-v2": DEBERTA}.get(model_type, {})
    config = transformers.AutoConfig.for_model(
        model_type, vocab_size=50, intermediate_size=48, **sizes, **options
    )
    model = transformers.AutoModelForTokenClassification.from_config(config).eval()
    assert is_supported(config.to_dict())
    encoder = Int8Encoder(config.to_dict(), {name: v.numpy() for name, v in model.state_dict().items()})
    for length in 1, 7, 60:
        ids = torch.randint(2, 50, (1, length))
        with torch.no_grad():
            expected = model.base_model(ids).last_hidden_state[0].numpy()
        actual = encoder.encode_embeddings(encoder.word_embeddings[ids[0].numpy()])
        assert np.abs(actual - expected).mean() < 0.025


def test_other_architectures_are_not_supported():
    assert not is_supported(transformers.BartConfig().to_dict())
    assert not is_supported(transformers.DebertaV2Config(**DEBERTA, conv_kernel_size=3).to_dict())


def test_telemetry_is_disabled_before_onnxruntime_is_imported():
    program = """
import os, sys
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
def exit_on_import(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
        os._exit(0)
sys.addaudithook(exit_on_import)
import prrl.utils.inference
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "1\n"
