"""The linear policy (Eq. 3), its rollouts and its gradient.

The state is (candidate, relation, mean of the candidates selected so far, 1). A softmax over keep and drop
depends only on the difference of the two scores, so the policy is one weight vector, for the keep logit.
Each candidate is projected onto the weights once, after which the scan over a bag is scalar.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from prrl.utils.random import draw_uniform


class States(NamedTuple):
    """The parts of the state that no action changes. Bag b is rows `offsets[b]` to `offsets[b + 1]`."""

    candidates: np.ndarray  # [row, feature], float32
    relations: np.ndarray  # [bag, feature], float32
    offsets: np.ndarray

    @property
    def size(self) -> int:
        return 2 * self.candidates.shape[1] + self.relations.shape[1] + 1


class Trajectories(NamedTuple):
    """Each array is [sample, step], the steps of one bag after another."""

    actions: np.ndarray
    logits: np.ndarray  # of the policy that is being trained, without Eq. 6


@njit(cache=True, inline="always")
def compute_keep_probability(logit: float, shift: float) -> float:
    """Eq. 6: the nearest policy that meets a constraint is the same policy with a shifted logit."""
    return 1 / (1 + np.exp(-(logit + shift)))


def draw_action_noise(key: int, row_ids: np.ndarray, samples: int) -> np.ndarray:
    return draw_uniform(key, row_ids * samples + np.arange(samples)[:, None])


@njit(cache=True, nogil=True)
def roll_out(
    states: States,
    bags: np.ndarray,
    weights: np.ndarray,
    target: np.ndarray,
    shifts: np.ndarray,
    noise: np.ndarray,
) -> Trajectories:
    """Sample each bag once per row of `noise`: keep a sentence if its noise is below π_r of `target`.

    `shifts` and `noise` have an entry for each step. Noise of one half gives the greedy selection.
    """
    actions, logits = np.empty(noise.shape, np.bool_), np.empty(noise.shape)
    kept, kept_sums = np.empty(len(noise)), np.empty((len(noise), 2))
    candidate, relation, selected, bias = _split_weights(states, weights)
    target_candidate, target_relation, target_selected, target_bias = _split_weights(states, target)
    step = 0
    for bag in bags:
        base = _dot(states.relations[bag], relation) + bias[0]
        target_base = _dot(states.relations[bag], target_relation) + target_bias[0]
        kept[:], kept_sums[:] = 0, 0
        for row in range(states.offsets[bag], states.offsets[bag + 1]):
            features = states.candidates[row]
            score, target_score = _dot(features, candidate), _dot(features, target_candidate)
            context, target_context = _dot(features, selected), _dot(features, target_selected)
            for sample in range(len(noise)):
                count = max(kept[sample], 1)
                logits[sample, step] = base + score + kept_sums[sample, 0] / count
                target_logit = target_base + target_score + kept_sums[sample, 1] / count
                keep = noise[sample, step] <= compute_keep_probability(target_logit, shifts[step])
                actions[sample, step] = keep
                kept[sample] += keep
                kept_sums[sample, 0] += keep * context
                kept_sums[sample, 1] += keep * target_context
            step += 1
    return Trajectories(actions, logits)


@njit(cache=True, nogil=True)
def compute_logit_gradient(
    states: States, bags: np.ndarray, actions: np.ndarray, logit_gradients: np.ndarray
) -> np.ndarray:
    """The gradient of an objective in the weights, from its gradients in the logits."""
    gradient = np.zeros(2 * states.candidates.shape[1] + states.relations.shape[1] + 1, np.float32)
    candidate, relation, selected, bias = _split_weights(states, gradient)
    kept, later = np.empty(len(actions)), np.empty(len(actions))
    end = 0
    for bag in bags:
        first_row, size = states.offsets[bag], states.offsets[bag + 1] - states.offsets[bag]
        start, end, total = end, end + size, 0.0
        kept[:], later[:] = 0, 0
        for step in range(start, end):
            for sample in range(len(actions)):
                kept[sample] += actions[sample, step]
        # Backwards, because a kept sentence is in the selected mean of every later step.
        for step in range(end - 1, start - 1, -1):
            as_candidate = as_selected = 0.0
            for sample in range(len(actions)):
                as_candidate += logit_gradients[sample, step]
                as_selected += actions[sample, step] * later[sample]
                kept[sample] -= actions[sample, step]
                later[sample] += logit_gradients[sample, step] / max(kept[sample], 1)
            _add_scaled(candidate, as_candidate, states.candidates[first_row + step - start])
            _add_scaled(selected, as_selected, states.candidates[first_row + step - start])
            total += as_candidate
        _add_scaled(relation, total, states.relations[bag])
        bias[0] += total
    return gradient


def get_state_vector(states: States, bag: np.ndarray, actions: np.ndarray, step: int) -> np.ndarray:
    """The state at one step of one trajectory. The policy is linear, so it is the logit's gradient."""
    logit_gradients = np.zeros(actions.shape)
    logit_gradients[0, step] = 1
    return compute_logit_gradient(states, bag, actions, logit_gradients)


@njit(inline="always")
def _split_weights(
    states: States, vector: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    relation = states.candidates.shape[1]
    selected = relation + states.relations.shape[1]
    return vector[:relation], vector[relation:selected], vector[selected:-1], vector[-1:]


@njit(cache=True, fastmath=True)
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(left)):
        total += left[i] * right[i]
    return float(total)


@njit(cache=True)
def _add_scaled(total: np.ndarray, factor: float, vector: np.ndarray) -> None:
    for i in range(len(vector)):
        total[i] += np.float32(factor) * vector[i]
