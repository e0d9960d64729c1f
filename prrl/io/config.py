"""Typed settings. Flags, YAML files and search spaces all address the same fields."""

from collections.abc import Mapping
from typing import Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, ValidationError

from prrl.io.files import FilePath, read_text
from prrl.utils.errors import InputError

_MAX_YAML_NODES = 20_000
_MAX_YAML_DEPTH = 20


class Config(BaseModel):
    """A frozen group of settings that rejects unknown names."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    @classmethod
    def load(cls, source: Self | Mapping[str, Any] | FilePath | None = None, **overrides: Any) -> Self:
        """Build and validate the settings.

        Args:
            source: A YAML file, a mapping or an instance. None gives the defaults.
            **overrides: Values that replace those of `source`, unless they are None. A dotted key such as
                `classifier.epochs` addresses a nested field.

        Returns:
            The settings.

        Raises:
            InputError: If the file is not valid YAML, or a setting is unknown or invalid.
        """
        file = None
        if isinstance(source, Config):
            base: Mapping[str, Any] = source.model_dump(exclude_unset=True)
        elif source is None or isinstance(source, Mapping):
            base = source or {}
        else:
            file, base = source, read_yaml(source)
        overrides = {key: value for key, value in overrides.items() if value is not None}
        try:
            return cls.model_validate(_nest_mapping(flatten_mapping(base) | flatten_mapping(overrides)))
        except ValidationError as error:
            problem = error.errors()[0]
            cause = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
            raise InputError(cause, file, "setting " + ".".join(map(str, problem["loc"]))) from None


def read_yaml(path: FilePath) -> dict[str, Any]:
    """Read a YAML mapping. Duplicate keys and recursive or exponential aliases raise an InputError."""
    text = read_text(path)
    try:
        if root := yaml.compose(text, yaml.SafeLoader):
            _check_nodes(root, path)
        content = yaml.safe_load(text) or {}
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"not valid YAML: {error}", path) from None
    if not isinstance(content, dict):
        raise InputError("expected `name: value` lines", path)
    return content


def _check_nodes(root: yaml.Node, path: FilePath) -> None:
    """Visit every node with aliases expanded. `a.b` and `b` inside `a` count as the same key."""
    stack, seen = [(root, "", 0)], set()
    for _ in range(_MAX_YAML_NODES):
        if not stack:
            return
        node, prefix, depth = stack.pop()
        if depth > _MAX_YAML_DEPTH:
            break
        if isinstance(node, yaml.SequenceNode):
            stack += [(item, f"{prefix}{index}.", depth + 1) for index, item in enumerate(node.value)]
        elif isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                name = f"{prefix}{key.value if isinstance(key, yaml.ScalarNode) else id(key)}"
                if name in seen:
                    raise InputError(f"{name!r} is set twice", path, f"line {key.start_mark.line + 1}")
                seen.add(name)
                stack.append((value, f"{name}.", depth + 1))
    cause = f"with aliases expanded, it exceeds {_MAX_YAML_NODES:,} values or {_MAX_YAML_DEPTH} levels"
    raise InputError(cause, path)


def flatten_mapping(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under dotted names.

    >>> flatten_mapping({"seed": 1, "policy": {"episodes": 3}})
    {'seed': 1, 'policy.episodes': 3}
    """
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(flatten_mapping(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def _nest_mapping(flat: Mapping[str, Any]) -> dict[str, Any]:
    nested: dict[str, Any] = {}
    for key, value in flat.items():
        *groups, name = key.split(".")
        level = nested
        for group in groups:
            if not isinstance(level.get(group), dict):
                level[group] = {}
            level = level[group]
        level[name] = value
    return nested
