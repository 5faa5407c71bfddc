"""Proximal policy optimization."""

import math

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from learning.algorithms.base import Algorithm, Metrics, Optimize, moments, take
from learning.episodes import Episodes
from learning.networks.device import upload
from learning.settings import AgentSettings

_MAX_RATIO = 4.0  # else one bad action whose probability has soared outweighs its whole minibatch
_MAX_LOG_RATIO = 10.0
_SMOOTHED_SHARE = 4  # one in so many steps is compared with its next, which costs another row


class AdvantageSettings(AgentSettings):
    advantage_clip: float = Field(4.0, gt=0)
    """Bound on standardized advantages."""
    smoothness: float = Field(0.2, ge=0)
    """The action-rate penalty: a loss on the change of mean actions from step to step. More gives
    smoother joints and looser tracking. It has no effect on a recurrent policy."""


class PpoSettings(AdvantageSettings):
    ratio_clip: float = Field(0.6, gt=0)
    """PPO's bound on the change of an action's probability."""


class Ppo(Algorithm):
    """The actor learns from the steps that explored, the critic from all."""

    Settings = PpoSettings
    settings: PpoSettings

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        settings, model = self.settings, self.model
        actions = model.action_norm(self.tensor(episodes.actions))
        exploring, temperatures = map(self.tensor, (episodes.exploring, episodes.temperatures))
        with torch.no_grad():
            features = model.critic_features(self.tensor(episodes.observations))
            values = model.latent_values(features).mean(dim=0).clamp(0, 1)
        returns = self.lambda_returns(episodes, values)
        advantages, metrics = standardize(returns, values, exploring, settings, optimize)
        # Losses are averaged over all steps; this makes the actor's a mean over exploring ones.
        weights = exploring / exploring.mean().clamp(min=1e-6)
        columns = torch.stack([
            self.tensor(episodes.log_probabilities), temperatures, weights, advantages,
            *log_ratio_bounds(advantages, settings.ratio_clip), returns,
        ], dim=1)  # fmt: skip
        is_smoothed = settings.smoothness and model.recurrence is None
        nexts = upload(episodes.successors, actions.device, torch.int64)

        for _ in range(settings.epochs):
            sums = self.tensor(np.zeros(4))  # of the last epoch
            for rows, batch_sizes in self.packed_minibatches(episodes):
                old, temperatures, shares, gains, low, high, goals = take(columns, rows).unbind(1)
                count = len(rows)
                # Next steps, to compare with, join the same pass.
                some = take(nexts, rows[: count // _SMOOTHED_SHARE if is_smoothed else 0])
                seen = take(features, torch.cat([rows, some]))
                both, _ = model.act_normalized(seen, batch_sizes)
                means, onward = both.split([count, len(some)])
                log_ratios = model.log_densities(take(actions, rows) - means, temperatures) - old
                surrogates = gains * log_ratios.clamp(low, high).exp()
                actor_loss = shares @ (self.normalized_penalties(means) - surrogates)
                roughness = functional.mse_loss(onward, means[: len(some)], reduction="sum")
                actor_loss = actor_loss.add(roughness, alpha=settings.smoothness * _SMOOTHED_SHARE)
                own = {"actor": actor_loss, "critic": self.latent_critic_loss(seen[:count], goals)}
                for name, loss in self.auxiliary_losses(seen[:count], metrics["Adv_Std"]).items():
                    own[name] = own[name] + loss
                optimize(own, count)
                with torch.no_grad():
                    changes = log_ratios.clamp(-_MAX_LOG_RATIO, _MAX_LOG_RATIO)
                    clipped = (shares * (changes.expm1().abs() > settings.ratio_clip)).sum()
                    sums += torch.stack([*own.values(), clipped, shares @ changes.square() / 2])

        names = "Actor_Loss", "Critic_Loss", "Clip_Frac", "KL"
        return metrics | dict(zip(names, sums / max(len(episodes), 1), strict=True))

    def auxiliary_losses(self, features: Tensor, spread: Tensor) -> dict[str, Tensor]:
        """A subclass's, to add to the actor's and the critic's. Advantages are in `spread`s."""
        return {}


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


def log_ratio_bounds(advantages: Tensor, clip: float) -> tuple[Tensor, Tensor]:
    """(n,) each. PPO's clipping: a change of probability past `clip` earns nothing more."""
    lowest = torch.where(advantages < 0, 1 - clip, 0.0).clamp(min=math.exp(-_MAX_LOG_RATIO))
    highest = torch.where(advantages > 0, min(1 + clip, _MAX_RATIO), _MAX_RATIO)
    return lowest.log(), highest.log()
