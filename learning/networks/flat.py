"""A model's numbers as single vectors, so that one message or copy moves them all."""

import torch
from torch import Tensor

from env.spec import Array
from learning.networks.model import Model

_EXACT = 2**24  # float32 holds whole numbers exactly up to here


class Vector:
    """A float32 vector on a device, with a pinned twin on the host if that device is a GPU."""

    def __init__(self, size: int, device: torch.device) -> None:
        self.values = torch.zeros(size, device=device)
        self._host = self.values if device.type == "cpu" else torch.zeros(size).pin_memory()
        self.host: Array = self._host.numpy()

    def download(self) -> Array:
        """Bring `host` up to date, and return it."""
        if self._host is not self.values:
            self._host.copy_(self.values)
        return self.host

    def upload(self) -> None:
        """Make a change to `host` take effect."""
        if self._host is not self.values:
            self.values.copy_(self._host)


class FlatModel:
    """Rebinds a model's tensors, and their gradients, as views of two vectors.

    `weights` holds the parameters, the offset-scale and the noise, then their one version.
    `gradient` holds sums over samples, then for each parameter group the number of samples.
    """

    def __init__(self, model: Model) -> None:
        self.model = model
        groups = model.parameter_groups()
        parameters = [parameter for group in groups.values() for parameter in group]
        tensors: list[Tensor] = [*parameters, *model.buffers()]
        device = model.noise.device

        self.weights = Vector(sum(tensor.numel() for tensor in tensors) + 2, device)
        *views, self._version = self.weights.values.split([*(t.numel() for t in tensors), 2])
        for tensor, view in zip(tensors, views, strict=True):
            tensor.data = view.view_as(tensor).copy_(tensor.detach())

        sizes = [sum(parameter.numel() for parameter in group) for group in groups.values()]
        self.gradient = Vector(sum(sizes) + len(sizes), device)
        *parts, self.sample_counts = self.gradient.values.split([*sizes, len(sizes)])
        self.group_gradients = dict(zip(groups, parts, strict=True))
        for group, part in zip(groups.values(), parts, strict=True):
            for parameter, view in zip(group, part.split([p.numel() for p in group]), strict=True):
                parameter.grad = view.view_as(parameter)

    @property
    def version(self) -> int:
        high, low = self._version.tolist()
        return int(high) * _EXACT + int(low)

    @version.setter
    def version(self, version: int) -> None:
        self._version.copy_(torch.tensor(divmod(version, _EXACT)))
