"""The schema of a sweep file, and the built-in sweeps in tune_configs/."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from prrl.io.config import Config, flatten_mapping

_PACKAGE_DIRECTORY = Path(__file__).parents[1]
# tune_configs/ is inside the package in a wheel, and next to it in a checkout.
_BUILT_IN_SWEEPS = {
    path.stem: path
    for parent in (_PACKAGE_DIRECTORY.parent, _PACKAGE_DIRECTORY)
    for path in parent.glob("tune_configs/*.yaml")
}


def resolve_sweep[T](config: T) -> T | Path:
    """Return the file of the built-in sweep named `config`, or else `config` unchanged."""
    return _BUILT_IN_SWEEPS.get(config, config) if isinstance(config, str) else config


class Dimension(Config):
    """The domain of one setting: a list of `choices`, or the range from `low` to `high`."""

    choices: list[bool | int | float | str] = Field(default=[])
    low: int | float | None = None
    high: int | float | None = None
    log: bool = False

    @model_validator(mode="after")
    def _validate_range(self) -> Self:
        if self.choices:
            return self
        if self.low is None or self.high is None:
            raise ValueError("provide a list of values, or `low` and `high`")
        if self.low >= self.high:
            raise ValueError("`low` must be below `high`")
        if self.log and self.low <= 0:
            raise ValueError("on a log scale, `low` must be above 0")
        return self


class SweepConfig(Config):
    """The fields of a sweep file."""

    target: Literal["selector", "classifier", "content"]
    data: list[str] = Field(default=[], description="Corpus files, or one file of frames.")
    judged: str | None = Field(default=None, description="Judgments that score the selector's trials.")
    patterns: str | None = None
    hypotheses: str | None = None
    gold: str | None = Field(default=None, description="Selections to learn content rules from.")
    settings: dict[str, Any] = Field(default={}, description="The target's settings in every trial.")
    space: dict[str, Dimension] = Field(min_length=1)
    trials: int = Field(default=20, ge=2, le=10_000)
    folds: int = Field(default=3, ge=2, le=20)
    seed: int = Field(default=0, ge=0, lt=2**63, description="Seed of the search and the folds.")
    trial_workers: int = Field(default=0, ge=0, description="Number of actors per trial.")
    use_gpu: bool = Field(default=False, description="Reserve one GPU per trial, or per actor of a trial.")

    @property
    def device(self) -> str:
        return "cuda" if self.use_gpu else "cpu"

    def get_cpu_limit(self, workers: int | None, address: str | None) -> int | None:
        """Return the CPUs of all trials together: by default those of one trial, or None on a cluster."""
        return max(self.trial_workers, 1) if workers is None and address is None else workers

    @field_validator("data", mode="before")
    @classmethod
    def _wrap_single_path(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @field_validator("settings")
    @classmethod
    def _flatten_settings(cls, value: dict[str, Any]) -> dict[str, Any]:
        return flatten_mapping(value)

    @field_validator("space", mode="before")
    @classmethod
    def _group_by_setting(cls, value: Any) -> Any:
        """Setting names may be nested or dotted, so a range is recognized by its field names."""
        if not isinstance(value, Mapping):
            return value
        space: dict[str, dict[str, Any]] = {}
        for key, entry in flatten_mapping(value).items():
            name, _, field = key.rpartition(".")
            if field not in Dimension.model_fields:
                name, field = key, "choices"
            space.setdefault(name, {})[field] = entry
        return space
