"""Apply content selection rules, and score selections. Imports none of the learning code."""

import logging
import re
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from prrl.content.config import FrameConfig
from prrl.content.frames.graph import Frames
from prrl.content.frames.reader import read_frames
from prrl.content.frames.records import ROWS_KEY, RecordList, get_source_path, is_directory, read_frame_blocks
from prrl.content.garbage_collection import pause_garbage_collection
from prrl.content.pruning import prune_record
from prrl.content.rules.diagnostics import align_keys, log_dead_lines
from prrl.content.rules.evaluator import Decisions, apply_rules, assign_blocks, rank_top_facts
from prrl.content.rules.parser import read_rules
from prrl.content.rules.patterns import filter_paths, format_key_path
from prrl.content.rules.rule_set import RuleSet
from prrl.content.scoring import Scores, score_selections
from prrl.content.selections import (
    Selections,
    build_labels,
    check_output_format,
    collect_pointers,
    read_selections,
    respell_pointers,
    write_json_lines,
)
from prrl.io.files import FilePath, is_path
from prrl.io.output import stage_output_file
from prrl.io.records import Container, RecordBlock, detect_container
from prrl.io.sources import RecordSource
from prrl.io.uris import resolve_location
from prrl.utils.errors import InputError
from prrl.utils.formatting import format_list

_log = logging.getLogger(__name__)


@dataclass
class SelectResult:
    """The result of `select_content`."""

    selections: list[dict[str, Any]]
    """For each frame: `id`, `selected`, each fact's `scores` and `why`, and with `prune`, `frame`."""
    facts: int
    paths_without_rules: list[str]
    """The paths whose facts OTHERWISE decided."""
    paths_without_facts: list[str]
    """The paths that the rules name and these frames lack."""


@dataclass(frozen=True)
class LineScore:
    """One line of a rule file, measured against gold."""

    line: int | None
    block: str
    rule: str
    support: int
    """The number of facts of the gold's frames that the line decided."""
    precision: float | None
    """The fraction of those facts that the gold selects, or None without support."""


@dataclass(frozen=True)
class EvaluationResult(Scores):
    """The result of `evaluate_content`."""

    missing_frames: int = 0
    """The number of gold ids without a selection. Their facts count as missed."""
    lines: list[LineScore] = field(default_factory=list)
    """Empty unless a rule file was evaluated."""


@pause_garbage_collection()
def select_content(
    rules: FilePath | RuleSet,
    frames: RecordSource,
    output: FilePath | None = None,
    *,
    top: int | None = None,
    prune: bool = False,
    id_field: str | None = None,
    text_field: str | None = None,
    unit: str | None = None,
    entity_type: str | None = None,
    overwrite: bool = False,
) -> SelectResult:
    """Apply rules to frames. A frame's selection depends only on that frame and the rules.

    Args:
        rules: A rule file, the directory that `learn_content` wrote, or the `rules` of a `LearnResult`.
        frames: A file, a table or an iterable of records.
        output: The JSON Lines file to write. By default nothing is written.
        top: Rank all facts of each frame and select this many.
        prune: Add each record, reduced to its selected facts, to its selection under `frame`.
        id_field: Overrides the rule file's setting, as do `text_field`, `unit` and `entity_type`.
        overwrite: Replace an existing output.

    Returns:
        The selections, and the paths that only the rules or only the frames have.

    Raises:
        InputError: If an input is malformed, no path has a rule, or the output cannot be replaced.
    """
    _check_top(top)
    rules = _find_rule_file(rules)
    with ExitStack() as stack:
        if output:
            check_output_format(output)
            file = stack.enter_context(stage_output_file(output, overwrite=overwrite, inputs=(rules, frames)))
        rule_set = rules if isinstance(rules, RuleSet) else read_rules(rules)
        config = FrameConfig.load(
            rule_set.frames, id_field=id_field, text_field=text_field, unit=unit, entity_type=entity_type
        )
        blocks = list(read_frame_blocks(frames, config)) if prune else None
        data = _read_aligned_frames(frames, config, rule_set, blocks)
        selections = _format_selections(data, apply_rules(data, rule_set), top)
        if blocks:
            records = (record for block in blocks for _, record in block.records())
            for selection, record in zip(selections, records, strict=True):
                selection["frame"] = prune_record(record, selection["selected"])
        if output:
            write_json_lines(file, selections)
    return SelectResult(
        selections,
        len(data.facts),
        paths_without_rules=list(map(format_key_path, assign_blocks(data, rule_set)[-1])),
        paths_without_facts=[
            format_key_path(p) for p in rule_set.rules if not filter_paths(p, data.facts_by_path)
        ],
    )


@pause_garbage_collection()
def evaluate_content(
    selections: RecordSource | RuleSet,
    gold: RecordSource,
    *,
    frames: RecordSource | None = None,
    top: int | None = None,
    id_field: str | None = None,
    text_field: str | None = None,
    unit: str | None = None,
    entity_type: str | None = None,
) -> EvaluationResult:
    """Score selections, or a rule file, against gold. Gold ids without a selection count as missed.

    Args:
        selections: The output of `label_content` or `select_content`; or rules, which need `frames`.
        gold: Selections with one line per annotator and id.
        frames: The records. With them, gold pointers that address no fact are reported.
        top: With rules, score each frame's `top` best facts.
        id_field: How to read `frames`, as are `text_field`, `unit` and `entity_type`.

    Returns:
        Precision, recall and F1; and for rules, the support and precision of each line.

    Raises:
        InputError: If an input is malformed, or no selection has a gold id.
    """
    _check_top(top)
    selections = _find_rule_file(selections)
    file, expected, lines = get_source_path(selections), read_selections(gold), []
    fields = {"id_field": id_field, "text_field": text_field, "unit": unit, "entity_type": entity_type}
    if is_path(selections) and detect_container(selections) is Container.DELIMITED:  # text that is not JSON
        selections = read_rules(selections)
    if isinstance(selections, RuleSet):
        if frames is None:
            raise InputError("evaluating rules needs the records; pass --frames", file)
        data = _read_aligned_frames(frames, FrameConfig.load(selections.frames, **fields), selections)
        decisions = apply_rules(data, selections)
        lines = _score_lines(data, selections, decisions, expected, get_source_path(gold))
        predicted = {line["id"]: set(line["selected"]) for line in _format_selections(data, decisions, top)}
    else:
        if top is not None:
            raise InputError("--top applies to a rule file, not to selections", file)
        predicted = _read_predictions(selections, expected)
        if frames is not None:
            build_labels(expected, read_frames(frames, FrameConfig.load(**fields)), get_source_path(gold))

    pointers = set().union(*predicted.values())
    expected = respell_pointers(expected, pointers)
    if frames is None:
        _log_unselected_paths(collect_pointers(expected), pointers)
    if missing := sorted(expected.keys() - predicted.keys()):
        _log.warning(
            f"{len(missing):,} gold ids have no selection and count as missed: {format_list(missing)}"
        )
    return EvaluationResult(
        **vars(score_selections(predicted, expected)), missing_frames=len(missing), lines=lines
    )


def _find_rule_file(source: Any) -> Any:
    return str(resolve_location(source) / "rules.txt") if is_directory(source) else source


def _check_top(top: int | None) -> None:
    if top is not None and top < 1:
        raise InputError(f"--top must be at least 1, not {top}")


def _read_aligned_frames(
    source: RecordSource,
    config: FrameConfig,
    rule_set: RuleSet,
    blocks: list[RecordBlock | RecordList] | None = None,
) -> Frames:
    frames = align_keys(read_frames(source, config, notation=rule_set.notation, blocks=blocks), rule_set)
    log_dead_lines(frames, rule_set)
    if rule_set.blocks and not any(assign_blocks(frames, rule_set)[:-1]):
        actual, expected = (
            format_key_path(next(iter(paths))) for paths in (frames.facts_by_path, rule_set.rules)
        )
        cause = f"none of its paths (such as {actual}) has a FOR block (such as {expected})"
        if expected.startswith(f"{ROWS_KEY}/"):
            cause += "; to read a whole table as one frame, pass its directory"
        if not rule_set.otherwise:
            raise InputError(cause, get_source_path(source))
        _log.warning(f"{get_source_path(source) or 'frames'}: {cause}")
    return frames


def _format_selections(frames: Frames, decisions: Decisions, top: int | None) -> list[dict[str, Any]]:
    rows = (
        np.flatnonzero(decisions.selected) if top is None else rank_top_facts(frames, decisions.logits, top)
    )
    pointers = frames.get_pointers(frames.facts[rows])
    scores = (0.5 + np.tanh(decisions.logits[rows] / 2) / 2).round(3).tolist()
    why = np.array([rule.statement for rule in decisions.rules], object)[decisions.rule[rows]].tolist()
    return [
        {"id": name, "selected": pointers[span], "scores": scores[span], "why": why[span]}
        for name, span in zip(frames.ids, frames.split_by_frame(frames.fact_frame[rows]), strict=True)
    ]


def _read_predictions(source: RecordSource, gold: Selections) -> dict[str, set[str]]:
    selections, file = read_selections(source), get_source_path(source)
    for name, lines in selections.items():
        if len(lines) > 1:
            raise InputError(f"the id {name!r} has {len(lines)} lines; only gold may repeat an id", file)
    if selections.keys().isdisjoint(gold):
        actual, expected = next(iter(selections)), next(iter(gold))
        raise InputError(f"none of its ids (such as {actual!r}) is a gold id (such as {expected!r})", file)
    return {name: lines[0] for name, lines in selections.items()}


def _score_lines(
    frames: Frames, rule_set: RuleSet, decisions: Decisions, gold: Selections, file: FilePath | None
) -> list[LineScore]:
    labels = build_labels(gold, frames, file)
    support, hits = (
        counts[1:].tolist()
        for counts in decisions.count_by_rule(labels.target, labels.known[frames.fact_frame])
    )
    rules = [(block, rule) for block in rule_set.all_blocks for rule in block.rules]
    return [
        LineScore(
            rule.line, block.short_header, rule.statement, int(count), hit_count / count if count else None
        )
        for (block, rule), count, hit_count in zip(rules, support, hits, strict=True)
    ]


def _log_unselected_paths(gold_pointers: set[str], pointers: set[str]) -> None:
    """Without the frames, an unresolved gold pointer shows only as a path that is never selected."""
    gold_paths, paths = (
        {re.sub(r"/\d+(?=/|$)", "/*", p) for p in group} for group in (gold_pointers, pointers)
    )
    if unselected := sorted(gold_paths - paths):
        advice = "pass --frames to check that they exist"
        _log.warning(f"no selection has the gold's pointers {format_list(unselected)}; {advice}")
