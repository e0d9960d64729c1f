"""Logical simplification of conditions. The result is equivalent on any frames."""

from dataclasses import replace

from prrl.content.rules.conditions import (
    FALSE,
    TRUE,
    And,
    Compare,
    Condition,
    Constant,
    Contains,
    In,
    Not,
    Or,
    Traverse,
)


def simplify_condition(condition: Condition) -> Condition:
    """
    >>> print(simplify_condition(Or((In(("b",)), And((TRUE, Not(Not(In(("a",))))))))))
    IN("a", "b")
    """
    match condition:
        case In(values, numbers):
            return In(tuple(sorted({*values})), tuple(sorted({*numbers}))) if values or numbers else FALSE
        case Not(inner):
            match inner := simplify_condition(inner):
                case Constant(truth):
                    return Constant(not truth)
                case Not(original):
                    return original
            return Not(inner)
        case Traverse(up, down, inner):
            inner = simplify_condition(inner)
            return inner if inner == FALSE or not (up or down) else Traverse(up, down, inner)
        case And() | Or():
            return _simplify_group(condition)
    return condition


def _simplify_group(group: And | Or) -> Condition:
    kind, dual = (And, Or) if isinstance(group, And) else (Or, And)
    neutral, absorbing = (TRUE, FALSE) if kind is And else (FALSE, TRUE)
    parts: list[Condition] = []
    for simple in map(simplify_condition, group.parts):
        for part in _get_operands(simple, kind):
            for index, earlier in enumerate(parts):
                if merged := _merge_tests(earlier, part, kind):
                    parts[index] = merged
                    break
            else:
                parts.append(part)
    if absorbing in parts or any(Not(part) in parts for part in parts):
        return absorbing
    # Absorption: A OR (A AND B) is A.
    sets = [set(_get_operands(part, dual)) for part in parts]
    parts = [
        p
        for p, operands in zip(parts, sets, strict=True)
        if p != neutral and not any(s < operands for s in sets)
    ]
    return neutral if not parts else parts[0] if len(parts) == 1 else kind(tuple(parts))


def _get_operands(condition: Condition, kind: type[And] | type[Or]) -> tuple[Condition, ...]:
    return condition.parts if isinstance(condition, kind) else (condition,)


def _merge_tests(first: Condition, second: Condition, kind: type[And] | type[Or]) -> Condition | None:
    """Return one test equivalent to `first` and `second` joined by `kind`, or None."""
    match first, second:
        case _ if first == second:
            return first
        # Different literals can match one value ("TRUE" and "true"), so AND is not their intersection.
        case In(a, a_numbers), In(b, b_numbers) if kind is Or:
            return simplify_condition(In(a + b, a_numbers + b_numbers))
        case Contains(a), Contains(b) if kind is Or:
            return Contains(tuple(sorted({*a, *b})))
        case Compare(_, operator, a), Compare(_, _, b) if operator != "=" and second == replace(
            first, bound=b
        ):
            return replace(first, bound=max(a, b) if (">" in operator) == (kind is And) else min(a, b))
        case Not(a), Not(b):
            merged = _merge_tests(a, b, Or if kind is And else And)
            return merged and simplify_condition(Not(merged))
        # An ascent reaches at most one node, so AND passes through it.
        case Traverse(up, (), a), Traverse(_, _, b) if kind is And and second == Traverse(up, (), b):
            return simplify_condition(Traverse(up, (), And((a, b))))
        # "Any node is A" and "any node is B" may be two nodes, so only OR passes through a descent.
        case Traverse(up, down, a), Traverse(_, _, b) if kind is Or and second == Traverse(up, down, b):
            return simplify_condition(Traverse(up, down, Or((a, b))))
    return None
