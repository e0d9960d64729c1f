"""Settings of the relation classifier and of `prrl train`."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field, model_validator

from prrl.corpus.config import ReadConfig
from prrl.io.config import Config
from prrl.utils.pretrained import DEFAULT_WORD_VECTORS

WORD_ENCODERS = "bgru", "pcnn"
NO_VECTORS = "none"
DEFAULT_ENCODER = DEFAULT_WORD_VECTORS  # one download serves both purposes

DeviceName = Literal["auto", "cpu", "cuda"]


class ClassifierConfig(Config):
    """Architecture and optimization. The defaults are the paper's BGRU+2ATT, and need no download."""

    encoder: str = Field("bgru", min_length=1, description="bgru, pcnn, or a Hugging Face name or path.")
    word_vectors: str = Field(
        NO_VECTORS, min_length=1, description="A GloVe or word2vec file, a Hugging Face model, or none."
    )
    word_size: int = Field(50, ge=1, description="Ignored with a word vector file.")
    position_size: int = Field(5, ge=1)
    hidden_size: int = Field(230, ge=1, description="GRU units per direction, or PCNN filters.")
    name_size: int = Field(0, ge=0, description="PCNN features computed from the two entity names.")
    max_tokens: int = Field(70, ge=8, description="A longer sentence is cropped around its entities.")
    context: int = Field(3, ge=0, description="Tokens kept outside each entity; twice as many inside.")
    max_words: int = Field(100_000, ge=1)
    pooling: Literal["markers", "spans"] = Field(
        "markers", description="A transformer's states at the start markers, or its means over spans."
    )
    sentence_head: bool = Field(False, description="Score single sentences with a second output layer.")
    count_sentences: bool = Field(False, description="Use the bag size as a feature.")
    pair_score: Literal["attention", "best-sentence", "supported"] = Field(
        "attention", description="How a trained model scores a pair from its sentences."
    )
    dropout: float = Field(0.5, ge=0, lt=1)
    adversarial: float = Field(
        0, ge=0, description="Norm of the adversarial perturbation, relative to the norm of a word vector."
    )
    learning_rate: float = Field(1e-3, gt=0)
    word_rate: float = Field(1e-3, gt=0, description="The learning rate of word vectors.")
    transformer_rate: float = Field(5e-5, gt=0, description="The learning rate of a Hugging Face encoder.")
    warmup_steps: int = Field(0, ge=0, description="The learning rates rise linearly over these steps.")
    max_gradient_norm: float = Field(0, ge=0, description="Clip the dense gradients to it; 0 disables it.")
    batch_bags: int = Field(50, ge=1)
    batch_growth: float = Field(
        8, ge=1, description="Maximum factor by which a large corpus increases the batches."
    )
    bag_sentences: int = Field(16, ge=1, description="A larger bag is resampled in each epoch.")
    epochs: int = Field(3, ge=1)
    precision: Literal["auto", "float32", "bfloat16"] = Field(
        "auto", description="`auto` is bfloat16 where the GPU or the CPU has instructions for it."
    )
    int8_inference: bool = Field(False, description="On a CPU, a trained BERT-like encoder runs in int8.")


# Given without `encoder`, any of these selects pcnn.
_WORD_ENCODER_FIELDS = {"word_vectors", "word_size", "position_size", "hidden_size", "name_size", "max_words"}

# The overrides of the defaults that `train` uses, by encoder type.
_WORD_ENCODER_DEFAULTS: dict[str, Any] = {
    "classifier": {
        "encoder": "pcnn",
        "word_vectors": DEFAULT_WORD_VECTORS,
        "word_size": 128,
        "name_size": 128,
        "context": 4,
        "count_sentences": True,
        "adversarial": 0.2,
        "learning_rate": 3e-3,
        "epochs": 20,
    }
}
_TRANSFORMER_DEFAULTS: dict[str, Any] = {
    "validation_share": 0,
    "generated_fraction": 0.12,
    "sentence_budget": 18_000,
    "classifier": {
        "encoder": DEFAULT_ENCODER,
        "context": 6,
        "max_tokens": 62,
        "pooling": "spans",
        "sentence_head": True,
        "count_sentences": True,
        "dropout": 0.1,
        "word_rate": 1e-3,
        "transformer_rate": 1.5e-4,
        "warmup_steps": 40,
        "max_gradient_norm": 1,
        "batch_bags": 16,
        "batch_growth": 4,
        "bag_sentences": 4,
        "epochs": 6,
        "int8_inference": True,
    },
}


class TrainConfig(Config):
    """Settings of `train`. The defaults depend on the encoder, and `classifier.epochs` is a maximum."""

    seed: int = Field(0, ge=0, lt=2**63)
    device: DeviceName = "auto"
    read: ReadConfig = ReadConfig()
    classifier: ClassifierConfig = ClassifierConfig()
    validation_share: float = Field(
        0.1, ge=0, le=0.5, description="Fraction of entity pairs for early stopping; 0 disables it."
    )
    patience: int = Field(3, ge=1, description="Stop after this many epochs without a higher validation AUC.")
    sentence_budget: int = Field(
        0, ge=0, description="Run only the epochs that read about this many sentences; 0 disables it."
    )
    generated_fraction: float = Field(
        0, ge=0, le=1, description="Generated counterexamples, as a fraction of the rows; 0 disables them."
    )
    verdicts: Literal["separate", "relabel", "soft", "weight", "drop"] = Field(
        "separate", description="How training treats the sentences that `clean` drops."
    )

    @model_validator(mode="before")
    @classmethod
    def _apply_encoder_defaults(cls, provided: Any) -> Any:
        if not isinstance(provided, Mapping):
            return provided
        if not isinstance(classifier := provided.get("classifier", {}), Mapping):
            return provided
        encoder = classifier.get("encoder", "pcnn" if _WORD_ENCODER_FIELDS & {*classifier} else None)
        defaults = _WORD_ENCODER_DEFAULTS if encoder in WORD_ENCODERS else _TRANSFORMER_DEFAULTS
        if "epochs" in classifier:
            defaults = defaults | {"sentence_budget": 0}
        return {**defaults, **provided, "classifier": {**defaults["classifier"], **classifier}}
