"""A reference evaluator of the rule language that walks nested records."""

from dataclasses import dataclass, field
from fnmatch import fnmatch
from math import isnan, nan

from prrl.content.frames.units import convert_quantity, parse_quantity
from prrl.content.frames.values import format_value, parse_date, parse_number
from prrl.content.rules.conditions import OPERATORS, And, Compare, Constant, Contains, In, Not, Or, Traverse
from prrl.content.rules.patterns import ANY_KEYS, Glob


@dataclass(eq=False)
class Node:
    parent: Node | None = None
    key: str = ""
    pointer: str = ""
    value: str | None = None
    children: dict = field(default_factory=dict)
    by_pointer: dict = field(default_factory=dict)

    @classmethod
    def from_record(cls, record):
        root = cls()
        root._fill(record, root.by_pointer)
        return root

    def find(self, pointer):
        return self.by_pointer[pointer]

    def _fill(self, record, index):
        for key, item in record.items():
            self._add(key, item, f"{self.pointer}/{key.replace('~', '~0').replace('/', '~1')}", index)

    def _add(self, key, item, pointer, index):
        if isinstance(item, list):
            for position, element in enumerate(item):
                self._add(key, element, f"{pointer}/{position}", index)
        elif isinstance(item, dict) or format_value(item):
            index[pointer] = child = Node(self, key, pointer)
            self.children.setdefault(key, []).append(child)
            if isinstance(item, dict):
                child._fill(item, index)
            else:
                child.value = format_value(item)


def evaluate_on_tree(condition, node):
    match condition:
        case Constant(truth):
            return truth
        case In(values, numbers):
            return node.value in values or parse_number(node.value or "") in numbers
        case Contains(substrings):
            return node.value is not None and any(s.casefold() in node.value.casefold() for s in substrings)
        case Compare(quantity, operator, bound, unit):
            amount = (
                convert_quantity(*parse_quantity(node.value or ""), unit)
                if unit
                else _measure(quantity, node)
            )
            return OPERATORS[operator](amount, bound)
        case Not(inner):
            return not evaluate_on_tree(inner, node)
        case And(parts):
            return all(evaluate_on_tree(part, node) for part in parts)
        case Or(parts):
            return any(evaluate_on_tree(part, node) for part in parts)
        case Traverse(up, down, inner):
            reached = [node]
            for _ in range(up):
                reached = [current.parent for current in reached if current.parent]
            for key in down:
                reached = [child for current in reached for child in _descend(current, key)]
            return any(evaluate_on_tree(inner, current) for current in reached)


def _descend(node, key):
    if key == ANY_KEYS:
        return [node, *(found for child in _descend(node, Glob("*")) for found in _descend(child, key))]
    names = [name for name in node.children if fnmatch(name, key.pattern)] if isinstance(key, Glob) else [key]
    return [child for name in names for child in node.children.get(name, ())]


def _rank(node, sign):
    item, keys = node, [node.key]
    while item.parent and not item.pointer.rpartition("/")[2].isdigit():
        item = item.parent
        keys.insert(0, item.key)
    peers = [item.parent] if item.parent else [node]
    for key in keys if item.parent else ():
        peers = [child for peer in peers for child in _descend(peer, key)]
    has_dates = any(isnan(_measure("number", peer)) > isnan(_measure("date", peer)) for peer in peers)
    amount, *others = (sign * _measure("date" if has_dates else "number", peer) for peer in (node, *peers))
    return nan if isnan(amount) else 1 + sum(other < amount for other in others)


def _measure(quantity, node):
    if quantity in ("largest", "smallest"):
        return _rank(node, -1 if quantity == "largest" else 1)
    if quantity in ("number", "date"):
        return (parse_number if quantity == "number" else parse_date)(node.value or "")
    siblings = node.parent.children[node.key] if node.parent else [node]
    index = siblings.index(node)
    return {"count": len(siblings), "position": index + 1, "from_end": len(siblings) - index}[quantity]
