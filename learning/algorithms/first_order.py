"""Policy gradients through a learned model of one step. See docs/reference/algorithms.md."""

import math
from collections import deque
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, cast

import numpy as np
import torch
from pydantic import Field
from torch import Tensor
from torch.nn import functional

from env.spec import EnvSpec, InputError, RunError
from learning.algorithms import dynamics_model
from learning.algorithms.base import Algorithm, Metrics, Optimize, take
from learning.algorithms.dynamics_model import DynamicsModel, Examples
from learning.algorithms.ppo import AdvantageSettings, standardize
from learning.episodes import Episodes
from learning.networks.device import upload
from learning.networks.jacobians import Jacobians
from learning.networks.layers import Mlp, frozen
from learning.networks.model import Network
from learning.settings import DynamicsSettings

_PRETRAIN_EPOCHS = 12  # of the model, over the whole stage
_ROW_MULTIPLE = 64  # in bfloat16, each new number of rows costs a compiled kernel
_MOST_GROWTH = 6.0  # of a gradient that is carried back, over its step's median
_STEP = 0.32  # of a mean action along a direction of unit size, in deviations of the noise
# The policy waits while the model's loss is this many times that of guessing the mean.
_UNUSABLE_ERROR, _PATIENCE = 1.5, 20  # iterations


class FirstOrderSettings(AdvantageSettings, DynamicsSettings):
    defaults: ClassVar[dict[str, Any]] = {
        "activation": "silu",  # its gradients need smooth networks
        "dynamics_layers": (256, 256),
        "dynamics_momentum": 0.7,
        "minibatch_size": 683,
        "target_kl": None,
        "actor_stepsize": 7e-3,
        "actor_momentum": 0.7,
        "critic_momentum": 0.7,
        "final_stepsize_share": 0.2,
        "averaged_share": 0.2,
        "discount": 0.97,
        "noise_start": 0.22,
        "noise_end": 0.06,
        "learn_noise_shape": False,
        "smoothness": 1.0,
        "memory_size": 100_000,
        "init_samples": 8192,
    }
    segment_steps: ClassVar[int] = 32
    refining: ClassVar[float] = 1.0
    hardening_share: ClassVar[float] = 0.2
    # Under pushes its posture drifts from the clip. Going part of the way back to the earlier
    # weights regains the return much faster than it loses the recoveries.
    hardening_cost: ClassVar[float | None] = 0.013
    # Its gradient at a fall is the critic's alone, which must not start by valuing life at nothing.
    first_value: ClassVar[float] = 0.5

    gradient_lambda: float = Field(0.98, ge=0, le=1)
    """Lambda of the return whose gradient is taken. Less leans on the critic, more on the model."""

    def of_network(self, name: str, key: str) -> float:
        return super().of_network("dynamics" if name in dynamics_model.NETWORKS else name, key)


class Gradients(NamedTuple):
    """Of each step's lambda-return."""

    by_action: Tensor  # (steps, actions) normalized
    by_state: Tensor  # (steps, endogenous) normalized; the policy's answer to it is included
    means: Tensor  # (steps, actions) the policy's, normalized
    model_losses: Tensor  # (2,) as `DynamicsModel.linearize`


class FirstOrder(Algorithm):
    Settings = FirstOrderSettings
    settings: FirstOrderSettings

    @classmethod
    def check(cls, spec: EnvSpec, settings: FirstOrderSettings) -> None:
        super().check(spec, settings)
        if settings.recurrent_size or (settings.gated and spec.goal_size):
            raise InputError(
                "--algorithm first_order takes no --recurrent_size or --gated; use --algorithm ppo"
            )

    @classmethod
    def networks(cls, spec: EnvSpec, settings: FirstOrderSettings) -> dict[str, Network]:
        return DynamicsModel.networks(spec, settings.dynamics_layers)

    def group(self, episodes: Episodes, name: str) -> Tensor:
        if name in dynamics_model.GROUPS:
            return self.dynamics.raw(episodes)[dynamics_model.GROUPS.index(name)]
        return super().group(episodes, name)

    @cached_property
    def dynamics(self) -> DynamicsModel:
        return DynamicsModel(self.model, self.spec)

    def pretrain(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        for _ in range(math.ceil(_PRETRAIN_EPOCHS / self.settings.pretrain_iterations)):
            examples = self.dynamics.examples(self.replay(len(episodes)))
            for rows in self.minibatches(len(episodes)):
                optimize(self.dynamics.losses(examples.part(rows)), len(rows))
        return super().pretrain(episodes, optimize)

    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        settings, model, count = self.settings, self.model, len(episodes)
        fresh = self.dynamics.examples(episodes)
        features, values, slopes = self.values_and_slopes(episodes)
        gradients = self.walk_back(episodes, fresh, features, slopes)
        self.dynamics.weigh_by(gradients.by_state)
        model_error = self._model_error(gradients, optimize)
        is_usable = model_error < _UNUSABLE_ERROR

        lambdas = settings.discount, settings.td_lambda, settings.success_value
        returns = episodes.returns(values[:count], values[count:], *lambdas)
        exploring = self.tensor(episodes.exploring)
        advantages, metrics = standardize(returns, values[:count], exploring, settings, optimize)
        deviations = model.normalized_deviations().detach()
        directions = self._directions(episodes, gradients, advantages, deviations)
        goals = gradients.means + _STEP * deviations * torch.where(is_usable, directions, 0.0)
        weights = is_usable / (_STEP * deviations) ** 2 / len(deviations)

        # Half of the batch, and as many older steps: twice that costs more time than it saves.
        half = math.ceil(count / 2)
        fresh = fresh.part(upload(self.rng.permutation(count)[:half], slopes.device, torch.int64))
        old = self.dynamics.examples(self.replay(half))
        examples = Examples(*(torch.cat([a, b[:half]]) for a, b in zip(fresh, old, strict=True)))
        for _ in range(settings.epochs):
            sums = self.tensor(np.zeros(3))  # of the last epoch
            parts = self.minibatches(count), self.minibatches(len(examples.inputs))
            for rows, some in zip(*parts, strict=True):
                seen = take(features, rows)
                means = model.act_normalized(seen)[0]
                errors = functional.mse_loss(means, take(goals, rows), reduction="none")
                actor_loss = errors.sum(dim=0) @ weights
                critic_loss = self.latent_critic_loss(seen, returns[rows])
                losses = self.dynamics.losses(examples.part(some))
                optimize({"actor": actor_loss, "critic": critic_loss, **losses}, len(rows))
                with torch.no_grad():
                    kl = ((means - take(gradients.means, rows)) / deviations).square().sum() / 2
                    sums += torch.stack([actor_loss, critic_loss, kl])
        metrics |= zip(("Actor_Loss", "Critic_Loss", "KL"), sums / max(count, 1), strict=True)
        return metrics | {"Model_Error": model_error}

    def values_and_slopes(self, episodes: Episodes) -> tuple[Tensor, Tensor, Tensor]:
        """The critic's features, its values, and their gradients by those features: at each step
        and then at each segment's end."""
        parts = episodes.observations, episodes.final_observations
        inputs = torch.cat([self.tensor(each) for each in parts])
        count = len(inputs)
        inputs = functional.pad(inputs, (0, 0, 0, -count % _ROW_MULTIPLE))
        features = self.model.critic_features(inputs).requires_grad_()
        with frozen(*self.model.critics):
            values = self.model.latent_values(features).mean(dim=0)
        (slopes,) = torch.autograd.grad(values.sum(), features)
        return features.detach()[:count], values.detach()[:count].clamp(0, 1), slopes[:count]

    @torch.no_grad()
    def walk_back(
        self, episodes: Episodes, examples: Examples, features: Tensor, slopes: Tensor
    ) -> Gradients:
        """The chain rule, from each segment's last step to its first, along the real states.

        `features` and `slopes` are as in `values_and_slopes`.
        """
        settings, model, size = self.settings, self.model, self.spec.state_size
        own, scale = self.dynamics.endogenous, self.dynamics.state_scale
        step_back, model_losses = self.dynamics.linearize(examples, 1 - settings.discount)
        # The state begins with what the policy sees, and then what else the critic does. Features
        # have those two parts the other way round.
        width, extra = features.shape[1], features.shape[1] - self.spec.observation_size
        names = ("observation", "critic") if extra else ("observation",)
        units = torch.cat([model.norm(name).scale for name in names])
        observed = functional.pad(units.diag(), (0, size - width))[:, own] / scale
        alike = torch.eye(self.spec.action_size, device=own.device)
        seen = features[: len(episodes), extra:]
        policy = Jacobians(cast(Mlp, model.actor), seen, observed[: seen.shape[1]], alike)
        slopes = take(slopes, upload(episodes.next_rows, own.device, torch.int64))
        ahead = slopes.index_select(1, (own + extra) % width).mul_(observed.sum(dim=0))
        ahead *= settings.discount * self.tensor(~episodes.is_terminal)[:, None]

        means = policy.outputs()
        by_action, by_state = torch.empty_like(means), torch.empty_like(ahead)
        end, carried = len(episodes), ahead[:0]
        for count in episodes.batch_sizes[::-1].tolist():
            rows, end = slice(end - count, end), end - count
            ahead[rows][: len(carried)].lerp_(settings.discount * carried, settings.gradient_lambda)
            pulled = step_back(ahead[rows], rows)
            by_action[rows] = pulled[:, len(own) :]
            carried = policy.pull_back(by_action[rows], rows).add_(pulled[:, : len(own)])
            norms = carried.norm(dim=1, keepdim=True)
            carried *= (_MOST_GROWTH * norms.median() / (norms + 1e-12)).clamp_(max=1)
            by_state[rows] = carried
        return Gradients(by_action, by_state, means, model_losses)

    def _directions(
        self, episodes: Episodes, gradients: Gradients, advantages: Tensor, deviations: Tensor
    ) -> Tensor:
        """(steps, actions) in which each mean action is to move, with entries of about size 1."""
        norm, means = self.model.action_norm, gradients.means.detach().requires_grad_()
        sizes = gradients.by_action.norm(dim=1, keepdim=True)
        median = sizes.median() if len(sizes) else 0.0
        through_model = gradients.by_action * (2 * math.sqrt(len(deviations)))
        through_model /= sizes + median + 1e-12
        # The likelihood-ratio estimate sees the falls and contacts that a smooth model misses.
        noise = (norm(self.tensor(episodes.actions)) - gradients.means) / deviations
        from_noise = (advantages / self.tensor(episodes.temperatures))[:, None] * noise

        nexts = upload(episodes.successors, means.device, torch.int64)
        has_two = self.tensor(episodes.successors[episodes.successors] != episodes.successors)
        changes = take(means, nexts) - means
        bends = (take(changes, nexts) - changes) * has_two[:, None]
        roughness = changes.square().sum() + bends.square().sum()
        costs = self.settings.smoothness * roughness + self.normalized_penalties(means).sum()
        return through_model + from_noise - torch.autograd.grad(costs / 2, means)[0]

    def _model_error(self, gradients: Gradients, optimize: Optimize) -> Tensor:
        """() on steps that it has not been fitted to. Ends a run whose model stays unusable."""
        errors = self._model_errors
        if len(errors) == _PATIENCE and not (torch.stack([*errors]) < _UNUSABLE_ERROR).any():
            raise RunError(
                f"the dynamics model blew up, and did not recover in {_PATIENCE} iterations. The "
                "policy was held still meanwhile, and the best one is saved; start from it with "
                "--model_files and a lower --dynamics_stepsize, or --algorithm ppo"
            )
        loss, of_the_mean = optimize.total(gradients.model_losses)
        errors.append(loss / (of_the_mean + 1e-12))
        return errors[-1]

    @cached_property
    def _model_errors(self) -> deque[Tensor]:
        return deque(maxlen=_PATIENCE)
