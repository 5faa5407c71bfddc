"""PPO, also taught by a learned model: the policy's gradient flows back through imagined steps.

The model is fitted to short unrolls from the playback memory, as in TD-MPC2 (Hansen, Su and Wang,
2024). The policy learns through it as in SuperTrack (Fussell, Bergamin and Holden, 2021), with the
critic's value in place of a long horizon. Alone, that chases the errors of a young model; PPO's
gradient is noisier but has no such bias, so the two are added.
"""

from functools import cached_property

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor
from torch.nn import functional

from env.spec import EnvSpec, Fixed, InputError
from learning.algorithms.base import Metrics, Optimize
from learning.algorithms.ppo import Ppo, PpoSettings
from learning.episodes import Episodes
from learning.memory import Unrolls
from learning.networks.layers import frozen
from learning.networks.model import Network
from learning.networks.world_model import WorldModel
from learning.settings import MIN_BINS, DynamicsSettings, Widths

_LOSS_WEIGHTS = {"Latent_Loss": 1.0, "Reward_Loss": 0.5, "Fall_Loss": 0.05}  # by log column
# Errors past these count in proportion, since a contact's outcome cannot be foreseen exactly.
_LATENT_KNEE, _REWARD_KNEE = 0.1, 0.02
_IMAGINED_SHARE = 4  # one in so many of a minibatch's steps starts a rollout
_VALUED_STEPS, _IMAGINED_VALUE_WEIGHT = 4, 0.25  # the first of a rollout teach the critic too
_GRADIENT_FLOOR = 0.3  # as a share of the mean size


class WorldModelSettings(PpoSettings, DynamicsSettings):
    representation_layers: Widths = (128,)
    """Widths of the hidden layers of the network from an observation to latent features."""
    latent_features: Fixed[int] = Field(16, ge=1, le=4096)
    """How many it gives. The latent state is these and the normalized observation."""
    representation_stepsize: float = Field(3e-4, gt=0)
    """Its learning rate. The policy's inputs move at this pace."""
    reward_bins: Fixed[int] = Field(0, ge=0, le=4096)
    """Bins over which the model predicts a distribution of rewards; 0 for a single number."""
    model_epochs: int = Field(6, ge=1)
    """Each iteration, the model takes this many steps for every minibatch of the batch."""
    unroll_steps: int = Field(3, ge=1, le=64)
    """Steps of each unroll from the playback memory that the model is fitted to."""
    imagination_steps: int = Field(10, ge=1, le=64)
    """Steps of each imagined rollout that the policy and the critic learn from."""
    imagination_weight: float = Field(1.0, ge=0)
    """Weight of the policy's gradient through those, beside PPO's."""

    @model_validator(mode="after")
    def _can_be_modelled(self) -> "WorldModelSettings":
        if self.recurrent_size:
            raise ValueError("a world model has no recurrent state: give --recurrent_size 0")
        if 0 < self.reward_bins < MIN_BINS:
            raise ValueError(f"--reward_bins must be 0, or at least {MIN_BINS}")
        return self


class WorldModelAgent(Ppo):
    Settings = WorldModelSettings
    settings: WorldModelSettings

    @classmethod
    def check(cls, spec: EnvSpec, settings: WorldModelSettings) -> None:
        super().check(spec, settings)
        if "critic" in spec.groups:
            raise InputError("--algorithm world_model cannot imagine this task's group critic")

    @classmethod
    def networks(cls, spec: EnvSpec, settings: WorldModelSettings) -> dict[str, Network]:
        seen, features = spec.observation_size, settings.latent_features
        inputs = features + seen + spec.action_size
        outputs = features + seen + 1 + (settings.reward_bins or 1)
        return {
            "representation": Network((seen, *settings.representation_layers, features), 0.1),
            "dynamics": Network((inputs, *settings.dynamics_layers, outputs)),
        }

    @cached_property
    def world(self) -> WorldModel:
        return WorldModel(self.model)

    def pretrain(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        return {**self._fit_model(len(episodes), optimize), **super().pretrain(episodes, optimize)}

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        metrics = self._fit_model(len(episodes), optimize)
        with frozen(self.model.network("representation"), self.world.dynamics):
            return {**metrics, **super().update(episodes, optimize)}

    def auxiliary_losses(self, features: Tensor, spread: Tensor) -> dict[str, Tensor]:
        settings = self.settings
        with frozen(*self.model.critics):
            latents, returns = self._imagine(features[::_IMAGINED_SHARE])
        # So many actions bear on a return, where in PPO's loss one does.
        actions = sum((settings.discount * settings.td_lambda) ** k for k in range(len(returns)))
        weight = settings.imagination_weight * _IMAGINED_SHARE / actions
        valued = (each[:_VALUED_STEPS].flatten(0, 1).detach() for each in (latents, returns))
        value_loss = self.model.latent_value_loss(*valued)
        actor_loss = -weight * returns[0].sum() / (spread + 1e-8)
        return {"actor": actor_loss, "critic": _IMAGINED_VALUE_WEIGHT * value_loss}

    def model_losses(self, unrolls: Unrolls) -> Tensor:
        """(3,) as `_LOSS_WEIGHTS`: sums over the unrolls, and means over their steps."""
        world, losses = self.world, []
        with torch.no_grad():
            targets = self.model.represent(unrolls.observations[1:])
        latents = self.model.represent(unrolls.observations[0])
        for target, actions, rewards, failed, is_real in zip(targets, *unrolls[1:], strict=True):
            step = world.step(latents, actions)
            latents = step.latents
            if world.reward_support:
                reward = world.reward_support.cross_entropies(step.reward_outputs, rewards) / 10
            else:
                reward = _huber(world.rewards(step), rewards, _REWARD_KNEE)
            fall = functional.softplus(step.fall_logits) - failed * step.fall_logits
            terms = _huber(latents, target, _LATENT_KNEE).mean(dim=1), reward * (1 - failed), fall
            losses.append(torch.stack(terms) @ is_real)
        return torch.stack(losses).mean(dim=0)

    def _fit_model(self, samples: int, optimize: Optimize) -> Metrics:
        weights = self.tensor(np.array([*_LOSS_WEIGHTS.values()]))
        for _ in range(self.settings.model_epochs):
            for rows in self.minibatches(samples):
                count = max(len(rows) // 2, 1)
                unrolls = self.memory.unrolls(count, self.settings.unroll_steps, self.rng)
                losses = self.model_losses(unrolls)
                # One loss reaches both networks; naming the second has it stepped too.
                optimize({"dynamics": weights @ losses, "representation": 0 * losses[0]}, count)
        return dict(zip(_LOSS_WEIGHTS, losses.detach() / count, strict=True))

    def _imagine(self, latents: Tensor) -> tuple[Tensor, Tensor]:
        """Explore from (n, latent) states. Gives each step's state, and its TD(lambda) return."""
        world, settings, deviations = self.world, self.settings, self.model.deviations().detach()
        shape = settings.imagination_steps, len(latents), len(deviations)
        states, rewards, survivals = [latents], [], []
        for noise in self.tensor(self.rng.standard_normal(shape, np.float32)):
            step = world.step(states[-1], self._mean_actions(states[-1]) + deviations * noise)
            states.append(step.latents)
            rewards.append(world.rewards(step))
            survivals.append((-step.fall_logits).sigmoid())
        path = torch.stack(states)
        values = world.values(path[1:]).clamp(0, 1)
        ahead, returns = values[-1], []
        for k in reversed(range(len(rewards))):
            ahead = values[k].lerp(ahead, settings.td_lambda)
            ahead = survivals[k] * ahead.lerp(rewards[k], 1 - settings.discount)
            returns.append(ahead)
        return path[:-1], torch.stack(returns[::-1])

    def _mean_actions(self, latents: Tensor) -> Tensor:
        """The actor's weights get an evened gradient, and earlier steps the true one."""
        own = self.world.mean_actions(latents.detach())
        own.register_hook(_even_out)
        with frozen(self.model.actor):
            onward = self.world.mean_actions(latents)
        return own + onward - onward.detach()


def _even_out(gradients: Tensor) -> Tensor:
    """(n, actions) toward one size. Else the few states near a fall would take each step."""
    sizes = gradients.norm(dim=1, keepdim=True)
    return gradients * sizes.mean() / (sizes + _GRADIENT_FLOOR * sizes.mean() + 1e-12)


def _huber(guesses: Tensor, targets: Tensor, knee: float) -> Tensor:
    return functional.smooth_l1_loss(guesses, targets, reduction="none", beta=knee)
