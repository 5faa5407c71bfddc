"""The fixed support of a categorical critic."""

import torch
from torch import Tensor, nn

_SPREAD = 0.75  # deviation of the Gaussian that smears a return, in bins
_MARGIN = 3  # bins past each end of [0, 1], so that the smear is not cut off there


class ValueSupport(nn.Module):
    """Evenly spaced values, over which a critic gives (..., bins) logits."""

    centres: Tensor

    def __init__(self, bins: int) -> None:
        super().__init__()
        self._width = 1 / (bins - 2 * _MARGIN - 1)
        self.register_buffer("centres", (torch.arange(bins) - _MARGIN) * self._width)

    def values(self, logits: Tensor) -> Tensor:
        return logits.softmax(dim=-1) @ self.centres

    def cross_entropies(self, logits: Tensor, returns: Tensor) -> Tensor:
        """Against a Gaussian about each of the (n,) returns, which keeps that as its mean."""
        distances = (self.centres - returns[:, None]) / (_SPREAD * self._width)
        # The floor keeps the tails from becoming denormal numbers, which are slow.
        targets = (-0.5 * distances.square()).clamp(min=-30).softmax(dim=-1)
        return -(targets * logits.log_softmax(dim=-1)).sum(dim=-1)
