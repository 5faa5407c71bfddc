"""Moving numbers between the host and a device. Only a download waits for the device."""

import torch
from torch import Tensor

from env.spec import Array


def upload(
    values: Array | Tensor, device: torch.device, kind: torch.dtype = torch.float32
) -> Tensor:
    """No copy, if it is there already."""
    tensor = torch.as_tensor(values, dtype=kind)
    if device.type == "cuda" and tensor.is_cpu:
        tensor = tensor.pin_memory()  # from torch's cache of pinned blocks
    return tensor.to(device, non_blocking=True)


def download(values: Array | Tensor) -> Array:
    if not isinstance(values, Tensor):
        return values
    if values.is_cpu:
        return values.numpy()
    return torch.empty(values.shape, dtype=values.dtype, pin_memory=True).copy_(values).numpy()
