"""Conditions on a node. `str` of a condition is its text in a rule file."""

import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from prrl.content.frames.values import format_date, format_value
from prrl.content.rules.patterns import PathPattern, format_key_path, quote_string

OPERATORS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge, ">": operator.gt}

Quantity = Literal["number", "date", "count", "position", "from_end", "largest", "smallest"]


@dataclass(frozen=True)
class Constant:
    value: bool

    def __str__(self) -> str:
        return "TRUE" if self.value else "FALSE"


@dataclass(frozen=True)
class In:
    """True if the value is one of `values` as text, or equals one of `numbers`."""

    values: tuple[str, ...]
    numbers: tuple[float, ...] = ()

    def __str__(self) -> str:
        return f"IN({', '.join([*map(quote_string, self.values), *map(format_value, self.numbers)])})"


@dataclass(frozen=True)
class Contains:
    """True if the value contains one of `substrings`, ignoring case."""

    substrings: tuple[str, ...]

    def __str__(self) -> str:
        return f"CONTAINS({', '.join(map(quote_string, self.substrings))})"


@dataclass(frozen=True)
class Compare:
    """A bound on the node's value, its key's value count, its position, or its value's rank in a list."""

    quantity: Quantity
    operator: str
    bound: float
    unit: str = ""

    def __str__(self) -> str:
        if self.quantity in ("largest", "smallest"):
            return self.quantity.upper() + (f"({self.bound:.0f})" if self.bound != 1 else "")
        name = "VALUE" if self.quantity in ("number", "date") else self.quantity.upper()
        bound = format_date(self.bound) if self.quantity == "date" else format_value(float(self.bound))
        return f"{name} {self.operator} {bound}" + (f" {quote_string(self.unit)}" if self.unit else "")


@dataclass(frozen=True)
class Traverse:
    """True if any node reached by going `up` edges and then `down` the keys meets the condition."""

    up: int
    down: PathPattern
    condition: Condition

    def __str__(self) -> str:
        return f"TRAVERSE({self.route}, {self.condition})"

    @property
    def route(self) -> str:
        return "/".join([".."] * self.up + [format_key_path(self.down)] * bool(self.down))


@dataclass(frozen=True)
class Not:
    condition: Condition

    def __str__(self) -> str:
        return f"NOT {_format_operand(self.condition, (And, Or))}"


@dataclass(frozen=True)
class And:
    parts: tuple[Condition, ...]

    def __str__(self) -> str:
        return " AND ".join(_format_operand(part, (And, Or)) for part in self.parts)


@dataclass(frozen=True)
class Or:
    parts: tuple[Condition, ...]

    def __str__(self) -> str:
        return " OR ".join(_format_operand(part, (Or,)) for part in self.parts)


type Condition = Constant | In | Contains | Compare | Traverse | Not | And | Or
TRUE, FALSE = Constant(True), Constant(False)


def walk_condition(condition: Condition) -> Iterator[Condition]:
    """Yield `condition` and all conditions inside it."""
    yield condition
    match condition:
        case Traverse(_, _, inner) | Not(inner):
            yield from walk_condition(inner)
        case And(parts) | Or(parts):
            for part in parts:
                yield from walk_condition(part)


def count_tests(condition: Condition) -> int:
    """Return the size of a condition. Each value of an IN is one test; TRUE and FALSE are none."""
    match condition:
        case Constant():
            return 0
        case In(values, numbers):
            return len(values) + len(numbers)
        case Contains(substrings):
            return len(substrings)
        case Compare():
            return 1
        case Traverse(_, _, inner) | Not(inner):
            return max(1, count_tests(inner))
    return sum(map(count_tests, condition.parts))


def _format_operand(condition: Condition, bracketed: tuple[type, ...]) -> str:
    return f"({condition})" if isinstance(condition, bracketed) else str(condition)
