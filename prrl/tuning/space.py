"""A sweep's search space, validated against the config class that it addresses."""

from dataclasses import dataclass
from typing import Any

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from prrl.io.config import Config, flatten_mapping
from prrl.selector.config import CleanConfig
from prrl.tuning.config import Dimension, SweepConfig
from prrl.utils.errors import InputError

type Point = dict[str, Any]  # values by dotted setting name


@dataclass(frozen=True)
class Space[C: Config]:
    config_class: type[C]
    sweep: SweepConfig

    def build_config(self, point: Point | None = None) -> C:
        return self.config_class.load(self.sweep.settings | (point or {}))

    def resolve_values(self, point: Point) -> Point:
        """Return the effective value of each tuned setting, converted to the setting's type."""
        config = self.build_config(point)
        values = flatten_mapping(
            config.resolve_settings() if isinstance(config, CleanConfig) else config.model_dump()
        )
        return {name: values.get(name) for name in self.sweep.space}

    def build_distributions(self) -> dict[str, BaseDistribution]:
        """Raise InputError for any bound or choice that its setting rejects."""
        return {name: self._build_distribution(name, entry) for name, entry in self.sweep.space.items()}

    def _build_distribution(self, name: str, dimension: Dimension) -> BaseDistribution:
        raw_values: list = dimension.choices or [dimension.low, dimension.high]
        values = [self.resolve_values({name: value})[name] for value in raw_values]
        if dimension.choices:
            return CategoricalDistribution(values)
        if type(values[0]) not in (int, float):
            raise InputError(
                "this setting is not numeric; provide a list of values", record=f"setting {name}"
            )
        low, high = values
        return (IntDistribution if type(low) is int else FloatDistribution)(low, high, log=dimension.log)
