"""A model: the actor, its critics and an algorithm's own networks, with their offset-scale."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from env.spec import Array, EnvSpec, InputError
from learning.networks.architecture import NOISE_SHAPE_BOUND, NOISE_SHAPE_GAIN, Architecture
from learning.networks.layers import GatedMlp, Mlp, initialize, linear_layers
from learning.networks.value_support import ValueSupport
from learning.networks.weights import Weights
from learning.normalizer import Moments, OffsetScale
from learning.settings import AgentSettings, Widths

_REFERENCE_SAMPLES = 4096  # of a group, to which its offset-scale is fitted
# Else a joint that the clip holds still would give the simulation away by its slightest tremor.
_MIN_REFERENCE_DEVIATION = 0.2


class Network(NamedTuple):
    """A stack of layers that an algorithm asks for."""

    widths: Sequence[int]  # of its inputs, its hidden layers and its outputs
    output_scale: float = 0.01  # its last weights start uniform within plus or minus this
    has_norms: bool = False  # NAME_inputs and NAME_outputs, fitted to the algorithm's `group`


class Model(nn.Module):
    """Gives a Gaussian over raw actions, or a value.

    Its `inputs` are raw observations, each followed by the recurrent state in which it was met.
    The group `critic` comes last, where there is one; without it, the critic assumes its mean.
    """

    noise: Tensor  # () geometric mean of the deviations, in normalized actions

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = shape = architecture
        self.precision = torch.float32  # of the products of matrices, while it learns
        self.observation_norm = OffsetScale(shape.observation_size)
        self.action_norm = OffsetScale(shape.action_size)
        self.actor = self._stack(0, shape.actor_layers, shape.action_size)
        self.critic, *others = (
            self._stack(shape.groups.get("critic", 0), shape.critic_layers, shape.value_bins or 1)
            for _ in range(shape.critic_count)
        )
        self.other_critics = nn.ModuleList(others)
        self.support = ValueSupport(shape.value_bins) if shape.value_bins else None
        self.recurrence = None
        if shape.recurrent_size:
            self.recurrence = nn.GRU(shape.observation_size, shape.recurrent_size)
        self.noise_shape = nn.Parameter(torch.zeros(shape.action_size))
        self.register_buffer("noise", torch.tensor(1.0))
        named: list[tuple[str, nn.Module]] = [
            *((f"{name}_norm", OffsetScale(size)) for name, size in shape.groups.items()),
            *((name, Mlp(widths, shape.activation)) for name, widths in shape.networks.items()),
        ]
        for name, module in named:
            if hasattr(self, name) or not name.isidentifier():
                raise InputError(f"a network or group cannot be named as {name!r:.60}")
            self.add_module(name, module)

    @classmethod
    def untrained(
        cls, spec: EnvSpec, agent: AgentSettings, seed: int, **networks: Network
    ) -> Model:
        groups = {name: each.size for name, each in spec.groups.items() if name != "state"}
        for name, network in networks.items():
            if network.has_norms:
                groups[f"{name}_inputs"], *_, groups[f"{name}_outputs"] = network.widths
        samplers = {name: each.sample for name, each in spec.groups.items() if each.sample}
        model = cls(
            Architecture(
                observation_size=spec.observation_size,
                action_size=spec.action_size,
                goal_size=spec.goal_size,
                groups=groups,
                fitted_groups=tuple(name for name in groups if name not in samplers),
                networks={name: tuple(each.widths) for name, each in networks.items()},
                **agent.model_dump(include=set(Architecture.model_fields)),
            )
        )
        generator = torch.Generator().manual_seed(seed)
        initialize(model.actor, agent.actor_output_scale, generator)
        for critic in model.critics:
            initialize(critic, 0.01, generator)
            nn.init.constant_(linear_layers(critic)[-1].bias, agent.first_value)
        for weights in model.recurrence.parameters() if model.recurrence else ():
            bound = weights.shape[-1] ** -0.5
            nn.init.uniform_(weights, -bound, bound, generator)
        for name, network in networks.items():
            initialize(model.network(name), network.output_scale, generator)
        for name, sample in samplers.items():
            moments = Moments.of(sample(_REFERENCE_SAMPLES, np.random.default_rng(seed)))
            model.norm(name).set(*moments.offset_scale(_MIN_REFERENCE_DEVIATION))
        model.action_norm.set(-spec.action_mean, 1 / spec.action_std)
        model.noise.fill_(agent.noise_start)
        return model

    @classmethod
    def of(cls, weights: Weights) -> Model:
        with torch.device("meta"):  # sizes are not trusted until the weights bear them out
            model = cls(weights.architecture)
        tensors = {name: torch.tensor(each) for name, each in weights.arrays.items()}
        model.load_state_dict(tensors, assign=True)
        return model

    def weights(self) -> Weights:
        """A copy."""
        arrays = {name: each.cpu().numpy().copy() for name, each in self.state_dict().items()}
        return Weights(self.architecture, arrays)

    def inherit(self, other: Model) -> None:
        """Take each of its networks and norms that has the same name and shape here."""
        own, given = self.state_dict(), other.state_dict()
        misfits = {k.split(".")[0] for k in given if k not in own or own[k].shape != given[k].shape}
        kept = {key: each for key, each in given.items() if key.split(".")[0] not in misfits}
        self.load_state_dict(kept, strict=False)

    @property
    def critics(self) -> list[nn.Module]:
        return [self.critic, *self.other_critics]

    def network(self, name: str) -> nn.Module:
        """One that the algorithm asked for. It takes normalized inputs."""
        return self.get_submodule(name)

    def norm(self, group: str) -> OffsetScale:
        """That of a group of observations, or of `observation` or `action`."""
        norm: OffsetScale = getattr(self, f"{group}_norm")
        return norm

    def set_offset_scale(self, offset: Array, scale: Array, keeps: bool = False) -> None:
        """Of the observation and then the fitted groups, end to end. If it `keeps` those that its
        weights were trained with, only the groups that are new to it are set."""
        for name in ("observation", *self.architecture.fitted_groups):
            norm, size = self.norm(name), len(self.norm(name).offset)
            if not (keeps and (name == "observation" or norm.offset.any())):
                norm.set(offset[:size], scale[:size])
            offset, scale = offset[size:], scale[size:]

    def represent(self, observations: Tensor) -> Tensor:
        """(n, latent) the features of a network `representation`, if there is one, and then the
        normalized observation. With that kept whole, a latent state cannot collapse."""
        normalized: Tensor = self.observation_norm(observations)
        if "representation" not in self.architecture.networks:
            return normalized
        return torch.cat([self.network("representation")(normalized).tanh(), normalized], dim=-1)

    def critic_features(self, inputs: Tensor) -> Tensor:
        """What critics read: any group `critic` normalized, any recurrent state (which they do not
        shape), and the latent state."""
        features = self._actor_inputs(inputs)
        if size := self.architecture.groups.get("critic"):
            seen = inputs[:, features.shape[1] :]
            own = self.norm("critic")(seen) if seen.shape[1] else seen.new_zeros(len(seen), size)
            features = torch.cat([own, features], dim=1)
        return features

    def act(self, inputs: Tensor, batch_sizes: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """(n, actions) the mean actions, and (n, recurrent size) the states that follow.

        With `batch_sizes`, the rows are packed sequences, and only each one's first state is read.
        """
        means, state = self.act_normalized(self._actor_inputs(inputs), batch_sizes)
        return self.action_norm.invert(means), state

    def act_normalized(
        self, features: Tensor, batch_sizes: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """As `act`, but from `critic_features`, or their end, and its actions are normalized."""
        size, recurrent = self.architecture.latent_size, self.architecture.recurrent_size
        state, features = features[:, -size - recurrent : -size], features[:, -size:]
        if self.recurrence is not None:
            sizes = torch.tensor([len(features)]) if batch_sizes is None else batch_sizes
            first = state[None, : int(sizes[0])].contiguous()
            # cuDNN would repack the weights at each call, since they are views of a flat vector.
            with torch.backends.cudnn.flags(enabled=False):
                state = self.recurrence(PackedSequence(features, sizes), first)[0].data
            features = torch.cat([state, features], dim=1)
        return self.actor(features), state

    def mean_actions(self, inputs: Tensor) -> Tensor:
        """(n, actions)"""
        return self.act(inputs)[0]

    def deviations(self) -> Tensor:
        """(actions,) of raw actions, at temperature 1."""
        return self.normalized_deviations() / self.action_norm.scale

    def normalized_deviations(self) -> Tensor:
        shape = NOISE_SHAPE_BOUND * torch.tanh(self.noise_shape * NOISE_SHAPE_GAIN)
        return self.noise * torch.exp(shape - shape.mean())

    def log_probabilities(self, means: Tensor, actions: Tensor, temperatures: Tensor) -> Tensor:
        """(n,) up to the constant that every Gaussian of this size shares."""
        return self.log_densities((actions - means) * self.action_norm.scale, temperatures)

    def log_densities(self, errors: Tensor, temperatures: Tensor) -> Tensor:
        """The same from (n, actions) normalized actions less their means."""
        distances = (errors * errors) @ self.normalized_deviations() ** -2
        scale = self.action_norm.scale
        peaks = scale.log().sum() - len(scale) * (self.noise * temperatures).log()
        return peaks.addcmul(distances, temperatures**-2, value=-0.5)

    def values(self, inputs: Tensor) -> Tensor:
        """(n,) expected return times (1 - discount): the mean of the critics'."""
        return self.values_by_critic(inputs).mean(dim=0)

    def values_by_critic(self, inputs: Tensor) -> Tensor:
        """(critics, n)"""
        return self.latent_values(self.critic_features(inputs))

    def latent_values(self, latents: Tensor) -> Tensor:
        """(critics, ...) from what they read: (..., latent)."""
        outputs = torch.stack([critic(latents) for critic in self.critics])
        return self.support.values(outputs) if self.support else outputs.squeeze(-1)

    def latent_value_loss(self, latents: Tensor, returns: Tensor) -> Tensor:
        """Summed over the rows, and averaged over the critics."""
        outputs = torch.stack([critic(latents) for critic in self.critics])
        if self.support:
            return self.support.cross_entropies(outputs, returns).sum() / len(outputs)
        targets = returns[:, None].expand_as(outputs)
        return nn.functional.mse_loss(outputs, targets, reduction="sum") * (0.5 / len(outputs))

    def learn_in_bfloat16(self) -> None:
        """Hidden layers then use it wherever a gradient is taken. Acting stays in float32."""
        self.precision = torch.bfloat16
        for network in self.modules():
            if isinstance(network, Mlp):
                network.learns_in_bfloat16 = True

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """The parameters of each optimizer."""
        recurrent = self.recurrence.parameters() if self.recurrence else ()
        return {
            "actor": [*self.actor.parameters(), self.noise_shape, *recurrent],
            "critic": [weights for critic in self.critics for weights in critic.parameters()],
            **{name: list(self.network(name).parameters()) for name in self.architecture.networks},
        }

    def _stack(self, more_inputs: int, hidden: Widths, outputs: int) -> nn.Module:
        shape = self.architecture
        widths = more_inputs + shape.recurrent_size + shape.latent_size, *hidden, outputs
        if shape.gated and shape.goal_size:
            return GatedMlp(widths, shape.activation, shape.goal_size)
        return Mlp(widths, shape.activation)

    def _actor_inputs(self, inputs: Tensor) -> Tensor:
        size, recurrent = self.architecture.observation_size, self.architecture.recurrent_size
        state, latents = inputs[:, size : size + recurrent], self.represent(inputs[:, :size])
        return torch.cat([state, latents], dim=1) if recurrent else latents
