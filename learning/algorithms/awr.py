"""Advantage-weighted regression (Peng, Kumar, Zhang and Levine, 2019)."""

from pydantic import Field
from torch import Tensor

from learning.algorithms.base import Optimize, moments
from learning.algorithms.off_policy import OffPolicy, OffPolicySettings

_MAX_WEIGHT = 20.0


class AwrSettings(OffPolicySettings):
    awr_temperature: float = Field(1.0, gt=0)
    """An action's weight is the exponential of its standardized advantage over this."""


class Awr(OffPolicy):
    """Imitates every replayed action, exponentially more so the better it did."""

    Settings = AwrSettings
    settings: AwrSettings

    def weights(self, errors: Tensor, optimize: Optimize) -> Tensor:
        advantages = errors.mean(dim=0)
        mean, deviation = moments(advantages, optimize)
        standardized = (advantages - mean) / (deviation + 1e-8)
        return (standardized / self.settings.awr_temperature).exp().clamp(max=_MAX_WEIGHT)
