"""Vectorized evaluation of conditions and rule sets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prrl.content.columns import compute_run_positions, sort_unique
from prrl.content.frames.graph import NONE, Frames, KeyPath
from prrl.content.frames.units import convert_quantity, parse_quantity
from prrl.content.rules import conditions as c
from prrl.content.rules.patterns import PathPattern, filter_paths, has_wildcard, match_path
from prrl.content.rules.rule_set import Rule, RuleSet

_NO_RULE = Rule(select=False)
_PRIOR_FACTS = 2  # pseudo-count that smooths a rule's precision towards the prior
_BOOLEAN_SPELLINGS = [("true", "True", "TRUE"), ("false", "False", "FALSE")]


@dataclass
class Decisions:
    """One entry for each of `Frames.facts`."""

    rules: list[Rule]
    """A placeholder for facts that no line decides, then the lines of `RuleSet.all_blocks` in order."""
    rule: np.ndarray
    """An index into `rules`."""
    logits: np.ndarray
    """The logit of the probability that the fact should be selected."""

    @property
    def selected(self) -> np.ndarray:
        return np.array([rule.select for rule in self.rules])[self.rule]

    def count_by_rule(self, target: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each rule, return the count of `known` facts that it decided, and their total `target`."""
        rule = self.rule[known]
        return np.bincount(rule, None, len(self.rules)), np.bincount(rule, target[known], len(self.rules))


def evaluate_condition(frames: Frames, condition: c.Condition, nodes: np.ndarray) -> np.ndarray:
    """Return whether `condition` holds at each of `nodes`."""
    match condition:
        case c.Constant(truth):
            return np.full(len(nodes), truth)
        case c.In(values, numbers):
            spellings = [*values, *(s for group in _BOOLEAN_SPELLINGS if {*group} & {*values} for s in group)]
            codes = np.array(
                [frames.value_codes[text] for text in spellings if text in frames.value_codes], int
            )
            result = np.isin(frames.value[nodes], codes) | np.isin(frames.written[nodes], codes)
            if numbers:
                rows = np.flatnonzero(np.isin(frames.numbers[frames.value[nodes]], numbers))
                result[rows] |= frames.map_values(frames.value[nodes[rows]], _is_standard_number, False)
            return result
        case c.Contains(substrings):
            needles = [substring.casefold() for substring in substrings]
            return frames.map_values(
                frames.written[nodes], lambda text: any(map(text.casefold().__contains__, needles)), False
            )
        case c.Compare(quantity, operator, bound, unit):
            return c.OPERATORS[operator](measure_quantity(frames, quantity, nodes, unit), bound)
        case c.Not(inner):
            return ~evaluate_condition(frames, inner, nodes)
        case c.And(parts):
            return np.logical_and.reduce([evaluate_condition(frames, part, nodes) for part in parts])
        case c.Or(parts):
            return np.logical_or.reduce([evaluate_condition(frames, part, nodes) for part in parts])
        case c.Traverse():
            return _evaluate_traversal(frames, condition, nodes)


def evaluate_on_path(frames: Frames, condition: c.Condition, path: KeyPath) -> np.ndarray:
    """Evaluate `condition` at all nodes of `path`, with a cache: the same tests recur in many conditions."""
    nodes = frames.nodes_by_path[path]
    if (condition, path) not in frames.truth_cache:
        frames.truth_cache[condition, path] = np.packbits(evaluate_condition(frames, condition, nodes))
    return np.unpackbits(frames.truth_cache[condition, path], count=len(nodes)).view(bool)


def measure_quantity(frames: Frames, quantity: c.Quantity, nodes: np.ndarray, unit: str = "") -> np.ndarray:
    """Return the compared quantity of each node, or NaN (which fails every comparison) if it has none."""
    if unit:
        return frames.map_values(
            frames.value[nodes], lambda text: convert_quantity(*parse_quantity(text), unit), np.nan
        )
    if quantity in ("number", "date"):
        return (frames.numbers if quantity == "number" else frames.dates)[frames.value[nodes]]
    if quantity in ("largest", "smallest"):
        return _rank_in_list(frames, nodes, -1 if quantity == "largest" else 1)
    count, position = (column[nodes] for column in frames.siblings)
    return count if quantity == "count" else position if quantity == "position" else count + 1 - position


def find_targets(frames: Frames, anchor: KeyPath, down: PathPattern) -> list[KeyPath]:
    """Return the paths of `frames` that the keys `down` reach from `anchor`."""
    if has_wildcard(down):
        return [path for path in frames.descendant_paths[anchor] if match_path(down, path[len(anchor) :])]
    return filter_paths(anchor + down, frames.nodes_by_path)


def assign_blocks(frames: Frames, rule_set: RuleSet) -> list[list[KeyPath]]:
    """For each of `rule_set.all_blocks`, return the fact paths that it decides."""
    remaining = dict.fromkeys(frames.facts_by_path)
    assigned: list[list[KeyPath]] = [[] for _ in rule_set.blocks]
    patterns = [(index, path) for index, block in enumerate(rule_set.blocks) for path in block.paths]
    for index, pattern in sorted(patterns, key=lambda entry: has_wildcard(entry[1])):
        for path in filter_paths(pattern, remaining):
            assigned[index].append(path)
            del remaining[path]
    return [*assigned, list(remaining)]


def apply_rules(frames: Frames, rule_set: RuleSet) -> Decisions:
    """Return the deciding rule and the ranking score of every fact."""
    rules, deciding = [_NO_RULE], np.zeros(len(frames.facts), np.int32)
    for block, paths in zip(rule_set.all_blocks, assign_blocks(frames, rule_set), strict=True):
        rows = frames.get_fact_rows(paths)
        for rule in block.rules:
            holds = evaluate_condition(frames, rule.condition, frames.facts[rows])
            deciding[rows[holds]] = len(rules)
            rules.append(rule)
            rows = rows[~holds]

    prior = next((rule.precision for rule in reversed(rule_set.otherwise) if rule.precision is not None), 0.5)
    logits = np.array([_compute_logit(rule, prior) for rule in rules])[deciding]
    for weight in rule_set.weights:
        paths = [path for pattern in weight.paths for path in filter_paths(pattern, frames.facts_by_path)]
        rows = frames.get_fact_rows(dict.fromkeys(paths)) if weight.paths else np.arange(len(frames.facts))
        logits[rows[evaluate_condition(frames, weight.condition, frames.facts[rows])]] += np.log(
            weight.factor
        )
    return Decisions(rules, deciding, logits)


def rank_top_facts(frames: Frames, logits: np.ndarray, count: int) -> np.ndarray:
    """Return the indices in `facts` of each frame's `count` best facts, best first. Ties keep their order."""
    order = np.lexsort((-logits, frames.fact_frame))
    return order[compute_run_positions(frames.fact_frame) < count]


def _list_paths(frames: Frames, nodes: np.ndarray) -> Iterator[KeyPath]:
    codes = frames.path[nodes]
    is_uniform = not len(codes) or codes.min() == codes.max()
    return (frames.paths[code] for code in (codes[:1] if is_uniform else sort_unique(codes)).tolist())


def _evaluate_traversal(frames: Frames, traversal: c.Traverse, nodes: np.ndarray) -> np.ndarray:
    anchors, rows = nodes, np.arange(len(nodes))
    for _ in range(traversal.up):
        if (anchors := frames.parent.take(anchors)).min(initial=0) == NONE:  # above the root
            anchors, rows = anchors[anchors != NONE], rows[anchors != NONE]
    has_match = np.zeros(len(frames.parent), bool)
    for anchor in _list_paths(frames, anchors):
        for target in find_targets(frames, anchor, traversal.down):
            matches = evaluate_on_path(frames, traversal.condition, target)
            anchor_rows = frames.get_ancestor_rows(target, len(target) - len(anchor)).compress(matches)
            has_match[frames.nodes_by_path[anchor].take(anchor_rows)] = True
    result = np.zeros(len(nodes), bool)
    result[rows] = has_match.take(anchors)
    return result


def _rank_in_list(frames: Frames, nodes: np.ndarray, sign: int) -> np.ndarray:
    """Rank each node's value, times `sign`, among those of its path in the nearest enclosing list."""
    peers = np.concatenate([nodes[:0], *(frames.nodes_by_path[path] for path in _list_paths(frames, nodes))])
    items = frames.find_ancestors(peers, frames.is_list_item)
    owners = np.where(items == NONE, frames.parent[peers], frames.parent[items])
    keys = owners * (int(frames.source_path.max()) + 1) + frames.source_path[peers]
    group = np.unique(keys, return_inverse=True)[1]
    numbers, dates = frames.numbers[frames.value[peers]], frames.dates[frames.value[peers]]
    # A year is both a number and a date; it counts as a date in a list with other dates.
    amount = np.where(np.bincount(group, np.isnan(numbers) & ~np.isnan(dates))[group] > 0, dates, numbers)
    units: dict[int, str] = {}
    # Zero is often written without its unit, so it does not make a list one of bare numbers.
    has_numbers = np.bincount(group, np.abs(amount) > 0) > 0
    for row in np.flatnonzero(~has_numbers[group] & (frames.value[peers] != NONE)):
        magnitude, unit = parse_quantity(frames.values[frames.value[peers[row]]])
        if unit:
            amount[row] = convert_quantity(magnitude, unit, units.setdefault(group[row], unit))

    order = np.lexsort((sign * amount, group))
    rank = np.full(len(frames.parent), np.nan)
    distinct_run = np.cumsum(np.diff(amount[order], prepend=np.nan) != 0) + group[order]
    rank[peers[order]] = 1 + compute_run_positions(group[order]) - compute_run_positions(distinct_run)
    rank[peers[np.isnan(amount)]] = np.nan
    return rank[nodes]


def _is_standard_number(text: str) -> bool:
    """False for identifiers and ordinals that only parse as numbers, such as "007", "+44" and "1."."""
    return bool(re.fullmatch(r"-?(0|[1-9]\d*)(\.\d+)?(e[-+]\d+)?", text))


def _compute_logit(rule: Rule, prior: float) -> float:
    """Return a rule's smoothed logit. A hand-written rule, without statistics, is certain."""
    if rule.support is None or rule.precision is None:
        return 20.0 if rule.select else -20.0
    probability = (rule.support * rule.precision + _PRIOR_FACTS * prior) / (rule.support + _PRIOR_FACTS)
    probability = min(max(probability, 1e-4), 1 - 1e-4)
    return float(np.log(probability / (1 - probability)))
