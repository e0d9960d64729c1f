"""Loads every pretrained model: safetensors weights only, no remote code, defaults at pinned revisions."""

import os
from pathlib import Path
from typing import Any
from unittest.mock import patch

from prrl.utils.errors import InputError

DEFAULT_JUDGE = "MoritzLaurer/deberta-v3-xsmall-zeroshot-v1.1-all-33"
MULTILINGUAL_JUDGE = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
DEFAULT_NER_MODEL = "dslim/distilbert-NER"
DEFAULT_WORD_VECTORS = "sentence-transformers/all-MiniLM-L6-v2"
_REVISIONS = {
    DEFAULT_JUDGE: "262ae02f29173eec1c250f90804dc7edc677dcff",
    MULTILINGUAL_JUDGE: "b5113eb38ab63efdd7f280f8c144ea8b13f978ce",
    DEFAULT_NER_MODEL: "dfa2838a127384aabb82ed7719e16dab84c42a2a",
    DEFAULT_WORD_VECTORS: "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
}


def load_pretrained(name: str, auto_class: str) -> tuple[Any, Any]:
    """Load a Hugging Face model in float32, and its tokenizer.

    Args:
        name: A model name on the hub, or a local directory.
        auto_class: The name of a transformers class, such as `AutoModel`.

    Returns:
        The model in evaluation mode, and the tokenizer.

    Raises:
        InputError: If the model is missing, has no safetensors weights, or needs remote code.
    """
    import transformers  # slow to import

    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"revision": _REVISIONS.get(name, "main"), "trust_remote_code": False}
    try:
        # Without this, transformers posts the name of a model that lacks safetensors to a conversion service.
        with patch.dict(os.environ, DISABLE_SAFETENSORS_CONVERSION="1"):
            model = getattr(transformers, auto_class).from_pretrained(
                name, dtype="float32", use_safetensors=True, **options
            )
        return model, transformers.AutoTokenizer.from_pretrained(name, **options)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot load this model: {str(error).strip().splitlines()[0]}", name) from None


def fetch_model_file(name: str, filename: str) -> Path:
    """Return the local path of one file of a model, for callers that need no transformers import."""
    from huggingface_hub import hf_hub_download

    if Path(name).is_dir():
        return Path(name, filename)
    return Path(hf_hub_download(name, filename, revision=_REVISIONS.get(name)))
