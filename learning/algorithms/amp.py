"""Adversarial motion priors (Peng, Ma, Abbeel, Levine and Kanazawa, 2021)."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from env.spec import EnvSpec, InputError
from learning.algorithms.base import Metrics, Optimize
from learning.algorithms.ppo import Ppo
from learning.episodes import Episodes
from learning.networks.layers import linear_layers
from learning.settings import AgentSettings

_LOSS_COLUMNS = ("Disc_Loss", "Grad_Penalty", "Disc_Acc_Expert", "Disc_Acc_Agent")


class Amp(Ppo):
    """PPO, rewarded for motion that a discriminator takes for the clips'."""

    @classmethod
    def check(cls, spec: EnvSpec, settings: AgentSettings) -> None:
        if spec.style is None:
            raise InputError("--algorithm amp needs --scene imitate_amp, heading_amp or target_amp")
        if not settings.discriminator_layers:
            raise InputError(
                "--algorithm amp needs --discriminator_layers; --agent_files data/agents/amp.yaml "
                "sets both"
            )

    def pretrain(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        return self._judge(episodes, optimize) | super().pretrain(episodes, optimize)

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        return self._judge(episodes, optimize) | super().update(episodes, optimize)

    def discriminator_terms(self, expert: Tensor, agent: Tensor) -> Tensor:
        """(4,) sums over (n, style) pairs: the loss, its gradient penalty, and the two hits."""
        settings, model = self.settings, self.model
        expert, agent = model.style_norm(expert), model.style_norm(agent)
        # Penalized at the clips alone, it can still build a cliff between them and the policy.
        shares = self.tensor(settings.penalty_reach * self.rng.random((len(expert), 1)))
        between = expert.lerp(agent, shares).requires_grad_()
        real, fake = model.discriminator(expert), model.discriminator(agent)
        (slopes,) = torch.autograd.grad(
            model.discriminator(between).sum(), between, create_graph=True
        )
        penalty = 0.5 * slopes.square().sum()
        last = linear_layers(model.discriminator)[-1].weight
        loss = (
            0.25 * ((real - 1).square().sum() + (fake + 1).square().sum())
            + settings.gradient_penalty * penalty
            + settings.discriminator_logit_decay * 0.5 * last.square().sum() * len(expert)
        )
        return torch.stack([loss, penalty, (real > 0).sum(), (fake < 0).sum()])

    @torch.no_grad()
    def style_rewards(self, styles: Tensor) -> Tensor:
        """(n,)"""
        scores: Tensor = self.model.discriminator(self.model.style_norm(styles)).squeeze(-1)
        return self.settings.style_reward_scale * (1 - 0.25 * (scores - 1).square()).clamp(min=0)

    def _judge(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        """Fit the discriminator, then let it reward `episodes`."""
        style = self.spec.style
        assert style is not None
        for _ in range(self.settings.discriminator_epochs):
            # Replay keeps it from forgetting the faults that the policy has just given up.
            agent = self.tensor(self.memory.sample(len(episodes), self.rng).styles)
            expert = self.tensor(style.sample(len(agent), self.rng))
            sums = self.tensor(np.zeros(len(_LOSS_COLUMNS)))
            for rows in self.minibatches(len(agent)):
                terms = self.discriminator_terms(expert[rows], agent[rows])
                optimize({"discriminator": terms[0]}, len(rows))
                sums += terms.detach()
        metrics = dict(zip(_LOSS_COLUMNS, (sums / max(len(agent), 1)).tolist(), strict=True))

        rewards = self.style_rewards(self.tensor(episodes.styles)).cpu().numpy()
        share = self.settings.task_reward_share if style.has_task else 0.0
        episodes.rewards = share * episodes.rewards + (1 - share) * rewards
        if len(rewards):
            metrics |= {"Disc_Reward_Mean": float(rewards.mean())}
            metrics |= {"Disc_Reward_Std": float(rewards.std())}
        return metrics
