"""Batched inference: one interface, whether answered in this process, by a server or by a file."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch

from env.spec import Array
from learning.networks import Model

ModelName = Literal["policy", "critic"]


@dataclass(frozen=True)
class Reply:
    """A Gaussian's parameters. The critic's has one column, the value, with deviation 0."""

    means: Array  # (n, outputs) float32
    deviations: Array  # (outputs,) float32
    version: int  # of the weights that gave it


class Inference(ABC):
    """Keeps no state per actor, and draws no random numbers: the agent does the sampling."""

    @abstractmethod
    def infer(self, model: ModelName, observations: Array) -> Reply:
        """Answer (n, observations) raw observations."""

    def submit(self, model: ModelName, observations: Array) -> Callable[[], Reply]:
        """Ask now, and collect the reply later by calling the result. Collect in order."""
        reply = self.infer(model, observations)
        return lambda: reply


class LocalInference(Inference):
    """Runs a model on the device that it lives on."""

    def __init__(self, model: Model, version: Callable[[], int] = lambda: 0) -> None:
        self.model, self._version = model, version

    @torch.inference_mode()
    def infer(self, model: ModelName, observations: Array) -> Reply:
        inputs = torch.as_tensor(observations, dtype=torch.float32)
        inputs = inputs.to(self.model.noise.device, non_blocking=True)
        if model == "critic":
            values = self.model.values(inputs)[:, None].cpu().numpy()
            return Reply(values, np.zeros(1, np.float32), self._version())
        means, deviations = self.model.mean_actions(inputs), self.model.deviations()
        return Reply(means.cpu().numpy(), deviations.cpu().numpy(), self._version())
