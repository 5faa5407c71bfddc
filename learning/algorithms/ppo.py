"""Proximal policy optimization."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from learning.algorithms.base import Algorithm, Metrics, Optimize, moments, take
from learning.episodes import Episodes
from learning.networks.device import upload
from learning.settings import AgentSettings

_MAX_RATIO = 4.0  # else one bad action whose probability has soared outweighs its whole minibatch
_SMOOTHED_SHARE = 4  # one in so many steps is compared with its next, which costs a second pass


class AdvantageSettings(AgentSettings):
    advantage_clip: float = Field(4.0, gt=0)
    """Bound on standardized advantages."""
    smoothness: float = Field(0.2, ge=0)
    """Weight of the loss on the change of mean actions from step to step. More gives smoother
    joints and looser tracking. It has no effect on a recurrent policy."""


class PpoSettings(AdvantageSettings):
    ratio_clip: float = Field(0.6, gt=0)
    """PPO's bound on the change of an action's probability."""


class Ppo(Algorithm):
    """The actor learns from the steps that explored, the critic from all."""

    Settings = PpoSettings
    settings: PpoSettings

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        settings, model = self.settings, self.model
        observations, actions = self.tensor(episodes.observations), self.tensor(episodes.actions)
        exploring, temperatures = map(self.tensor, (episodes.exploring, episodes.temperatures))
        old_log_probabilities = self.tensor(episodes.log_probabilities)

        returns, values = self.returns_and_values(episodes, observations)
        advantages, metrics = standardize(returns, values, exploring, settings, optimize)
        # Losses are averaged over all steps; this makes the actor's a mean over exploring ones.
        weights = exploring / exploring.mean().clamp(min=1e-6)

        is_smoothed = settings.smoothness and model.recurrence is None
        nexts = upload(episodes.successors, actions.device, torch.int64) if is_smoothed else None

        for _ in range(settings.epochs):
            sums = self.tensor(np.zeros(4))  # of the last epoch
            for rows, means in self.policy_minibatches(episodes, observations):
                log_probabilities = model.log_probabilities(
                    means, take(actions, rows), temperatures[rows]
                )
                log_ratios = (log_probabilities - old_log_probabilities[rows]).clamp(-10, 10)
                ratios = log_ratios.exp()
                losses = clipped_surrogate(ratios, advantages[rows], settings.ratio_clip)
                shares = weights[rows]
                seen = take(observations, rows)
                more = self.auxiliary_losses(seen, metrics["Adv_Std"])
                actor_loss = shares @ (losses + self.action_penalties(means)) + more[0]
                if nexts is not None:
                    some = nexts[rows[: len(rows) // _SMOOTHED_SHARE]]
                    changes = model.mean_actions(take(observations, some)) - means[: len(some)]
                    squares = (changes * model.action_norm.scale).square().sum()
                    actor_loss = actor_loss + settings.smoothness * _SMOOTHED_SHARE * squares
                critic_loss = self.critic_loss(seen, returns[rows]) + more[1]
                optimize({"actor": actor_loss, "critic": critic_loss}, len(rows))
                with torch.no_grad():
                    clipped = (shares * ((ratios - 1).abs() > settings.ratio_clip)).sum()
                    kl = shares @ log_ratios.square() / 2
                    sums += torch.stack([actor_loss, critic_loss, clipped, kl])

        names = "Actor_Loss", "Critic_Loss", "Clip_Frac", "KL"
        return metrics | dict(zip(names, sums / max(len(episodes), 1), strict=True))

    def auxiliary_losses(self, observations: Tensor, spread: Tensor) -> Sequence[Tensor | float]:
        """A subclass's, for the actor and the critic. Advantages are in units of `spread`."""
        return 0.0, 0.0


def standardize(
    returns: Tensor,
    values: Tensor,
    counted: Tensor,
    settings: AdvantageSettings,
    optimize: Optimize,
) -> tuple[Tensor, dict[str, Tensor]]:
    """(n,) advantages, of mean 0 and deviation 1 over the `counted` steps, and their metrics."""
    errors, bound = returns - values, settings.advantage_clip
    mean, deviation = moments(errors, optimize, counted)
    explained = 1 - (deviation / (moments(returns, optimize)[1] + 1e-8)) ** 2
    metrics = {"Adv_Mean": mean, "Adv_Std": deviation, "Explained_Variance": explained}
    return ((errors - mean) / (deviation + 1e-8)).clamp(-bound, bound), metrics


def clipped_surrogate(ratios: Tensor, advantages: Tensor, clip: float) -> Tensor:
    """(n,) PPO's loss: a change of probability past `clip` earns nothing more."""
    ratios = ratios.clamp(max=_MAX_RATIO)
    return -torch.minimum(ratios * advantages, ratios.clamp(1 - clip, 1 + clip) * advantages)
