"""Advantage-weighted regression (Peng, Kumar, Zhang and Levine, 2019)."""

from __future__ import annotations

from torch import Tensor

from learning.algorithms.base import Optimize, mean_and_deviation
from learning.algorithms.off_policy import OffPolicy

_MAX_WEIGHT = 20.0


class Awr(OffPolicy):
    """Imitates every replayed action, exponentially more so the better it did."""

    def weights(self, errors: Tensor, optimize: Optimize) -> Tensor:
        advantages = errors.mean(dim=0)
        mean, deviation = mean_and_deviation(advantages, optimize)
        standardized = (advantages - mean) / (deviation + 1e-8)
        return (standardized / self.settings.awr_temperature).exp().clamp(max=_MAX_WEIGHT)
