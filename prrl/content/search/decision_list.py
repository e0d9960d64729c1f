"""Assembly of the evolved conditions into a rule file, under a description-length penalty.

Selecting a fact raises F_α over all paths exactly if its probability exceeds the best F_α / (1 + α²). So the
gain of a rule is additive over facts: the sum of target minus that threshold. Every line of the file must
gain more than `search.line_cost`, and must also gain on the validation frames, which the search did not see.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from prrl.content.config import ContentConfig
from prrl.content.frames.graph import Frames, KeyPath
from prrl.content.rules.conditions import TRUE, And, Condition, Or
from prrl.content.rules.evaluator import apply_rules, evaluate_condition
from prrl.content.rules.patterns import Glob, PathPattern, filter_paths, format_key_path, has_wildcard
from prrl.content.rules.rule_set import LINE_WIDTH, Block, Rule, RuleSet
from prrl.content.rules.simplify import simplify_condition
from prrl.content.scoring import maximize_f_measure
from prrl.content.selections import Labels

type Terms = tuple[Condition, ...]
"""The conditions of a block's SELECT lines."""

_SELECT_ALL: Terms = (TRUE,)
_SKIP_ALL: Terms = ()
_LINE_COST_GROWTH = 1.3
_STANDARD_ERRORS = 1.0  # subtracted from a path's gain; cancels a gain that comes from one frame


class RuleSetAssembler:
    """Chooses the blocks of a rule file.

    Args:
        frames: The frames that were searched.
        merged: The same frames with rare keys merged into wildcards.
        labels: The labels of the training and validation frames.
        validation: The mask of the validation frames. If it is empty, only the penalty applies.
        evolved: The best condition for each searched path of `merged`.
        config: Provides `search.alpha`, `search.line_cost` and `frames`.
    """

    def __init__(
        self,
        frames: Frames,
        merged: Frames,
        labels: Labels,
        validation: np.ndarray,
        evolved: Mapping[KeyPath, Condition],
        config: ContentConfig,
    ) -> None:
        self.frames, self.merged, self.evolved, self.config = frames, merged, evolved, config
        self.known, self.fact_path = labels.known[frames.fact_frame], frames.path[frames.facts]
        self.is_validation = self.known & validation[frames.fact_frame]
        target, alpha = labels.target * self.known, config.search.alpha

        group = 2 * merged.path[merged.facts]
        for path, condition in evolved.items():
            rows = merged.facts_by_path[path]
            group[rows] += self._select(rows, (condition,))
        best_f = maximize_f_measure(np.bincount(group, target), np.bincount(group, self.known), alpha)[0]
        self.gain = (target - best_f / (1 + alpha**2)) * self.known
        self.line_cost = config.search.line_cost * target.sum()
        self.name_lines = np.array([len(format_key_path(path)) + 2 for path in frames.paths]) / LINE_WIDTH
        self.terms = {path: self._prune_literals(path, condition) for path, condition in evolved.items()}

    @property
    def name_costs(self) -> np.ndarray:
        return self.name_lines * self.line_cost

    def build_rule_set(self, max_lines: int) -> RuleSet:
        """Return the rules without their statistics. The line cost rises until the blocks fit `max_lines`."""
        while (blocks := self._build_blocks()) and "\n".join(map(str, blocks)).count("\n") >= max_lines:
            self.line_cost *= _LINE_COST_GROWTH
        return RuleSet(blocks, [Rule(False)], frames=self.config.frames)

    def _build_blocks(self) -> list[Block]:
        searched = (path for path in self.merged.facts_by_path if path in self.terms or has_wildcard(path))
        terms = {path: self._prune_terms(path) for path in searched}
        selected = np.zeros(len(self.known), bool)
        wildcard_blocks: list[Block] = []
        # General patterns first: a more specific one precedes them in the file, and overrides them.
        for pattern in sorted(filter(has_wildcard, terms), key=_rank_specificity):
            rows = self.frames.get_fact_rows(filter_paths(pattern, self.frames.facts_by_path))
            proposal = selected.copy()
            proposal[rows] = self._select(rows, terms[pattern])
            change = (proposal.astype(int) - selected) * self.gain
            is_rare = np.zeros(len(selected), bool)
            is_rare[self.merged.facts_by_path[pattern]] = True
            # A common path that the pattern would harm can be named in another block instead.
            harm = np.clip(
                np.bincount(self.fact_path, change * ~is_rare, len(self.name_costs)), -self.name_costs, 0
            )
            net_gain = change[is_rare].sum() + harm.sum() - self._count_lines(terms[pattern]) * self.line_cost
            if net_gain > 0 and self._is_validated(np.flatnonzero(is_rare), change):
                wildcard_blocks.insert(0, _build_block([pattern], terms[pattern]))
                selected = proposal
        return [*self._build_named_blocks(terms, selected), *wildcard_blocks]

    def _build_named_blocks(self, terms: Mapping[KeyPath, Terms], fallback: np.ndarray) -> list[Block]:
        """Assign paths to shared decision lists by greedy facility location. Siblings can share a list."""
        parents = defaultdict(set)
        for path, path_terms in terms.items():
            parents[path_terms].add(path[:-1])
        siblings = defaultdict(list)
        for path, rows in self.merged.facts_by_path.items():
            siblings[path[:-1]].append(rows)
        options = [*dict.fromkeys([_SELECT_ALL, _SKIP_ALL, *parents])]
        is_common = np.array([path in self.merged.facts_by_path for path in self.frames.paths])

        gains = np.zeros((len(options), len(self.frames.paths)))
        for index, option in enumerate(options):
            is_constant = option in (_SELECT_ALL, _SKIP_ALL)
            rows = np.concatenate(
                [
                    part
                    for parent in (siblings if is_constant else parents[option])
                    for part in siblings[parent]
                ]
            )
            change = (self._select(rows, option).astype(int) - fallback[rows]) * self.gain[rows]
            rows, change = rows[change != 0], change[change != 0]
            total, error = self._sum_by_path(rows, change)
            held_out = np.bincount(self.fact_path[rows], change * self.is_validation[rows], len(total))
            # A common path needs no positive evidence for a constant, which no search has chosen.
            is_supported = np.where(is_common & is_constant, held_out >= 0, held_out > 0)
            if self.is_validation.any():
                total = (total - _STANDARD_ERRORS * error) * is_supported
            gains[index] = total - self.name_costs

        costs = np.array([self._count_lines(option) for option in options]) * self.line_cost
        assigned, current = np.full(len(is_common), -1), np.zeros(len(is_common))
        while (benefits := np.maximum(gains - current, 0).sum(axis=1) - costs).max() > 0:
            best = benefits.argmax()
            assigned[gains[best] > current] = best
            current = np.maximum(current, gains[best])
        used = sorted(
            set(assigned.tolist()) - {-1}, key=lambda index: (-current[assigned == index].sum(), index)
        )
        blocks = []
        for index in used:
            paths = sorted(self.frames.paths[code] for code in np.flatnonzero(assigned == index))
            rows = self.frames.get_fact_rows(paths)
            # The path that a term was learned for may have moved to another block.
            blocks.append(
                _build_block(paths, tuple(t for t in options[index] if self._select(rows, (t,)).any()))
            )
        return blocks

    def _get_labelled_rows(self, path: KeyPath) -> np.ndarray:
        rows = self.merged.facts_by_path[path]
        return rows[self.known[rows]]

    def _prune_literals(self, path: KeyPath, condition: Condition) -> list[Condition]:
        """Return the terms of `condition`, without the literals that do not help on the validation frames."""
        terms: list[list[Condition]] = [
            [*t.parts] if isinstance(t, And) else [t]
            for t in (condition.parts if isinstance(condition, Or) else [condition])
        ]
        rows = self._get_labelled_rows(path)
        rows = rows[self.is_validation[rows]]
        truths = {literal: self._select(rows, (literal,)) for term in terms for literal in term}

        def compute_gain() -> float:
            covered = [np.logical_and.reduce([truths[literal] for literal in term]) for term in terms]
            return self.gain[rows] @ np.logical_or.reduce(covered)

        for term in terms if len(rows) else ():
            for literal in term[::-1]:
                if len(term) > 1:
                    gain, index = compute_gain(), term.index(literal)
                    del term[index]
                    if compute_gain() < gain:
                        term.insert(index, literal)
        return [*dict.fromkeys(simplify_condition(And(tuple(term))) for term in terms)]

    def _prune_terms(self, path: KeyPath) -> Terms:
        """Drop the terms that do not pay for their lines, and sort the others by decreasing precision."""
        rows = self._get_labelled_rows(path)
        truths = {term: self._select(rows, (term,)) for term in self.terms.get(path, [TRUE])}
        for term in sorted(truths, key=lambda term: self.gain[rows] @ truths[term]):
            exclusive = rows[truths[term] & (sum(truths.values()) == 1)]
            if self.gain[exclusive].sum() <= self.line_cost or not self._is_validated(exclusive, self.gain):
                del truths[term]
        if TRUE in truths or self.gain[rows] @ (sum(truths.values(), np.zeros(len(rows))) == 0) > 0:
            return _SELECT_ALL
        return tuple(sorted(truths, key=lambda term: -self.gain[rows[truths[term]]].mean()))

    def _sum_by_path(self, rows: np.ndarray, gain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each path's total gain, and its standard error with frames as the samples."""
        keys = self.fact_path[rows].astype(np.int64) * len(self.frames) + self.frames.fact_frame[rows]
        keys, inverse = np.unique(keys, return_inverse=True)
        path, frame_gain = keys // len(self.frames), np.bincount(inverse, gain)
        total, squares = (np.bincount(path, frame_gain**power, len(self.frames.paths)) for power in (1, 2))
        return total, np.sqrt(squares)

    def _is_validated(self, rows: np.ndarray, gain: np.ndarray) -> bool:
        return not self.is_validation.any() or gain[rows[self.is_validation[rows]]].sum() > 0

    def _select(self, rows: np.ndarray, terms: Terms) -> np.ndarray:
        truths = [evaluate_condition(self.frames, term, self.frames.facts[rows]) for term in terms]
        return np.logical_or.reduce([np.zeros(len(rows), bool), *truths])

    @staticmethod
    def _count_lines(terms: Terms) -> int:
        return 1 + len(_build_block([], terms).rules)


def add_statistics(rule_set: RuleSet, frames: Frames, labels: Labels) -> RuleSet:
    """Return `rule_set` with the support and precision of each line on the labelled frames."""
    support, hits = apply_rules(frames, rule_set).count_by_rule(
        labels.target, labels.known[frames.fact_frame]
    )
    # A line without support, such as OTHERWISE if all paths are named, ranks as an average fact.
    precision = np.where(support > 0, hits / np.maximum(support, 1), hits.sum() / support.sum())
    statistics = zip(support[1:].tolist(), precision[1:].round(3).tolist(), strict=True)
    *blocks, otherwise = (
        replace(block, rules=[Rule(rule.select, rule.condition, *next(statistics)) for rule in block.rules])
        for block in rule_set.all_blocks
    )
    return replace(rule_set, blocks=blocks, otherwise=otherwise.rules)


def _build_block(paths: list, terms: Terms) -> Block:
    return Block(
        tuple(paths), [*(Rule(True, term) for term in terms), *[Rule(False)] * (terms != _SELECT_ALL)]
    )


def _rank_specificity(pattern: PathPattern) -> tuple[list[bool], str]:
    return [not isinstance(key, Glob) for key in pattern], format_key_path(pattern)
