"""Inference by torch, in this process."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from env.spec import Array, Perceptron
from learning.inference import NO_DEVIATION, WITH_ACTIONS, Inference, ModelName, Reply, row_widths
from learning.networks.device import download, upload
from learning.networks.layers import Mlp, linear_layers
from learning.networks.model import Model
from learning.networks.world_model import WorldModel


class LocalInference(Inference):
    """Runs a model on the device that it lives on."""

    def __init__(self, model: Model, version: Callable[[], int] | None = None) -> None:
        """`version` tells when the weights have changed."""
        self.model, self._version = model, version
        self.recurrent_size = model.architecture.recurrent_size
        self._deviations: tuple[int | None, Array] = None, NO_DEVIATION

    def infer(self, model: ModelName, observations: Array, hidden: Array | None = None) -> Reply:
        return self.answer(model, self._inputs(observations, hidden))

    @torch.inference_mode()
    def answer(self, model: ModelName, rows: Array) -> Reply:
        """As `infer`, for rows that end with their state. One upload, and one download."""
        version = self._version() if self._version else None
        parts = self.run(model, upload(rows, self.model.noise.device))
        if is_stale := version is None or version != self._deviations[0]:
            parts = [*parts, self.model.deviations()[None].expand(len(rows), -1)]
        outputs = download(torch.cat(parts, dim=1) if len(parts) > 1 else parts[0])
        width = row_widths(self.model.architecture, model)[1]
        end = width + self.recurrent_size
        if is_stale and len(rows):
            self._deviations = version, outputs[0, end:].copy()
        deviations = self._deviations[1] if model in WITH_ACTIONS else NO_DEVIATION
        return Reply(outputs[:, :width], deviations, version or 0, outputs[:, width:end])

    @torch.inference_mode()
    def perceptron(self) -> tuple[Perceptron, Reply] | None:
        model, shape = self.model, self.model.architecture
        is_plain = isinstance(model.actor, Mlp) and shape.latent_size == shape.observation_size
        if not is_plain or self.recurrent_size or model.noise.device.type != "cpu":
            return None
        seen, actions = model.observation_norm, model.action_norm
        *hidden, (weights, bias) = ((x.weight, x.bias) for x in linear_layers(model.actor))
        last = weights / actions.scale[:, None], actions.invert(bias)
        layers = [(download(w), download(b)) for w, b in (*hidden, last)]
        policy = Perceptron(download(seen.offset), download(seen.scale), layers, shape.activation)
        zero, version = np.zeros((1, shape.action_size), np.float32), self._version or int
        return policy, Reply(zero, download(model.deviations()), version(), self.blank(1))

    def run(self, model: ModelName, inputs: Tensor) -> list[Tensor]:
        """The columns of the reply's rows, on the device."""
        shape = self.model.architecture
        if model == "policy":
            return list(self.model.act(inputs))[: 1 + bool(self.recurrent_size)]
        if model == "critic":
            return [self.model.values(inputs)[:, None], inputs[:, shape.observation_size :]]
        if model == "representation":
            return [self.model.represent(inputs)]
        world = self._world
        if model == "prediction":
            return [world.mean_actions(inputs), world.values(inputs)[:, None]]
        step = world.step(*inputs.tensor_split([shape.latent_size], dim=1))
        return [step.latents, world.rewards(step)[:, None], (-step.fall_logits).sigmoid()[:, None]]

    @cached_property
    def _world(self) -> WorldModel:
        return WorldModel(self.model)
