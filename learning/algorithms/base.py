"""The interface of an algorithm, and the critic's fitting, which algorithms share."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from env.spec import Array, EnvSpec
from learning.episodes import Episodes
from learning.networks import Model
from learning.settings import AgentSettings

Metrics = dict[str, float]  # by log column


class Optimize(Protocol):
    """An algorithm's link to the parameter server.

    Synchronous learners step together, so each must make the same calls in the same order.
    """

    def __call__(self, losses: dict[str, Tensor], samples: int) -> None:
        """Take one step on `losses`, by parameter group: sums, not means, over `samples`."""

    def total(self, values: Array) -> Array:
        """`values` summed over the learners that step together."""


class Algorithm(ABC):
    """Losses only: it owns no optimizer, buffer or loop over the environment."""

    def __init__(
        self,
        model: Model,
        spec: EnvSpec,
        settings: AgentSettings,
        rng: np.random.Generator,
        minibatches: int,
    ) -> None:
        self.model, self.spec, self.settings, self.rng = model, spec, settings, rng
        self._minibatches = minibatches  # per epoch

    @abstractmethod
    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        """Learn from the iteration's episodes. A metric `KL` steers the actor's step size."""

    def pretrain(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        """Fit the critic while the policy stays still."""
        observations = self.tensor(episodes.observations)
        total = self.tensor(np.zeros(()))
        for _ in range(self.settings.epochs):
            returns, _ = self.returns_and_values(episodes, observations)
            for rows in self.minibatches(len(episodes)):
                loss = self.critic_loss(observations[rows], returns[rows])
                optimize({"critic": loss}, len(rows))
                total += loss.detach()
        return {"Critic_Loss": total.item() / max(self.settings.epochs * len(episodes), 1)}

    def tensor(self, values: Array) -> Tensor:
        """A float32 copy on the model's device."""
        host = torch.as_tensor(values, dtype=torch.float32)
        device = self.model.noise.device
        return host.pin_memory().to(device, non_blocking=True) if device.type == "cuda" else host

    def minibatches(self, count: int) -> Iterator[Tensor]:
        """One epoch of shuffled row numbers, in as many parts on every learner."""
        order = torch.as_tensor(self.rng.permutation(count), device=self.model.noise.device)
        yield from order.tensor_split(self._minibatches)

    @torch.no_grad()
    def returns_and_values(self, episodes: Episodes, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(steps,) the TD(lambda) return of each step, and the critic's present value of it."""
        settings = self.settings
        values = self.model.values(observations).clamp(0, 1)
        final_values = self.model.values(self.tensor(episodes.final_observations)).clamp(0, 1)
        returns = episodes.returns(
            values.cpu().numpy(),
            final_values.cpu().numpy(),
            settings.discount,
            settings.td_lambda,
            settings.success_value,
        )
        return self.tensor(returns), values

    def critic_loss(self, observations: Tensor, returns: Tensor) -> Tensor:
        errors = self.model.values(observations) - returns
        return 0.5 * self.settings.critic_loss_scale * errors.square().sum()


def mean_and_deviation(values: Tensor, optimize: Optimize) -> tuple[float, float]:
    """Of `values` on all the learners that step together."""
    wide = values.double()
    own = np.array([len(wide), wide.sum().item(), wide.square().sum().item()])
    count, total, squares = optimize.total(own)
    mean = total / max(count, 1)
    return float(mean), math.sqrt(max(squares / max(count, 1) - mean**2, 0.0))
