"""A model's latent dynamics: MuZero's three functions, for continuous actions."""

from typing import NamedTuple

import torch
from torch import Tensor

from learning.networks.architecture import LATENT_BOUND
from learning.networks.model import Model
from learning.networks.value_support import ValueSupport


class Transition(NamedTuple):
    latents: Tensor  # (n, latent) that follow
    fall_logits: Tensor  # (n,) of the step ending in failure
    reward_outputs: Tensor  # (n, bins or 1)


class WorldModel:
    """A view of a model that has the networks `representation` and `dynamics`.

    Its prediction network is the model's actor and critics, which read latent states.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.dynamics = model, model.network("dynamics")
        self._size = model.architecture.latent_size
        bins = model.architecture.networks["dynamics"][-1] - self._size - 1
        self.reward_support = ValueSupport(bins).to(model.noise.device) if bins > 1 else None

    def step(self, latents: Tensor, actions: Tensor) -> Transition:
        """Dynamics. The actions are raw."""
        outputs = self.dynamics(torch.cat([latents, self.model.action_norm(actions)], dim=1))
        change, fall, reward = outputs.tensor_split([self._size, self._size + 1], dim=1)
        return Transition((latents + change).clamp(-LATENT_BOUND, LATENT_BOUND), fall[:, 0], reward)

    def rewards(self, transition: Transition) -> Tensor:
        """(n,) if the step does not fail."""
        support, outputs = self.reward_support, transition.reward_outputs
        return support.values(outputs) if support else outputs[:, 0].sigmoid()

    def mean_actions(self, latents: Tensor) -> Tensor:
        """Prediction, of the policy."""
        return self.model.action_norm.invert(self.model.actor(latents))

    def values(self, latents: Tensor) -> Tensor:
        """Prediction, of the value: (n,)"""
        return self.model.latent_values(latents).mean(dim=0)
