"""Settings of `prrl clean`."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator

from prrl.corpus.config import ReadConfig
from prrl.extractor.config import ClassifierConfig, DeviceName
from prrl.io.config import Config
from prrl.io.files import FilePath
from prrl.judge.config import JudgeConfig
from prrl.label_model.config import LabelModelConfig
from prrl.selector.classifier_training import build_train_config


class PolicyConfig(Config):
    """The defaults are those of `best`; PAPER_POLICY holds the other methods'."""

    episodes: int = Field(default=25, ge=1)
    updates: int = Field(default=8, ge=1, description="Minibatches in an episode.")
    samples: int = Field(default=3, ge=2, description="Trajectories per bag; their mean is the baseline.")
    optimizer: Literal["adam", "sgd"] = "adam"
    learning_rate: float = Field(default=0.1, gt=0)
    anneal: bool = Field(default=True, description="Decay the learning rate and `pull` to zero.")
    tau: float = Field(default=0.5, gt=0, le=1, description="Of the soft target update after each episode.")
    pull: float = Field(default=0.0, ge=0, description="Weight of KL(π_r ‖ π) on constrained rows.")
    strength: float = Field(default=1.0, ge=0, description="What a pattern adds to the keep logit (Eq. 6).")
    entity_size: int = Field(default=50, ge=1, description="Of the TransE vectors; unused by `best`.")
    blocks: int = Field(default=64, ge=1, description="Groups of bags, and so the most workers to use.")


# The paper gives the rate, τ and Eq. 6. It names no number of episodes, and has no baseline or minibatches.
PAPER_POLICY = PolicyConfig(optimizer="sgd", learning_rate=0.01, anneal=False, tau=0.005, pull=0)


class CleanConfig(Config):
    method: Literal["best", "paper", "reinforce"] = "best"
    trainer: Literal["native", "rllib-reinforce", "rllib-ppo"] = "native"
    seed: int = Field(default=0, ge=0, lt=2**63)
    device: DeviceName = "auto"
    train_model: bool = Field(default=True, description="Whether to train a classifier on the kept rows.")
    read: ReadConfig = ReadConfig()
    policy: PolicyConfig = PolicyConfig()
    judge: JudgeConfig = JudgeConfig()
    label_model: LabelModelConfig = LabelModelConfig()
    classifier: ClassifierConfig = ClassifierConfig()

    @classmethod
    def load(cls, source: Self | Mapping[str, Any] | FilePath | None = None, **overrides: Any) -> Self:
        """As `Config.load`. The short forms of `judge` keep the other `judge.*` settings."""
        return super().load(source, **overrides | {"judge": cls._expand_judge(overrides.get("judge"))})

    @field_validator("judge", mode="before")
    @classmethod
    def _expand_judge(cls, value: Any) -> Any:
        if callable(value):
            return {"function": value}
        return (
            {"enabled" if isinstance(value, bool) else "model": value}
            if isinstance(value, bool | str)
            else value
        )

    @property
    def recipe(self) -> PolicyConfig:
        """The method's policy defaults, overridden by the settings that the user provided."""
        defaults = PolicyConfig() if self.method == "best" else PAPER_POLICY
        return defaults.model_copy(update=self.policy.model_dump(exclude_unset=True))

    def resolve_settings(self) -> dict:
        """Return every effective setting as plain values."""
        effective = {"policy": self.recipe, "classifier": build_train_config(self).classifier}
        effective["judge"] = self.judge.model_copy(update={"budget": self.judge.effective_budget})
        return self.model_copy(update=effective).model_dump(mode="json")
