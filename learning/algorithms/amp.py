"""Adversarial motion priors (Peng, Ma, Abbeel, Levine and Kanazawa, 2021)."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from env.spec import Array, EnvSpec, InputError
from learning.algorithms.base import Algorithm, Metrics, Optimize
from learning.algorithms.first_order import FirstOrder, FirstOrderSettings
from learning.algorithms.ppo import Ppo, PpoSettings
from learning.episodes import Episodes
from learning.networks.layers import linear_layers
from learning.networks.model import Network
from learning.settings import AgentSettings, Widths

_LOSS_COLUMNS = ("Disc_Loss", "Grad_Penalty", "Disc_Acc_Expert", "Disc_Acc_Agent")


class DiscriminatorSettings(AgentSettings):
    discriminator_layers: Widths = ()
    """Widths of the discriminator's hidden layers."""
    discriminator_output_scale: float = Field(0.1, gt=0)
    """Its last weights start uniform within plus or minus this."""
    discriminator_stepsize: float = Field(3e-4, gt=0)
    """Its learning rate."""
    discriminator_momentum: float = Field(0.9, ge=0, lt=1)
    """Decay of its running mean of gradients."""
    discriminator_weight_decay: float = Field(5e-4, ge=0)
    """Weight of half the sum of its squared weights in its loss."""
    discriminator_logit_decay: float = Field(0.05, ge=0)
    """The same again, for its last layer alone."""
    discriminator_epochs: int = Field(1, ge=1)
    """Batches that it replays from the playback memory each iteration."""
    gradient_penalty: float = Field(10.0, ge=0)
    """Weight of half its squared slope at the clips' motion, which keeps it smooth."""
    penalty_reach: float = Field(0.0, ge=0, le=1)
    """That slope is taken at random points up to this share of the way to the policy's."""
    style_reward_scale: float = Field(1.0, gt=0)
    """The largest style reward."""
    task_reward_share: float = Field(0.5, ge=0, le=1)
    """The task's share of the reward where there is a goal; the rest is style."""


class AmpSettings(DiscriminatorSettings, PpoSettings):
    pass


class FirstOrderAmpSettings(FirstOrderSettings, DiscriminatorSettings):
    pass


class _StyleRewarded(Algorithm):
    """Rewards the next base class for motion that a discriminator takes for the clips'."""

    settings: DiscriminatorSettings

    @classmethod
    def check(cls, spec: EnvSpec, settings: Any) -> None:
        if not ("style" in spec.groups and spec.groups["style"].sample):
            raise InputError("--algorithm amp needs --scene imitate_amp, or another of AMP's")
        super().check(replace(spec, has_task_reward=True), settings)  # style is one
        if not settings.discriminator_layers:
            raise InputError(
                "--algorithm amp needs --discriminator_layers; data/agents/amp.yaml has them"
            )

    @classmethod
    def networks(cls, spec: EnvSpec, settings: Any) -> dict[str, Network]:
        widths = spec.groups["style"].size, *settings.discriminator_layers, 1
        own = Network(widths, settings.discriminator_output_scale)
        return super().networks(spec, settings) | {"discriminator": own}

    def pretrain(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        return {**self._reward_style(episodes, optimize), **super().pretrain(episodes, optimize)}

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        metrics = self._reward_style(episodes, optimize)
        return {**metrics, **super().update(episodes, optimize)}  # type: ignore[safe-super]

    def replay(self, steps: int) -> Episodes:
        """The memory has the task's rewards alone, since those of style go out of date."""
        self._add_style(episodes := super().replay(steps))
        return episodes

    def discriminator_terms(self, expert: Tensor, agent: Tensor) -> Tensor:
        """(4,) sums over (n, style) pairs: the loss, its gradient penalty, and the two hits."""
        settings, discriminator = self.settings, self.model.network("discriminator")
        expert, agent = map(self.model.norm("style"), (expert, agent))
        # Penalized at the clips alone, it can still build a cliff between them and the policy.
        shares = self.tensor(settings.penalty_reach * self.rng.random((len(expert), 1)))
        between = expert.lerp(agent, shares).requires_grad_()
        real, fake = discriminator(expert), discriminator(agent)
        (slopes,) = torch.autograd.grad(discriminator(between).sum(), between, create_graph=True)
        penalty = 0.5 * slopes.square().sum()
        last = linear_layers(discriminator)[-1].weight
        loss = (
            0.25 * ((real - 1).square().sum() + (fake + 1).square().sum())
            + settings.gradient_penalty * penalty
            + settings.discriminator_logit_decay * 0.5 * last.square().sum() * len(expert)
        )
        return torch.stack([loss, penalty, (real > 0).sum(), (fake < 0).sum()])

    @torch.no_grad()
    def style_rewards(self, styles: Tensor) -> Tensor:
        """(n,)"""
        scores: Tensor = self.model.network("discriminator")(self.model.norm("style")(styles))[:, 0]
        return self.settings.style_reward_scale * (1 - 0.25 * (scores - 1).square()).clamp(min=0)

    def _reward_style(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        """Fit the discriminator, then let it reward `episodes`."""
        sample_clips = self.spec.groups["style"].sample
        assert sample_clips
        for _ in range(self.settings.discriminator_epochs):
            # Replay keeps it from forgetting the faults that the policy has just given up.
            agent = self.tensor(self.memory.sample(len(episodes), self.rng).next_group("style"))
            expert = self.tensor(sample_clips(len(agent), self.rng))
            sums = self.tensor(np.zeros(len(_LOSS_COLUMNS)))
            for rows in self.minibatches(len(agent)):
                terms = self.discriminator_terms(expert[rows], agent[rows])
                optimize({"discriminator": terms[0]}, len(rows))
                sums += terms.detach()
        metrics = dict(zip(_LOSS_COLUMNS, sums / max(len(agent), 1), strict=True))

        if len(rewards := self._add_style(episodes)):
            metrics |= {
                "Disc_Reward_Mean": rewards.mean(),
                "Disc_Reward_Std": rewards.std(correction=0),
            }
        return metrics

    def _add_style(self, episodes: Episodes) -> Tensor:
        """To their rewards. Returns the (steps,) rewards of style."""
        rewards = self.style_rewards(self.tensor(episodes.next_group("style")))
        share = self.settings.task_reward_share if self.spec.has_task_reward else 0.0
        episodes.rewards = cast(Array, rewards.lerp(self.tensor(episodes.rewards), share))
        return rewards


class Amp(_StyleRewarded, Ppo):
    Settings = AmpSettings
    settings: AmpSettings


class FirstOrderAmp(_StyleRewarded, FirstOrder):
    Settings = FirstOrderAmpSettings
    settings: FirstOrderAmpSettings
