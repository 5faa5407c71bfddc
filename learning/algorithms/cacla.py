"""The continuous actor-critic learning automaton (van Hasselt and Wiering, 2007)."""

from torch import Tensor

from learning.algorithms.base import Optimize
from learning.algorithms.off_policy import OffPolicy


class Cacla(OffPolicy):
    """Imitates the replayed actions that did better than every critic expected, and no others."""

    def weights(self, errors: Tensor, optimize: Optimize) -> Tensor:
        return (errors > 0).all(dim=0).float()
