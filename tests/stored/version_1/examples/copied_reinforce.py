"""REINFORCE with a baseline: the shortest algorithm, and the one to copy."""

from __future__ import annotations

from learning.algorithms.base import Algorithm, Metrics, Optimize, moments
from learning.episodes import Episodes


class Reinforce(Algorithm):
    """Makes each action more likely by how much its return beat the critic's value."""

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        observations, actions = self.tensor(episodes.observations), self.tensor(episodes.actions)
        temperatures = self.tensor(episodes.temperatures)
        returns, values = self.returns_and_values(episodes, observations)
        mean, deviation = moments(returns - values, optimize).tolist()
        advantages = (returns - values - mean) / (deviation + 1e-8)
        advantages *= self.tensor(episodes.exploring)  # a mean action says nothing of its rivals

        # One pass: after it the policy is no longer the one that acted.
        for rows, means in self.policy_minibatches(episodes, observations):
            likelihoods = self.model.log_probabilities(means, actions[rows], temperatures[rows])
            losses = self.action_penalties(means) - advantages[rows] * likelihoods
            critic_loss = self.critic_loss(observations[rows], returns[rows])
            optimize({"actor": losses.sum(), "critic": critic_loss}, len(rows))
        return {"Adv_Mean": mean, "Adv_Std": deviation}
