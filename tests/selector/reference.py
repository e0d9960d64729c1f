"""Algorithm 1's inner loops as the paper writes them: one step at a time, with autograd."""

import numpy as np
import torch

from prrl.corpus import ragged
from prrl.corpus.bag_shards import BagShard
from prrl.extractor.attention import BagAttention
from prrl.selector.policy import States, draw_action_noise
from prrl.selector.rewards import BagLikelihoodReward
from prrl.selector.rollout_worker import RolloutWorker


def build_shard_factory(sizes, *, width=6, relation_width=3, relations=4, blocks=5, seed=0):
    """Return a function from blocks to their shard, random states, shifts and a classifier head."""
    generator = np.random.default_rng(seed)
    offsets = ragged.compute_offsets(sizes)
    encodings = generator.standard_normal((offsets[-1], width), np.float32)
    vectors = generator.standard_normal((len(sizes), relation_width), np.float32)
    labels = generator.integers(1, relations, len(sizes))
    shifts = (generator.random(offsets[-1]) < 0.3) * 1.0
    block_of_bag = np.arange(len(sizes)) * blocks // len(sizes)
    torch.manual_seed(seed)
    head = BagAttention(width, relations)
    torch.nn.init.normal_(head.query, std=width**-0.5)

    def build_shard(shard_blocks=range(blocks)):
        bags = np.flatnonzero(np.isin(block_of_bag, shard_blocks))
        rows, local_offsets = ragged.select_segments(offsets, bags)
        shard = BagShard(rows, local_offsets, bags, block_of_bag[bags], labels[bags])
        return shard, States(encodings[rows], vectors[bags], local_offsets), shifts[rows], head

    return build_shard


def build_worker(arguments, empty_reward=-2.0):
    shard, states, shifts, head = arguments
    logits, attention = (
        part.detach().numpy() for part in head.score_sentences(torch.tensor(states.candidates))
    )
    return RolloutWorker(
        shard, states, BagLikelihoodReward(logits, attention, shard.labels, empty_reward), shifts
    )


def run_reference_rollout(worker, request, bags, compute_reward):
    """Return the gradient, the summed reward and the first sample's actions.

    `compute_reward(bag, rows, actions, log_probabilities)` returns the reward and the per-step returns.
    """
    weights, sampler = torch.tensor(request.weights, requires_grad=True), torch.tensor(request.target)
    states, total_reward, first_actions = worker.states, 0.0, []
    for bag in bags:
        rows = np.arange(states.offsets[bag], states.offsets[bag + 1])
        log_probabilities, returns, divergence = [], [], 0
        for sample, draws in enumerate(
            draw_action_noise(request.key, worker.shard.row_ids[rows], request.samples)
        ):
            selected, actions, steps = [], [], []
            for row, draw in zip(rows, draws, strict=True):
                candidate = torch.tensor(states.candidates[row])
                selected_mean = torch.stack(selected).mean(0) if selected else torch.zeros_like(candidate)
                state = torch.cat(
                    [candidate, torch.tensor(states.relations[bag]), selected_mean, torch.ones(1)]
                )
                policy = _compute_policy(weights @ state)
                keep = bool(
                    draw <= _regularize_policy(_compute_policy(sampler @ state), worker.shifts[row])[1]
                )
                if request.pull:
                    target = _regularize_policy(policy, worker.shifts[row]).detach()
                    divergence += (target * (target.log() - policy.log())).sum()
                steps.append(policy[int(keep)].log())
                actions.append(keep)
                selected += [candidate] * keep
            log_probabilities.append(torch.stack(steps))
            reward, step_returns = compute_reward(
                bag, rows, np.array(actions), log_probabilities[-1].detach()
            )
            returns.append(step_returns)
            total_reward += reward / request.samples
            first_actions += actions * (sample == 0)
        advantages = torch.stack(returns) - torch.stack(returns).mean(0)
        objective = (advantages * torch.stack(log_probabilities)).sum() - request.pull * divergence
        (objective / request.samples).backward()
    return weights.grad.numpy(), total_reward, first_actions


def build_classifier_reward(worker, head, empty_reward=-2.0):
    """Eq. 2, by running the classifier's head on the selected sentences."""

    @torch.no_grad()
    def compute_reward(bag, rows, actions, log_probabilities):
        reward = empty_reward
        if actions.any():
            kept = torch.tensor(worker.states.candidates[rows[actions]])
            bag_vector = (kept @ head.query).softmax(0) @ kept
            reward = head.output(bag_vector).log_softmax(0)[worker.shard.labels[bag]].item()
        return reward, torch.full((len(rows),), reward)

    return compute_reward


def _compute_policy(keep_score):
    """Eq. 3: [P(drop), P(keep)]."""
    return torch.stack([torch.zeros(()), keep_score]).softmax(0)


def _regularize_policy(policy, strength):
    """Eq. 6."""
    weighted = policy * torch.exp(float(strength) * (torch.arange(2.0) - 1))
    return weighted / weighted.sum()
