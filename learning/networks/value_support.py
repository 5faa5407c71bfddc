"""The fixed support of a categorical critic."""

import torch
from torch import Tensor, nn

_SPREAD = 0.75  # deviation of the Gaussian that smears a return, in bins
_PRIOR_SPREAD = 0.1  # deviation of the Gaussian about the outputs' own location
_MARGIN = 3  # bins past each end of [0, 1], so that the smear is not cut off there


class ValueSupport(nn.Module):
    """Evenly spaced values, over which a critic's (..., bins) outputs give a distribution.

    Moving a narrow peak takes huge changes of plain logits, and so thousands of steps. Their sum,
    which a softmax ignores, is therefore read as a location, and the logits reshape a Gaussian
    there. The value then moves as fast as a scalar's would, and starts near 0.
    """

    centres: Tensor
    precision: Tensor  # () of that Gaussian; 0 in a model stored without one

    def __init__(self, bins: int) -> None:
        super().__init__()
        self._width = 1 / (bins - 2 * _MARGIN - 1)
        self.register_buffer("centres", (torch.arange(bins) - _MARGIN) * self._width)
        self.register_buffer("precision", torch.tensor(_PRIOR_SPREAD**-2))

    def logits(self, outputs: Tensor) -> Tensor:
        """Affine in the outputs: what is quadratic in the location is the same in every bin."""
        locations = outputs.sum(dim=-1, keepdim=True) * len(self.centres) ** -0.5
        return outputs + self.precision * self.centres * (locations - self.centres / 2)

    def values(self, outputs: Tensor) -> Tensor:
        return self.logits(outputs).softmax(dim=-1) @ self.centres

    def cross_entropies(self, outputs: Tensor, returns: Tensor) -> Tensor:
        """Against a Gaussian about each of the (n,) returns, which keeps that as its mean."""
        distances = (self.centres - returns[:, None]) / (_SPREAD * self._width)
        # The floor keeps the tails from becoming denormal numbers, which are slow.
        targets = (-0.5 * distances.square()).clamp(min=-30).softmax(dim=-1)
        return -(targets * self.logits(outputs).log_softmax(dim=-1)).sum(dim=-1)
