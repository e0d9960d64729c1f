"""Matching of a rule file's keys to those of frames, and warnings about lines that can never hold."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from difflib import get_close_matches
from itertools import chain

import numpy as np

from prrl.content.columns import create_code_table, encode_values, is_member, sort_unique
from prrl.content.frames.graph import NONE, Frames, KeyPath
from prrl.content.frames.notation import LAST_YEAR
from prrl.content.frames.values import format_value, normalize_key, parse_number
from prrl.content.rules import conditions as c
from prrl.content.rules.evaluator import assign_blocks, evaluate_condition, find_targets, measure_quantity
from prrl.content.rules.patterns import PathPattern, filter_paths, format_key_path, has_wildcard, quote_string
from prrl.content.rules.rule_set import RuleSet

_EXAMPLES = {"number": '1234.5, or add the unit as in VALUE > 3 "kg"', "date": "1950-11-28"}
_BOOLEANS = {"true", "false"}
_MAX_WARNINGS = 10

_log = logging.getLogger(__name__)


def align_keys(frames: Frames, rule_set: RuleSet) -> Frames:
    """Respell the keys that differ from the rules' only in case or spacing. Pointers keep their spelling.

    A frame that has both spellings of a key in one object stays as it is.
    """
    conditions = [rule.condition for block in rule_set.all_blocks for rule in block.rules]
    routes = [part.down for part in chain(*map(c.walk_condition, conditions)) if isinstance(part, c.Traverse)]
    weighted = [path for weight in rule_set.weights for path in weight.paths]
    rule_keys = {key for key in chain(*rule_set.rules, *routes, *weighted) if isinstance(key, str)}
    by_normal_form = {normalize_key(key): key for key in sorted(rule_keys)}
    key_paths = defaultdict(list)
    for path in filter(None, frames.paths):
        key_paths[path[-1]].append(path)
    spelling = {key: by_normal_form.get(normalize_key(key), key) for key in key_paths.keys() - rule_keys}
    if not (spelling := {key: respelled for key, respelled in spelling.items() if key != respelled}):
        return frames

    has_conflict = np.zeros(len(frames), bool)
    for pair in spelling.items():
        first, second = (frames.parent[_collect_nodes(frames, key_paths[key])] for key in pair)
        has_conflict[frames.frame[first[is_member(first, second)]]] = True
    codes = create_code_table()
    respelled = encode_values((tuple(spelling.get(key, key) for key in path) for path in frames.paths), codes)
    unchanged = encode_values(frames.paths, codes)
    path_codes = np.where(has_conflict[frames.frame], unchanged[frames.path], respelled[frames.path])
    used, path_codes = np.unique(path_codes, return_inverse=True)
    paths = list(codes)
    return replace(frames, path=path_codes, paths=[paths[code] for code in used])


def log_dead_lines(frames: Frames, rule_set: RuleSet) -> None:
    """Warn about paths, routes, values and bounds that match nothing in `frames`, with the likely fix."""
    problems = []
    for block, paths in zip(rule_set.all_blocks, assign_blocks(frames, rule_set), strict=True):
        for pattern in block.paths:
            # A rare path is often absent, so only a likely misspelling is reported.
            if not filter_paths(pattern, frames.nodes_by_path) and (
                advice := _suggest_key(frames, [()], pattern)
            ):
                problems.append((block.line, f"no frame has {format_key_path(pattern)}{advice}"))
        for rule in block.rules if paths else ():
            problems += [
                (rule.line, cause)
                for cause in _diagnose(frames, rule.condition, paths, rule.support is not None)
            ]
    for weight in rule_set.weights:
        paths = [path for pattern in weight.paths for path in filter_paths(pattern, frames.facts_by_path)]
        problems += [
            (weight.line, cause) for cause in _diagnose(frames, weight.condition, paths, True) if paths
        ]
    for line, cause in [*dict.fromkeys(problems)][:_MAX_WARNINGS]:
        _log.warning(f"rules, line {line}: {cause}" if line else f"rules: {cause}")


def _diagnose(
    frames: Frames, condition: c.Condition, paths: list[KeyPath], is_learned: bool
) -> Iterator[str]:
    match condition:
        case c.Not(inner):
            yield from _diagnose(frames, inner, paths, is_learned)
        case c.And(parts) | c.Or(parts):
            for part in parts:
                yield from _diagnose(frames, part, paths, is_learned)
        case c.Traverse(up, down, inner):
            anchors = [*dict.fromkeys(path[: len(path) - up] for path in paths if len(path) >= up)]
            if targets := [target for anchor in anchors for target in find_targets(frames, anchor, down)]:
                yield from _diagnose(frames, inner, targets, is_learned)
            else:
                advice = _suggest_key(frames, anchors, down) or _suggest_ascent(frames, paths, down)
                if advice or not is_learned:  # a learned route existed in training, and may be rare
                    yield f"{condition.route} is in no frame, so its TRAVERSE never holds{advice}"
        case c.In(values):
            nodes = _collect_nodes(frames, paths)
            if not evaluate_condition(frames, condition, nodes).any():
                codes = sort_unique(frames.written[nodes]).tolist()
                present = {normalize_key(frames.values[code]): code for code in codes if code != NONE}
                is_boolean = not _BOOLEANS.isdisjoint(map(normalize_key, values))
                if not is_learned and present.keys() <= _BOOLEANS and not (present and is_boolean):
                    found = "booleans" if present else "objects"
                    yield f"{condition} never holds: {format_key_path(paths[0])} has only {found}"
                for value in values:
                    if (code := present.get(normalize_key(value))) is not None:
                        similar = quote_string(frames.values[code])
                        yield f"no value is {quote_string(value)}; did you mean {similar}?"
                    elif (
                        not is_learned and (number := format_value(parse_number(value))) in present and number
                    ):
                        yield f"no value is {quote_string(value)}; did you mean the number {number}?"
        case c.Compare("number" | "date" as quantity, _, _, unit):
            nodes = _collect_nodes(frames, paths)
            nodes = nodes[frames.value[nodes] != NONE]
            ceiling = LAST_YEAR * 10_000 if quantity == "date" else np.inf  # 7306 is not a year
            if len(nodes) and not (measure_quantity(frames, quantity, nodes, unit) < ceiling).any():
                example = frames.values[frames.value[nodes[0]]][:40]
                cause = f"{condition} never holds: {format_key_path(paths[0])} has values like {example!r}"
                yield cause if unit else f"{cause}; write them as in {_EXAMPLES[quantity]}"


def _suggest_key(frames: Frames, anchors: list[KeyPath], down: PathPattern) -> str:
    """Suggest a replacement for the first key of `down` that no frame has."""
    for key in down:
        if not (targets := [path for anchor in anchors for path in find_targets(frames, anchor, (key,))]):
            keys = {
                path[-1] for a in anchors for path in frames.descendant_paths[a] if len(path) == len(a) + 1
            }
            similar = [] if has_wildcard((key,)) else get_close_matches(str(key), sorted(keys), 1, 0.75)
            return f"; did you mean {format_key_path((similar[0],))}?" if similar else ""
        anchors = targets
    return ""


def _suggest_ascent(frames: Frames, paths: list[KeyPath], down: PathPattern) -> str:
    path = paths[0]
    for up in range(len(path) + 1):
        if down and find_targets(frames, path[: len(path) - up], down):
            return f"; did you mean {c.Traverse(up, down, c.TRUE).route}?"
    return ""


def _collect_nodes(frames: Frames, paths: Iterable[KeyPath]) -> np.ndarray:
    return np.concatenate([np.zeros(0, np.intp), *(frames.nodes_by_path[path] for path in paths)])
