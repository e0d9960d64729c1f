"""The hub is simulated by an offline cache directory, and the conversion service by a mock."""

import json
import os
from unittest.mock import Mock

import huggingface_hub.constants
import pytest
import torch
import transformers

from prrl.utils.errors import InputError
from prrl.utils.pretrained import DEFAULT_WORD_VECTORS, fetch_model_file, load_pretrained

MAIN_COMMIT = "a" * 40
PINNED_COMMIT = "1110a243fdf4706b3f48f1d95db1a4f5529b4d41"


@pytest.fixture
def create_snapshot(tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)

    def create(name, commit=MAIN_COMMIT):
        repository = tmp_path / f"models--{name.replace('/', '--')}"
        (repository / "refs").mkdir(parents=True, exist_ok=True)
        (repository / "refs" / "main").write_text(MAIN_COMMIT)
        snapshot = repository / "snapshots" / commit
        snapshot.mkdir(parents=True)
        return snapshot

    return create


def save_bert(directory, hidden_size=4):
    sizes = {"num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 4, "vocab_size": 5}
    model = transformers.BertModel(transformers.BertConfig(hidden_size=hidden_size, **sizes))
    model.half().save_pretrained(directory)
    transformers.BertTokenizer().save_pretrained(directory)
    return model


def test_model_without_safetensors_is_refused_and_never_sent_for_conversion(create_snapshot, monkeypatch):
    snapshot = create_snapshot("user/model")
    torch.save(save_bert(snapshot).state_dict(), snapshot / "pytorch_model.bin")
    (snapshot / "model.safetensors").unlink()
    convert = Mock(return_value=(None, "main", False))
    monkeypatch.setattr("transformers.modeling_utils.auto_conversion", convert)
    monkeypatch.setattr("transformers.modeling_utils.is_offline_mode", lambda: False)
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)

    with pytest.raises(InputError, match=r"user/model: .*model\.safetensors"):
        load_pretrained("user/model", "AutoModel")
    convert.assert_not_called()
    assert "DISABLE_SAFETENSORS_CONVERSION" not in os.environ

    # Control: the same model loaded directly does call the mock.
    with pytest.raises(OSError, match="safetensors"):
        transformers.AutoModel.from_pretrained("user/model", use_safetensors=True)
    convert.assert_called_once()


def test_remote_code_is_refused_even_if_the_user_would_confirm(create_snapshot, tmp_path, monkeypatch):
    snapshot, marker = create_snapshot("user/model"), tmp_path / "imported"
    config = {
        "model_type": "custom",
        "auto_map": {"AutoConfig": "custom.Config", "AutoModel": "custom.Model"},
    }
    (snapshot / "config.json").write_text(json.dumps(config))
    (snapshot / "custom.py").write_text(f"open({str(marker)!r}, 'w').close()")
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "modules"))
    monkeypatch.setattr("builtins.input", lambda prompt: "y")
    with pytest.raises(InputError, match=r"user/model: .*custom code"):
        load_pretrained("user/model", "AutoModel")
    assert not marker.exists()


@pytest.mark.parametrize(
    ("name", "commit", "size"), [(DEFAULT_WORD_VECTORS, PINNED_COMMIT, 8), ("a/b", MAIN_COMMIT, 4)]
)
def test_only_default_models_are_pinned(create_snapshot, name, commit, size):
    save_bert(create_snapshot(name, MAIN_COMMIT), hidden_size=4)
    save_bert(create_snapshot(name, PINNED_COMMIT), hidden_size=8)
    model, _ = load_pretrained(name, "AutoModel")
    assert (model.config.hidden_size, model.dtype, model.training) == (size, torch.float32, False)
    assert fetch_model_file(name, "config.json").parent.name == commit
