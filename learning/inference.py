"""Batched inference: one interface, whether answered in this process, by a server or by a file."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from env.spec import Array
from learning.networks.model import Model

ModelName = Literal["policy", "critic"]


@dataclass(frozen=True)
class Reply:
    """A Gaussian's parameters. The critic's has one column, the value, with deviation 0."""

    means: Array  # (n, outputs) float32
    deviations: Array  # (outputs,) float32
    version: int  # of the weights that gave it
    hidden: Array  # (n, recurrent size) float32: the policy's state for the next step


class Inference(ABC):
    """Keeps no state per actor, and draws no random numbers: the agent does the sampling."""

    recurrent_size = 0

    @abstractmethod
    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        """Answer (n, observations) raw observations. `hidden` is as at an episode's start if unset.

        The critic hands the state back unchanged.
        """

    def submit(
        self, model: ModelName, observations: Array, hidden: Array | None = None
    ) -> Callable[[], Reply]:
        """Ask now, and collect the reply later by calling the result. Collect in order."""
        reply = self.infer(model, observations, hidden)
        return lambda: reply

    def blank(self, count: int) -> Array:
        """(count, recurrent size) the state in which episodes start."""
        return np.zeros((count, self.recurrent_size), np.float32)

    def _inputs(self, observations: Array, hidden: Array | None) -> Array:
        if not self.recurrent_size:
            return observations
        return np.hstack(
            [observations, self.blank(len(observations)) if hidden is None else hidden]
        )


class LocalInference(Inference):
    """Runs a model on the device that it lives on."""

    def __init__(self, model: Model, version: Callable[[], int] = lambda: 0) -> None:
        self.model, self._version = model, version
        self.recurrent_size = model.architecture.recurrent_size

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        return self.answer(model, self._inputs(observations, hidden))

    @torch.inference_mode()
    def answer(self, model: ModelName, rows: Array) -> Reply:
        """As `infer`, for observations that are each followed by their state."""
        inputs = torch.as_tensor(rows, dtype=torch.float32)
        inputs = inputs.to(self.model.noise.device, non_blocking=True)
        if model == "critic":
            means, deviations = self.model.values(inputs)[:, None], torch.zeros(1)
            hidden = inputs[:, self.model.architecture.observation_size :]
        else:
            (means, hidden), deviations = self.model.act(inputs), self.model.deviations()
        arrays = means.cpu().numpy(), deviations.cpu().numpy()
        return Reply(*arrays, self._version(), hidden.cpu().numpy())
