"""The model: a rule file."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from prrl.content.config import FrameConfig
from prrl.content.frames.graph import KeyPath, Notation
from prrl.content.rules.conditions import TRUE, Condition, count_tests
from prrl.content.rules.patterns import PathPattern, format_key_path, quote_string
from prrl.utils.formatting import format_list

FORMAT_VERSION = 2
LINE_WIDTH = 120

_PREAMBLE = """\
# Rules for `prrl content select`; edit them freely. Under a path, the first line that holds decides.
# Support is the number of training facts that a line decided, and precision the fraction to select."""
_WEIGHTS_NOTE = "# For ranking only: each line that holds multiplies a fact's odds."


@dataclass(frozen=True)
class Rule:
    select: bool
    condition: Condition = TRUE
    support: int | None = None
    precision: float | None = None
    line: int | None = field(default=None, compare=False)
    """The line number in the file that the rule was read from."""

    def __str__(self) -> str:
        statistics = (
            "" if self.support is None else f"  [support {self.support}, precision {self.precision:g}]"
        )
        return f"{self.statement}{statistics}"

    @property
    def statement(self) -> str:
        return f"{'SELECT' if self.select else 'SKIP'} {self.condition}"


@dataclass
class Block:
    """A decision list that one or more paths share. The OTHERWISE block has no paths."""

    paths: tuple[PathPattern, ...]
    rules: list[Rule]
    line: int | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return "\n  ".join([self.header, *map(str, self.rules)])

    @property
    def header(self) -> str:
        return _wrap_paths("FOR", self.paths) if self.paths else "OTHERWISE"

    @property
    def short_header(self) -> str:
        """The header on one line, abbreviated if there are many paths."""
        return f"FOR {format_list([*map(format_key_path, self.paths)])}" if self.paths else "OTHERWISE"


@dataclass(frozen=True)
class Weight:
    paths: tuple[PathPattern, ...]
    """Empty for all paths."""
    factor: float
    condition: Condition
    line: int | None = field(default=None, compare=False)

    def __str__(self) -> str:
        header = _wrap_paths("WEIGH", self.paths) if self.paths else "WEIGH *"
        return f"{header} BY {self.factor:g} IF {self.condition}"


@dataclass
class RuleSet:
    """Decision lists by path. `str` returns the text of the rule file."""

    blocks: list[Block] = field(default_factory=list)
    """A path uses the block that names it, else the first with a matching pattern, else `otherwise`."""
    otherwise: list[Rule] = field(default_factory=list)
    weights: list[Weight] = field(default_factory=list)
    frames: FrameConfig = field(default_factory=FrameConfig)
    notation: dict[KeyPath, Notation] = field(default_factory=dict)

    def __str__(self) -> str:
        lines = [_PREAMBLE, f"FORMAT {FORMAT_VERSION}"]
        lines += [f"SET {text}" for text in _format_settings(self.frames.model_dump(exclude_defaults=True))]
        for path, notation in self.notation.items():
            lines += [f"READ {format_key_path(path)} WITH {text}" for text in _format_settings(notation)]
        lines += ["", *map(str, self.all_blocks if self.otherwise else self.blocks)]
        if self.weights:
            lines += [_WEIGHTS_NOTE, *map(str, self.weights)]
        return "\n".join(lines) + "\n"

    @property
    def all_blocks(self) -> list[Block]:
        """`blocks`, then the OTHERWISE block."""
        return [*self.blocks, Block((), self.otherwise)]

    @property
    def rules(self) -> dict[PathPattern, list[Rule]]:
        """The decision list of each path or pattern that a block names."""
        return {path: block.rules for block in self.blocks for path in block.paths}

    @property
    def test_count(self) -> int:
        """The number of tests in the conditions that decide selection."""
        return sum(count_tests(rule.condition) for block in self.blocks for rule in block.rules)


def _format_settings(settings: Notation) -> Iterator[str]:
    for name, value in settings.items():
        yield f"{name} = {quote_string(str(value).lower() if isinstance(value, bool) else str(value))}"


def _wrap_paths(keyword: str, paths: tuple[PathPattern, ...]) -> str:
    lines = [f"{keyword} {format_key_path(paths[0])}"]
    for text in map(format_key_path, paths[1:]):
        if len(lines[-1]) + len(text) + 3 > LINE_WIDTH:
            lines.append(" " * len(keyword) + f" {text}")
        else:
            lines[-1] += f", {text}"
    return ",\n".join(lines)
