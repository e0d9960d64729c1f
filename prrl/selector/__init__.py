"""The sentence selector: the policy, rewards, constraints, rollout workers, the learner and Algorithm 1."""
