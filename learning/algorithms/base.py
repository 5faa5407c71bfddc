"""The interface of an algorithm, and the critic's fitting, which algorithms share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, Protocol

import numpy as np
import torch
from torch import Tensor

from env.spec import Array, EnvSpec, InputError
from learning.episodes import Episodes
from learning.memory import PlaybackMemory
from learning.networks.device import upload
from learning.networks.model import Model, Network
from learning.settings import AgentSettings

Metrics = Mapping[str, float | Tensor]  # by log column; a tensor is read once the update is over


class Optimize(Protocol):
    """An algorithm's link to the parameter server.

    Synchronous learners step together, so each must make the same calls in the same order.
    """

    def __call__(self, losses: dict[str, Tensor], samples: int) -> None:
        """Take one step on `losses`, by parameter group: sums, not means, over `samples`."""

    def total(self, values: Any) -> Any:
        """An array or a tensor, summed over the learners that step together."""


class Algorithm(ABC):
    """Losses only: it owns no optimizer, buffer or loop over the environment."""

    Settings: ClassVar[type[AgentSettings]] = AgentSettings  # its keys; subclass it for more

    def __init__(
        self,
        model: Model,
        spec: EnvSpec,
        settings: Any,  # its `Settings`
        rng: np.random.Generator,
        minibatches: int,
        memory: PlaybackMemory,
    ) -> None:
        self.model, self.spec, self.settings, self.rng = model, spec, settings, rng
        self.memory = memory  # for older steps than the iteration's
        self._minibatches = minibatches  # per epoch

    @classmethod
    def check(cls, spec: EnvSpec, settings: Any) -> None:
        """Refuse, before any training, what it cannot learn from."""
        if not spec.has_task_reward:
            raise InputError(
                f"--algorithm {settings.algorithm} cannot learn from a task that rewards style "
                "alone; use --agent_files data/agents/amp.yaml"
            )

    @classmethod
    def networks(cls, spec: EnvSpec, settings: Any) -> dict[str, Network]:
        """Those that it needs beside the actor and the critic. Each has a loss of its name."""
        return {}

    def group(self, episodes: Episodes, name: str) -> Tensor:
        """(steps, size) what `model.norm(name)` is fitted to."""
        return self.tensor(episodes.group(name))

    @abstractmethod
    def update(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        """Learn from the iteration's episodes. A metric `KL` steers the actor's step size."""

    def pretrain(self, episodes: Episodes, optimize: Optimize) -> Metrics:
        """Fit the critic. The policy stays still, unless it has a teacher's actions to copy."""
        observations = self.tensor(episodes.observations)
        is_taught = optimize.total(np.array([episodes.taught.any()]))[0] > 0
        total = self.tensor(np.zeros(()))
        metrics: Metrics = {}
        for _ in range(self.settings.epochs):
            returns, _ = self.returns_and_values(episodes, observations)
            for rows in self.minibatches(len(episodes)):
                loss = self.critic_loss(observations[rows], returns[rows])
                optimize({"critic": loss}, len(rows))
                total += loss.detach()
            if is_taught:
                metrics = self._copy_teacher(self.memory.sample(len(episodes), self.rng), optimize)
        steps = max(self.settings.epochs * len(episodes), 1)
        return {**metrics, "Critic_Loss": total / steps}

    def replay(self, steps: int) -> Episodes:
        """Older episodes from the playback memory, with the rewards that they would get now."""
        return self.memory.sample(steps, self.rng)

    def tensor(self, values: Array | Tensor) -> Tensor:
        """In float32, on the model's device."""
        return upload(values, self.model.noise.device)

    def minibatches(self, count: int) -> Iterator[Tensor]:
        """One epoch of shuffled row numbers, in as many parts on every learner."""
        order = upload(self.rng.permutation(count), self.model.noise.device, torch.int64)
        yield from order.tensor_split(self._minibatches)

    def policy_minibatches(
        self, episodes: Episodes, observations: Tensor
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch of row numbers, each part with the policy's mean actions in those rows."""
        for rows, batch_sizes in self.packed_minibatches(episodes):
            yield rows, self.model.act(take(observations, rows), batch_sizes)[0]

    def packed_minibatches(self, episodes: Episodes) -> Iterator[tuple[Tensor, Tensor | None]]:
        """A recurrent policy gets whole segments, with their batch sizes, and its gradient flows
        back through each."""
        if self.model.recurrence is None:
            yield from ((rows, None) for rows in self.minibatches(len(episodes)))
            return
        order = self.rng.permutation(len(episodes.lengths))
        for segments in np.array_split(order, self._minibatches):
            packed, sizes = episodes.pack(segments)
            rows = upload(packed, self.model.noise.device, torch.int64)
            yield rows, torch.as_tensor(sizes) if len(sizes) else None

    @torch.no_grad()
    def returns_and_values(self, episodes: Episodes, observations: Tensor) -> tuple[Tensor, Tensor]:
        """(steps,) the TD(lambda) return of each step, and the critic's present value of it."""
        values = self.model.values(observations).clamp(0, 1)
        return self.lambda_returns(episodes, values), values

    @torch.no_grad()
    def lambda_returns(self, episodes: Episodes, values: Tensor) -> Tensor:
        """(steps,) TD(lambda), given the critic's values of the steps."""
        settings = self.settings
        final_values = self.model.values(self.tensor(episodes.final_observations)).clamp(0, 1)
        return episodes.returns(
            values, final_values, settings.discount, settings.td_lambda, settings.success_value
        )

    def critic_loss(self, observations: Tensor, returns: Tensor) -> Tensor:
        return self.latent_critic_loss(self.model.critic_features(observations), returns)

    def latent_critic_loss(self, features: Tensor, returns: Tensor) -> Tensor:
        if self.settings.is_discounted:
            returns = returns.clamp(0, 1)  # a style reward may pass 1
        return self.settings.critic_loss_scale * self.model.latent_value_loss(features, returns)

    def action_penalties(self, means: Tensor) -> Tensor:
        """(n,) on the size of mean actions, and on half their squared excess over the bounds."""
        return self.normalized_penalties(self.model.action_norm(means))

    def normalized_penalties(self, means: Tensor) -> Tensor:
        settings, norm = self.settings, self.model.action_norm
        penalties = settings.action_weight * (means * means).sum(dim=-1)
        if settings.action_bound_weight:
            bounds = self.spec.action_low, self.spec.action_high
            excess = means - means.clamp(*(norm(self.tensor(each)) for each in bounds))
            penalties = penalties + settings.action_bound_weight * 0.5 * excess.square().sum(dim=-1)
        return penalties

    def _copy_teacher(self, replay: Episodes, optimize: Optimize) -> Metrics:
        actions, total = self.tensor(replay.actions), self.tensor(np.zeros(()))
        for rows, means in self.policy_minibatches(replay, self.tensor(replay.observations)):
            loss = 0.5 * ((means - actions[rows]) * self.model.action_norm.scale).square().sum()
            optimize({"actor": loss}, len(rows))
            total += loss.detach()
        return {"Actor_Loss": total / max(len(replay), 1)}


def take(matrix: Tensor, rows: Tensor) -> Tensor:
    """`matrix[rows]`, but copied a row at a time, not a number at a time."""
    return matrix.index_select(0, rows)


def moments(values: Tensor, optimize: Optimize, counted: Tensor | None = None) -> Tensor:
    """(2,) the mean and deviation of `values`, or of those that are `counted` (1, not 0), on all
    the learners that step together."""
    weights = torch.ones_like(values) if counted is None else counted
    powers = torch.stack([torch.ones_like(values), values, values]).double()
    powers[2] *= powers[1]
    count, total, squares = optimize.total(powers @ weights.double())
    mean, square = total / count.clamp(min=1), squares / count.clamp(min=1)
    return torch.stack([mean, (square - mean**2).clamp(min=0).sqrt()]).float()
