"""A learned model of one step: from the true state and the action to the reward and the change of
the state's endogenous numbers. Only its Jacobians are used, so its errors never compound."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from env.spec import EnvSpec
from learning.algorithms.base import take
from learning.episodes import Episodes
from learning.networks.device import upload
from learning.networks.jacobians import Jacobians
from learning.networks.layers import Mlp
from learning.networks.model import Model, Network

# The model is the sum of these. The second is linear, as most of a step is.
NETWORKS = "dynamics", "shortcut"
GROUPS = "dynamics_inputs", "dynamics_outputs"
_CHANGE_UNIT = 0.1  # of the state's own units: a step's change is small for offset-scale's floor
_BOUND = 8.0  # deviations
_KNEE = 0.5  # deviations; errors past it count in proportion, since a contact is hard to foresee
_REWARD_WEIGHT = 0.2  # of its error, where the state's numbers share 1
_EVEN_SHARE, _WEIGHT_RATE = 0.2, 0.1  # of those weights: shared alike; renewed in an iteration
_CHECKED = slice(None, None, 4)  # the steps on which its error is measured

# From gradients by the endogenous state that some rows led to, to those by their own endogenous
# state and then their action. It adds those of their reward.
StepPullback = Callable[[Tensor, slice], Tensor]


class Examples(NamedTuple):
    inputs: Tensor  # (steps, state + actions) normalized
    outputs: Tensor  # (steps, endogenous + 1) likewise
    counted: Tensor  # (steps,) 0 for a fall, whose reward and impact would only mislead

    def part(self, rows: Tensor) -> "Examples":
        return Examples(*(take(each, rows) for each in self))


class DynamicsModel:
    def __init__(self, model: Model, spec: EnvSpec) -> None:
        self._model, self._device = model, model.noise.device
        self._networks = [cast(Mlp, model.network(name)) for name in NETWORKS]
        self.endogenous = upload(spec.endogenous, self._device, torch.int64)
        count = len(spec.endogenous)
        self._weights = upload(np.append(np.full(count, 1 / count), _REWARD_WEIGHT), self._device)

    @staticmethod
    def networks(spec: EnvSpec, layers: Sequence[int]) -> dict[str, Network]:
        inputs, outputs = spec.state_size + spec.action_size, len(spec.endogenous) + 1
        deep = Network((inputs, *layers, outputs), has_norms=True)
        return dict(zip(NETWORKS, (deep, Network((inputs, outputs))), strict=True))

    @property
    def state_scale(self) -> Tensor:
        """(endogenous,) gradients are by the state times this."""
        return self._model.norm(GROUPS[0]).scale[self.endogenous]

    def raw(self, episodes: Episodes) -> tuple[Tensor, Tensor]:
        """Its inputs and its outputs, before offset-scale."""
        features = episodes.states, episodes.next_states, episodes.actions, episodes.rewards
        states, nexts, actions, rewards = (upload(each, self._device) for each in features)
        changes = (nexts - states).index_select(1, self.endogenous).div_(_CHANGE_UNIT)
        return torch.cat([states, actions], dim=1), torch.column_stack([changes, rewards])

    def examples(self, episodes: Episodes) -> Examples:
        inputs, outputs = (
            self._model.norm(name)(values).clamp_(-_BOUND, _BOUND)
            for name, values in zip(GROUPS, self.raw(episodes), strict=True)
        )
        return Examples(inputs, outputs, upload(~episodes.failed, self._device))

    def losses(self, examples: Examples) -> dict[str, Tensor]:
        deep, linear = (network(examples.inputs) for network in self._networks)
        return dict.fromkeys(NETWORKS, self._loss(deep + linear, examples))

    def linearize(self, examples: Examples, reward_scale: float) -> tuple[StepPullback, Tensor]:
        """Also (2,) its loss on some, and that of guessing the mean. Actions are normalized."""
        model, count = self._model, len(self.endogenous)
        in_scale, out_scale = (model.norm(name).scale for name in GROUPS)
        actions = model.action_norm.scale
        units = torch.diag(in_scale)
        before = torch.cat(
            [units[:, self.endogenous] / self.state_scale, units[:, -len(actions) :] / actions], 1
        )
        after = torch.diag(functional.pad(self._change_scale, (0, 1), value=1.0))
        after[-1] *= reward_scale / out_scale[-1]
        deep, linear = (Jacobians(each, examples.inputs, before, after) for each in self._networks)

        def pull_back(gradient: Tensor, rows: slice) -> Tensor:
            both = torch.cat([gradient, examples.counted[rows, None]], dim=1)
            pulled = deep.pull_back(both, rows).add_(linear.pull_back(both, rows))
            pulled[:, :count] += gradient  # the state itself, to which the change is added
            return pulled

        guesses = deep.outputs(_CHECKED) + linear.outputs(_CHECKED)
        checked = Examples(*(each[_CHECKED] for each in examples))
        losses = [self._loss(each, checked) for each in (guesses, torch.zeros_like(guesses))]
        return pull_back, torch.stack(losses)

    def weigh_by(self, gradients: Tensor) -> None:
        """Spend the fit on the numbers that these (steps, endogenous) gradients depend on most."""
        uses = gradients.abs().mean(dim=0) * self._change_scale
        weights = (1 - _EVEN_SHARE) * uses / uses.sum() + _EVEN_SHARE / len(uses)
        own = self._weights[:-1]
        own.lerp_(torch.where(weights.isfinite().all(), weights, own), _WEIGHT_RATE)

    @property
    def _change_scale(self) -> Tensor:
        """(endogenous,) the change of the normalized state for a unit of each output."""
        return self.state_scale * _CHANGE_UNIT / self._model.norm(GROUPS[1]).scale[:-1]

    def _loss(self, guesses: Tensor, examples: Examples) -> Tensor:
        errors = functional.smooth_l1_loss(guesses, examples.outputs, reduction="none", beta=_KNEE)
        return examples.counted @ errors @ self._weights
