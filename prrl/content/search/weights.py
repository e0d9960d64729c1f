"""The WEIGH lines, which refine the ranking of facts beyond the precision of their deciding lines."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np
from scipy import sparse, special

from prrl.content.frames.graph import NONE, Frames, KeyPath
from prrl.content.rules.conditions import TRUE, Compare, Condition, Contains, In
from prrl.content.rules.evaluator import apply_rules, evaluate_condition
from prrl.content.rules.rule_set import RuleSet, Weight
from prrl.content.search.predicate_matrix import find_frequent_words
from prrl.content.selections import Labels

type _Feature = tuple[KeyPath | None, Condition]  # None stands for all paths

_SHAPES: list[Condition] = [
    Compare(quantity, ">=", bound) for quantity in ("count", "position") for bound in (2, 3, 5, 9, 17)
]
_MAX_VALUES = 200
_MAX_WORDS = 30
_MAX_CANDIDATES = 8
_L2_PENALTY = 0.25  # on the log weights
_STEPS_PER_DOUBLING = 4  # factors are rounded, so that equal ones share a line
_FRAME_OFFSET_SCALE = 3.0
MAX_PATH_WEIGHT_LINES = 4
_MIN_PATH_SALIENCY = 4.0  # nats


def fit_path_weights(frames: Frames, labels: Labels, rule_set: RuleSet) -> list[Weight]:
    """Return a few lines for the paths whose selection rate differs most from their rules' precision."""
    known, path = labels.known[frames.fact_frame], frames.path[frames.facts]
    expected = special.expit(apply_rules(frames, rule_set).logits)
    sizes, hits, predicted = (np.bincount(path, known * w) for w in (1, labels.target, expected))
    actual_rate, predicted_rate = (hits + 0.5) / (sizes + 1), (predicted + 0.5) / (sizes + 1)
    log_factor = special.logit(actual_rate) - special.logit(predicted_rate)
    divergence = special.rel_entr(actual_rate, predicted_rate)
    divergence += special.rel_entr(1 - actual_rate, 1 - predicted_rate)
    # A path is as important as the number of frames whose ranking it affects.
    saliency = divergence * np.minimum(sizes, frames.path_frame_counts[: len(sizes)])

    weights: list[Weight] = []
    factors: dict[_Feature, float] = {}
    for code in np.argsort(-saliency, kind="stable")[: np.count_nonzero(saliency > _MIN_PATH_SALIENCY)]:
        factors[frames.paths[code], TRUE] = 3.0 ** np.clip(np.round(log_factor[code] / np.log(3)), -2, 2)
        grouped = _group_weights(factors)
        if sum(str(weight).count("\n") + 1 for weight in grouped) > MAX_PATH_WEIGHT_LINES:
            break
        weights = grouped
    return weights


def fit_weights(
    frames: Frames,
    labels: Labels,
    candidates: Mapping[KeyPath, list[Condition]],
    rule_set: RuleSet,
    limit: int,
) -> list[Weight]:
    """Fit weights by logistic regression, keep the `limit` most salient ones, and fit those again."""
    from scipy import optimize  # slow to import, and only runs with gold need it

    features: dict[_Feature, list[np.ndarray]] = {(None, condition): [] for condition in [TRUE, *_SHAPES]}
    labelled, fact_count = labels.group_by_path(frames), 0
    for path, (nodes, _) in labelled.items():
        is_rare = frames.frame[nodes[0]] == frames.frame[nodes[-1]]
        conditions = (
            [TRUE, *_SHAPES] if is_rare else _list_conditions(frames, nodes, candidates.get(path, []))
        )
        for condition in conditions:
            rows = fact_count + np.flatnonzero(evaluate_condition(frames, condition, nodes))
            if (None, condition) in features:
                features[None, condition].append(rows)
            if not is_rare and (condition == TRUE or 0 < len(rows) < len(nodes)):
                features[path, condition] = [rows]
        fact_count += len(nodes)
    columns = [np.concatenate(parts) for parts in features.values()]
    starts = np.cumsum([0, *map(len, columns)])
    matrix = sparse.csc_array(
        (np.ones(starts[-1]), np.concatenate(columns), starts), (fact_count, len(columns))
    )
    nodes, target = map(np.concatenate, zip(*labelled.values(), strict=True))
    logits = apply_rules(frames, rule_set).logits[np.searchsorted(frames.facts, nodes)]
    # An offset per frame absorbs its overall selection rate, which is irrelevant to ranking within it.
    offsets = sparse.csc_array(
        (np.full(fact_count, _FRAME_OFFSET_SCALE), (np.arange(fact_count), frames.frame[nodes]))
    )

    def fit_features(kept: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the log weights of the `kept` features, and the loss that removing each would add."""
        design = sparse.hstack([matrix[:, kept], offsets], "csr")

        def compute_loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            z = logits + design @ weights
            loss = np.sum(np.logaddexp(0, z) - target * z) + _L2_PENALTY * weights @ weights / 2
            return loss, design.T @ (special.expit(z) - target) + _L2_PENALTY * weights

        start = np.zeros(design.shape[1])
        weights = optimize.minimize(
            compute_loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 100}
        ).x
        probability = special.expit(logits + design @ weights)
        curvature = design.T @ (probability * (1 - probability))
        return weights[: len(kept)], (weights**2 * curvature / 2)[: len(kept)]

    kept = np.sort(np.argsort(-fit_features(np.arange(len(columns)))[1], kind="stable")[:limit])
    factors = 2 ** (np.round(_STEPS_PER_DOUBLING * fit_features(kept)[0] / np.log(2)) / _STEPS_PER_DOUBLING)
    names = list(features)
    return _group_weights({names[index]: factor for index, factor in zip(kept, factors, strict=True)})


def _list_conditions(frames: Frames, nodes: np.ndarray, candidates: list[Condition]) -> Iterator[Condition]:
    values, counts = np.unique(frames.value[nodes], return_counts=True)
    common = values[np.argsort(-counts, kind="stable")[: min(_MAX_VALUES, np.count_nonzero(counts > 1))]]
    value_tests = [In((frames.values[value],)) for value in common if value != NONE]
    texts = [frames.values[value] for value in values[:: -(-len(values) // 1000)] if value != NONE]
    word_tests = [Contains((word,)) for word in find_frequent_words(texts, _MAX_WORDS)]
    yield from dict.fromkeys([TRUE, *_SHAPES, *value_tests, *word_tests, *candidates[:_MAX_CANDIDATES]])


def _group_weights(factors: Mapping[_Feature, float]) -> list[Weight]:
    """Merge the features with equal factors: the values of one path, and the paths of one condition."""
    values: dict[tuple[KeyPath, float], list[str]] = defaultdict(list)
    paths: dict[tuple[Condition, float, bool], list[KeyPath]] = defaultdict(list)
    for (path, condition), factor in factors.items():
        if (factor := float(f"{factor:.2g}")) == 1:
            continue
        if isinstance(condition, In) and path and len(condition.values) == 1:
            values[path, factor] += condition.values
        else:
            paths[condition, factor, path is None] += [path] if path else []
    return [
        *(Weight(tuple(group), factor, condition) for (condition, factor, _), group in paths.items()),
        *(Weight((path,), factor, In(tuple(sorted(group)))) for (path, factor), group in values.items()),
    ]
