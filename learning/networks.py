"""The actor and the critic, with their offset-scale."""

from __future__ import annotations

import math
from itertools import pairwise
from typing import Literal

import torch
from torch import Tensor, nn

from env.spec import EnvSpec, Settings
from learning.normalizer import OffsetScale
from learning.settings import AgentSettings, Widths

# The noise's shape shares the actor's step size, at which it would take hours to move.
_NOISE_SHAPE_GAIN = 10.0
_MAX_NOISE_RATIO = 3.0  # of any one action's noise to the schedule's, either way


class Architecture(Settings):
    """All that is needed to rebuild a `Model` before loading its numbers."""

    observation_size: int
    action_size: int
    actor_layers: Widths
    critic_layers: Widths
    activation: Literal["elu", "relu"]


class Model(nn.Module):
    """Takes raw observations. Gives a Gaussian over raw actions, or a value in [0, 1]."""

    noise: Tensor  # () geometric mean of the deviations, in normalized actions

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        self.observation_norm = OffsetScale(shape.observation_size)
        self.action_norm = OffsetScale(shape.action_size)
        inputs = shape.observation_size
        self.actor = _layers((inputs, *shape.actor_layers, shape.action_size), shape.activation)
        self.critic = _layers((inputs, *shape.critic_layers, 1), shape.activation)
        self.noise_shape = nn.Parameter(torch.zeros(shape.action_size))
        self.register_buffer("noise", torch.tensor(1.0))

    @classmethod
    def untrained(cls, spec: EnvSpec, agent: AgentSettings, seed: int) -> Model:
        model = cls(
            Architecture(
                observation_size=spec.observation_size,
                action_size=spec.action_size,
                actor_layers=agent.actor_layers,
                critic_layers=agent.critic_layers,
                activation=agent.activation,
            )
        )
        generator = torch.Generator().manual_seed(seed)
        for network, last_bound in ((model.actor, agent.actor_output_scale), (model.critic, 0.01)):
            *hidden, last = linear_layers(network)
            for layer in hidden:
                bound = layer.in_features**-0.5
                nn.init.uniform_(layer.weight, -bound, bound, generator)
            nn.init.uniform_(last.weight, -last_bound, last_bound, generator)
            for layer in (*hidden, last):
                nn.init.zeros_(layer.bias)
        model.action_norm.set(-spec.action_mean, 1 / spec.action_std)
        model.noise.fill_(agent.noise_start)
        return model

    def mean_actions(self, observations: Tensor) -> Tensor:
        """(n, actions)"""
        return self.action_norm.invert(self.actor(self.observation_norm(observations)))

    def deviations(self) -> Tensor:
        """(actions,) of raw actions, at temperature 1."""
        bound = math.log(_MAX_NOISE_RATIO)
        shape = bound * torch.tanh(self.noise_shape * (_NOISE_SHAPE_GAIN / bound))
        return self.noise * torch.exp(shape - shape.mean()) / self.action_norm.scale

    def values(self, observations: Tensor) -> Tensor:
        """(n,) expected return times (1 - discount)."""
        values: Tensor = self.critic(self.observation_norm(observations))
        return values.squeeze(-1).float()

    def log_probabilities(self, means: Tensor, actions: Tensor, temperatures: Tensor) -> Tensor:
        """(n,) up to the constant that every Gaussian of this size shares."""
        deviations = self.deviations()
        distances = ((actions - means) / deviations).square().sum(dim=-1) / temperatures.square()
        return -0.5 * distances - deviations.log().sum() - len(deviations) * temperatures.log()

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters of each optimizer."""
        return {
            "actor": [*self.actor.parameters(), self.noise_shape],
            "critic": list(self.critic.parameters()),
        }


def linear_layers(network: nn.Sequential) -> list[nn.Linear]:
    return [layer for layer in network if isinstance(layer, nn.Linear)]


def _layers(widths: tuple[int, ...], activation: str) -> nn.Sequential:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        layers += [nn.Linear(inputs, outputs), nn.ELU() if activation == "elu" else nn.ReLU()]
    return nn.Sequential(*layers[:-1])
