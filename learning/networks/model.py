"""A model: the actor, its critics and any discriminator, with their offset-scale."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from env.spec import EnvSpec, Settings
from learning.networks.layers import GatedMlp, Mlp, initialize, linear_layers
from learning.networks.value_support import ValueSupport
from learning.normalizer import Moments, OffsetScale
from learning.settings import MAX_CRITICS, AgentSettings, Widths

# The noise's shape shares the actor's step size, at which it would take hours to move.
_NOISE_SHAPE_GAIN = 10.0
_MAX_NOISE_RATIO = 3.0  # of any one action's noise to the schedule's, either way
_STYLE_SAMPLES = 4096  # of the clips, to which the discriminator's offset-scale is fitted
# Else a joint that the clip holds still would give the simulation away by its slightest tremor.
_MIN_STYLE_DEVIATION = 0.2


class Architecture(Settings):
    """All that is needed to rebuild a `Model` before loading its numbers."""

    observation_size: int
    action_size: int
    actor_layers: Widths
    critic_layers: Widths
    activation: Literal["elu", "relu"]
    recurrent_size: int = 0
    critic_count: int = Field(1, ge=1, le=MAX_CRITICS)
    value_bins: int = 0
    gated: bool = False
    goal_size: int = 0
    discriminator_layers: Widths = ()
    style_size: int = 0


class Model(nn.Module):
    """Gives a Gaussian over raw actions, or a value.

    Its `inputs` are raw observations, each followed by the recurrent state in which it was met.
    """

    noise: Tensor  # () geometric mean of the deviations, in normalized actions

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        self.observation_norm = OffsetScale(shape.observation_size)
        self.action_norm = OffsetScale(shape.action_size)
        self.actor = self._network(shape.actor_layers, shape.action_size)
        self.critic, *others = (
            self._network(shape.critic_layers, shape.value_bins or 1)
            for _ in range(shape.critic_count)
        )
        self.other_critics = nn.ModuleList(others)
        self.support = ValueSupport(shape.value_bins) if shape.value_bins else None
        self.recurrence = None
        if shape.recurrent_size:
            self.recurrence = nn.GRU(shape.observation_size, shape.recurrent_size)
        if shape.discriminator_layers:
            self.style_norm = OffsetScale(shape.style_size)
            widths = shape.style_size, *shape.discriminator_layers, 1
            self.discriminator = Mlp(widths, shape.activation)
        self.noise_shape = nn.Parameter(torch.zeros(shape.action_size))
        self.register_buffer("noise", torch.tensor(1.0))

    @classmethod
    def untrained(cls, spec: EnvSpec, agent: AgentSettings, seed: int) -> Model:
        model = cls(
            Architecture(
                observation_size=spec.observation_size,
                action_size=spec.action_size,
                goal_size=spec.goal_size,
                style_size=spec.style.size if spec.style else 0,
                **agent.model_dump(include=set(Architecture.model_fields)),
            )
        )
        generator = torch.Generator().manual_seed(seed)
        initialize(model.actor, agent.actor_output_scale, generator)
        for critic in model.critics:
            initialize(critic, 0.01, generator)
        for weights in model.recurrence.parameters() if model.recurrence else ():
            bound = weights.shape[-1] ** -0.5
            nn.init.uniform_(weights, -bound, bound, generator)
        if agent.discriminator_layers and spec.style:
            initialize(model.discriminator, agent.discriminator_output_scale, generator)
            examples = spec.style.sample(_STYLE_SAMPLES, np.random.default_rng(seed))
            model.style_norm.set(*Moments.of(examples).offset_scale(_MIN_STYLE_DEVIATION))
        model.action_norm.set(-spec.action_mean, 1 / spec.action_std)
        model.noise.fill_(agent.noise_start)
        return model

    @property
    def critics(self) -> list[nn.Module]:
        return [self.critic, *self.other_critics]

    def act(self, inputs: Tensor, batch_sizes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(n, actions) the mean actions, and (n, recurrent size) the states that follow.

        With `batch_sizes`, the rows are packed sequences, and only each one's first state is read.
        """
        state, features = self._split(inputs)
        if self.recurrence is not None:
            sizes = torch.tensor([len(inputs)]) if batch_sizes is None else batch_sizes
            first = state[None, : int(sizes[0])].contiguous()
            state = self.recurrence(PackedSequence(features, sizes), first)[0].data
            features = torch.cat([state, features], dim=1)
        return self.action_norm.invert(self.actor(features)), state

    def mean_actions(self, inputs: Tensor) -> Tensor:
        """(n, actions)"""
        return self.act(inputs)[0]

    def deviations(self) -> Tensor:
        """(actions,) of raw actions, at temperature 1."""
        bound = math.log(_MAX_NOISE_RATIO)
        shape = bound * torch.tanh(self.noise_shape * (_NOISE_SHAPE_GAIN / bound))
        return self.noise * torch.exp(shape - shape.mean()) / self.action_norm.scale

    def log_probabilities(self, means: Tensor, actions: Tensor, temperatures: Tensor) -> Tensor:
        """(n,) up to the constant that every Gaussian of this size shares."""
        deviations = self.deviations()
        errors = actions - means
        distances = (errors * errors) @ deviations**-2 / temperatures.square()
        return -0.5 * distances - deviations.log().sum() - len(deviations) * temperatures.log()

    def values(self, inputs: Tensor) -> Tensor:
        """(n,) expected return times (1 - discount): the mean of the critics'."""
        return self.values_by_critic(inputs).mean(dim=0)

    def values_by_critic(self, inputs: Tensor) -> Tensor:
        """(critics, n)"""
        outputs = self._critic_outputs(inputs)
        return self.support.values(outputs) if self.support else outputs.squeeze(-1)

    @contextmanager
    def critic_features(self) -> Iterator[list[Tensor]]:
        """Collects what the first critic's output layer reads, (n, width), at each call within."""
        seen: list[Tensor] = []
        last = linear_layers(self.critic)[-1]
        with last.register_forward_pre_hook(lambda _, arguments: seen.extend(arguments)):
            yield seen

    def value_loss(self, inputs: Tensor, returns: Tensor) -> Tensor:
        """Summed over the rows, and averaged over the critics."""
        outputs = self._critic_outputs(inputs)
        if self.support:
            return self.support.cross_entropies(outputs, returns).sum() / len(outputs)
        return (outputs.squeeze(-1) - returns).square().sum() * (0.5 / len(outputs))

    def learn_in_bfloat16(self) -> None:
        """Hidden layers then use it wherever a gradient is taken. Acting stays in float32."""
        for network in self.modules():
            if isinstance(network, Mlp):
                network.learns_in_bfloat16 = True

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters of each optimizer."""
        recurrent = self.recurrence.parameters() if self.recurrence else ()
        groups = {
            "actor": [*self.actor.parameters(), self.noise_shape, *recurrent],
            "critic": [weights for critic in self.critics for weights in critic.parameters()],
        }
        if self.architecture.discriminator_layers:
            groups["discriminator"] = list(self.discriminator.parameters())
        return groups

    def _network(self, hidden: Widths, outputs: int) -> nn.Module:
        shape = self.architecture
        widths = shape.recurrent_size + shape.observation_size, *hidden, outputs
        if shape.gated and shape.goal_size:
            return GatedMlp(widths, shape.activation, shape.goal_size)
        return Mlp(widths, shape.activation)

    def _split(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The recurrent states, and the normalized observations."""
        size = self.architecture.observation_size
        return inputs[:, size:], self.observation_norm(inputs[:, :size])

    def _critic_outputs(self, inputs: Tensor) -> Tensor:
        """(critics, n, outputs). Critics read the actor's recurrent state, and do not shape it."""
        state, features = self._split(inputs)
        if self.recurrence is not None:
            features = torch.cat([state, features], dim=1)
        return torch.stack([critic(features) for critic in self.critics])
