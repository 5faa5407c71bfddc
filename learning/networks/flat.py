"""A model's numbers as single vectors, so that one message or copy moves them all."""

import torch
from torch import Tensor

from env.spec import Array
from learning.networks.model import Model

_EXACT = 2**24  # float32 holds whole numbers exactly up to here


class Vector:
    """Float32 `values` on a device, and a `tail` of counts that the host keeps for itself.

    `host` holds both. Beside a GPU it is pinned memory; on a CPU it is the values themselves.
    """

    def __init__(self, size: int, tail: int, device: torch.device) -> None:
        host = torch.zeros(size + tail, pin_memory=device.type == "cuda")
        self._twin, self.host = host[:size], host.numpy()
        self.values, self.tail = self._twin.to(device), self.host[size:]

    def download(self) -> Array:
        """Bring `host` up to date, and return it."""
        if self._twin is not self.values:
            self._twin.copy_(self.values)
        return self.host

    def upload(self) -> None:
        """Make a change to `host` take effect."""
        if self._twin is not self.values:
            self.values.copy_(self._twin)

    def copy_from(self, other: "Vector") -> None:
        self.values.copy_(other.values)
        self.tail[:] = other.tail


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

        self.weights = Vector(sum(tensor.numel() for tensor in tensors), 2, device)
        views = self.weights.values.split([tensor.numel() for tensor in tensors])
        for tensor, view in zip(tensors, views, strict=True):
            tensor.data = view.view_as(tensor).copy_(tensor.detach())

        sizes = [sum(parameter.numel() for parameter in group) for group in groups.values()]
        self.gradient = Vector(sum(sizes), len(sizes), device)
        parts, self.sample_counts = self.gradient.values.split(sizes), self.gradient.tail
        self.group_gradients = dict(zip(groups, parts, strict=True))
        for group, part in zip(groups.values(), parts, strict=True):
            for parameter, view in zip(group, part.split([p.numel() for p in group]), strict=True):
                parameter.grad = view.view_as(parameter)

    @property
    def version(self) -> int:
        high, low = self.weights.tail
        return int(high) * _EXACT + int(low)

    @version.setter
    def version(self, version: int) -> None:
        self.weights.tail[:] = divmod(version, _EXACT)
