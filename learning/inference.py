"""Batched inference: one interface, whether answered in this process, by a server or by a file."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from env.spec import Array, Perceptron
from learning.networks.architecture import Architecture
from learning.networks.weights import Weights

# What may be asked of a model. By name, each row of the request, and of the reply's `means`:
#   policy          an observation                the mean action
#   critic          an observation                its value
#   representation  an observation                its latent state
#   dynamics        a latent state, an action     the next one, the reward, the chance of no fall
#   prediction      a latent state                the mean action, the value
# The last three need a model with learned dynamics.
ModelName = Literal["policy", "critic", "representation", "dynamics", "prediction"]


WITH_ACTIONS = "policy", "prediction"
NO_DEVIATION = np.zeros(1, np.float32)
_ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "elu": lambda x: np.maximum(x, np.expm1(np.minimum(x, 0))),
    "relu": lambda x: np.maximum(x, 0),
    "leaky_relu": lambda x: np.maximum(x, 0.1 * x),
    "silu": lambda x: 0.5 * x * (1 + np.tanh(0.5 * x)),  # unlike exp, tanh cannot overflow
}


def row_widths(shape: Architecture, model: ModelName) -> tuple[int, int]:
    """Of a request, and of the reply's `means`. Any recurrent state follows each."""
    seen, latent, actions = shape.observation_size, shape.latent_size, shape.action_size
    return {
        "policy": (seen, actions),
        "critic": (seen, 1),
        "representation": (seen, latent),
        "dynamics": (latent + actions, latent + 2),
        "prediction": (latent, actions + 1),
    }[model]


@dataclass(frozen=True)
class Reply:
    """A model's outputs. Where they hold actions, `deviations` are those of the policy; else 0."""

    means: Array  # (n, outputs) float32
    deviations: Array  # (actions,) or (1,) float32
    version: int  # of the weights that gave it
    hidden: Array  # (n, recurrent size) float32: the policy's state for the next step


class Inference(ABC):
    """Keeps no state per actor, and draws no random numbers: the agent does the sampling."""

    recurrent_size = 0

    @abstractmethod
    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        """Answer (n, observations) raw observations. `hidden` is as at an episode's start if unset.

        Only the policy changes the state.
        """

    def submit(
        self, model: ModelName, observations: Array, hidden: Array | None = None
    ) -> Callable[[], Reply]:
        """Ask now, and collect the reply later by calling the result. Collect in order."""
        reply = self.infer(model, observations, hidden)
        return lambda: reply

    def perceptron(self) -> tuple[Perceptron, Reply] | None:
        """The policy, if it is a plain stack of layers on this processor; and a reply with its
        deviations, whose one mean is 0."""
        return None

    def blank(self, count: int) -> Array:
        """(count, recurrent size) the state in which episodes start."""
        return np.zeros((count, self.recurrent_size), np.float32)

    def _inputs(self, observations: Array, hidden: Array | None) -> Array:
        if not self.recurrent_size:
            return observations
        return np.hstack(
            [observations, self.blank(len(observations)) if hidden is None else hidden]
        )


class PlainInference(Inference):
    """Answers `policy` and `critic` in NumPy, for weights that are plain."""

    def __init__(self, weights: Weights) -> None:
        self._weights, self._deviations = weights, weights.deviations()
        self._layers = {name: weights.layers(name) for name in ("actor", *weights.critics)}

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        weights, blank = self._weights, self.blank(len(observations))
        offset, scale = weights.norm("observation")
        features = (observations.astype(np.float32) + offset) * scale
        if model == "policy":
            offset, scale = weights.norm("action")
            return Reply(self._run("actor", features) / scale - offset, self._deviations, 0, blank)
        # Zeros stand for the mean of the group that only critics see.
        features = np.pad(features, ((0, 0), (weights.architecture.groups.get("critic", 0), 0)))
        values = np.mean([self._run(name, features) for name in weights.critics], axis=0)
        return Reply(values, NO_DEVIATION, 0, blank)

    def _run(self, network: str, features: Array) -> Array:
        *hidden, last = self._layers[network]
        for weight, bias in hidden:
            features = _ACTIVATIONS[self._weights.architecture.activation](
                features @ weight.T + bias
            )
        return features @ last[0].T + last[1]
