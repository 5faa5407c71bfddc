"""The parameter server: sole owner of the master weights and of the optimizers."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from env.spec import Array, RunError
from learning.networks.flat import FlatModel, Vector
from learning.networks.model import Model
from learning.networks.soap import Soap
from learning.settings import AgentSettings

_MAX_REFUSALS_IN_A_ROW = 64
_STALENESS_PER_LEARNER = 4
_STEPSIZE_FACTOR = 1.2
_STEPSIZE_RANGE = 30.0  # the actor's stays within this factor of its first value

OptimizerStates = dict[str, dict[str, Any]]  # by parameter group, each as torch stores it


class ParameterServer:
    """Applies gradients in the order that they come. Weights and offset-scale share one version."""

    def __init__(self, model: Model, agent: AgentSettings, max_staleness: int | None = None):
        self.model, self._agent, self._max_staleness = model, agent, max_staleness
        self._flat = FlatModel(model)
        self._groups = model.parameter_groups()
        self._optimizers = {
            name: _optimizer(agent, name, own, model.precision)
            for name, own in self._groups.items()
        }
        self._shard = 0
        self.other_shards: Callable[[], list[OptimizerStates]] = list  # asked for, at each save
        self._pulled: dict[int, int] = {}  # by learner: how many updates its weights have seen
        self.updates = self.stale = 0
        self._parameters = self._flat.weights.values[: len(self._flat.gradient.values)]
        self._mean, self._averaged = torch.zeros_like(self._parameters), 0
        self._anchor: Tensor | None = None
        self._refusals = torch.zeros(
            2, dtype=torch.int64, device=model.noise.device
        )  # all; latest run

    @property
    def weights(self) -> Vector:
        return self._flat.weights

    @property
    def gradient(self) -> Vector:
        """Where one may be received, to be pushed without another copy."""
        return self._flat.gradient

    def keep_shard(self, shard: int, count: int) -> Array:
        """From now on step only one of `count` runs of parameters, of about equal cost.

        Returns the (count + 1,) bounds of the shards in `weights`.
        """
        parameters = [parameter for group in self._groups.values() for parameter in group]
        sizes = np.array([parameter.numel() for parameter in parameters])
        shards = ((sizes.cumsum() - sizes / 2) * count / sizes.sum()).astype(int)
        for parameter, owner in zip(parameters, shards, strict=True):
            if owner != shard:
                parameter.grad = None  # which every optimizer skips
        self._shard = shard
        return np.append(0, np.bincount(shards, sizes, count).cumsum()).astype(int)

    def own_states(self) -> OptimizerStates:
        """Of this shard's parameters, on the CPU."""
        states = {name: each.state_dict() for name, each in self._optimizers.items()}
        for name, stored in states.items():
            stored["state"] = {
                index: {k: v.cpu() if isinstance(v, Tensor) else v for k, v in state.items()}
                for index, state in stored["state"].items()
                if self._groups[name][index].grad is not None
            }
        return states

    def load_states(self, states: OptimizerStates) -> None:
        for name, optimizer in self._optimizers.items():
            optimizer.load_state_dict(states[name])

    def register(self, learner: int) -> None:
        self._pulled[learner] = self.updates

    def unregister(self, learner: int) -> None:
        del self._pulled[learner]

    def pull(self, learner: int) -> Vector:
        """The live weights, laid out as `FlatModel.weights`."""
        self._pulled[learner] = self.updates
        return self._flat.weights

    def push(self, learner: int, gradient: Vector) -> None:
        """Step on a `FlatModel.gradient`, unless it is too stale or not finite.

        To learn the latter would mean waiting for a GPU, so there the gradient becomes 0 instead.
        """
        limit = self._max_staleness
        if limit is None:
            limit = _STALENESS_PER_LEARNER * len(self._pulled)
        if self.updates - self._pulled[learner] > limit:
            self.stale += 1
            return
        own, parts = self._flat.gradient, self._flat.group_gradients
        own.copy_from(gradient)
        norms = torch.stack([part.norm() for part in parts.values()])
        is_refused = ~norms.sum().isfinite()
        self._refusals += is_refused
        self._refusals[1] *= is_refused
        if not own.values.is_cpu:
            own.values.masked_fill_(is_refused, 0.0)
            norms.masked_fill_(is_refused, 0.0)
        elif is_refused:
            self.check_refusals()
            return
        norms /= self._agent.max_gradient_norm or math.inf
        for name, norm, count in zip(parts, norms, own.tail.tolist(), strict=True):
            if count:
                parts[name].div_(norm.clamp(min=count))
                self._decay_weights(name)
                self._optimizers[name].step()
        self.updates += 1
        self._flat.version += 1

    def set_offset_scale(self, offset: Array, scale: Array, keeps: bool = False) -> None:
        self.model.set_offset_scale(offset, scale, keeps)
        self._flat.version += 1

    def set_noise(self, noise: float) -> None:
        self.model.noise.fill_(noise)
        self._flat.version += 1

    def add_to_mean(self) -> None:
        self._averaged += 1
        self._mean.lerp_(self._parameters, 1 / self._averaged)

    def forget_mean(self) -> None:
        self._averaged = 0

    def set_anchor(self) -> None:
        self._anchor = self._parameters.cpu().clone()

    def move_to_anchor(self, share: float) -> None:
        """That share of the way back to the parameters at `set_anchor`."""
        assert self._anchor is not None
        self._parameters.lerp_(self._anchor.to(self._parameters), share)
        self._flat.version += 1

    def take_mean(self) -> bool:
        """Make the parameters the mean of those added since the last call, if there are any."""
        if not self._averaged:
            return False
        self._parameters.copy_(self._mean)
        self._averaged = 0
        self._flat.version += 1
        return True

    def stepsize(self, group: str) -> float:
        return float(self._optimizers[group].param_groups[0]["lr"])

    def stepsizes(self) -> dict[str, float]:
        return {group: self.stepsize(group) for group in self._groups}

    def set_stepsize(self, group: str, stepsize: float) -> None:
        self._optimizers[group].param_groups[0]["lr"] = stepsize

    def follow_kl(self, kl: float, target: float) -> None:
        """Move the actor's step size so that the next iteration's KL is nearer the target."""
        if kl > 0:  # and so not NaN
            factor = min(max((target / kl) ** 0.5, _STEPSIZE_FACTOR**-2), _STEPSIZE_FACTOR)
            first = self._agent.actor_stepsize
            stepsize = max(self.stepsize("actor") * factor, first / _STEPSIZE_RANGE)
            self.set_stepsize("actor", min(stepsize, first * _STEPSIZE_RANGE))

    def state_dict(self) -> dict[str, Any]:
        states = self.own_states()
        for shard in self.other_shards():
            for name, stored in shard.items():
                states[name]["state"] |= stored["state"]
        return {
            "model": dict(self.model.state_dict()),
            "optimizers": states,
            "counts": [self._flat.version, self.updates, self.refused, self.stale],
            "mean": [self._averaged, self._mean.cpu()] if self._averaged else None,
            "anchor": self._anchor,
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.model.load_state_dict(state["model"])
        self.load_states(state["optimizers"])
        self._flat.version, self.updates, self._refusals[0], self.stale = state["counts"]
        self._anchor = state.get("anchor")
        if state.get("mean"):
            self._averaged, mean = state["mean"]
            self._mean.copy_(mean)

    @property
    def refused(self) -> int:
        """Gradients that were not finite."""
        return int(self._refusals[0])

    def check_refusals(self) -> None:
        if self._refusals[1] >= _MAX_REFUSALS_IN_A_ROW and self._shard == 0:  # said once
            raise RunError(
                f"{_MAX_REFUSALS_IN_A_ROW} gradients in a row were NaN or infinite, and none was "
                "applied; lower --actor_stepsize and --critic_stepsize, then --resume true"
            )

    @torch.no_grad()
    def _decay_weights(self, group: str) -> None:
        decay = self._agent.of_network(group, "weight_decay")
        for parameter in self._groups[group] if decay else ():
            if parameter.ndim == 2 and parameter.grad is not None:
                parameter.grad.add_(parameter, alpha=decay)


def _optimizer(
    agent: AgentSettings, group: str, parameters: list[nn.Parameter], precision: torch.dtype
) -> Soap | torch.optim.Optimizer:
    stepsize, momentum = (agent.of_network(group, key) for key in ("stepsize", "momentum"))
    if agent.optimizer == "soap":
        return Soap(parameters, stepsize, momentum, precision)
    if agent.optimizer == "adam":
        return torch.optim.Adam(parameters, stepsize, betas=(momentum, 0.999), fused=True)
    return torch.optim.SGD(parameters, stepsize, momentum)
