"""Offset-scale normalization: normalized = (raw + offset) * scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from env.spec import Array

MIN_DEVIATION = 0.02  # keeps a feature that hardly varied at first from being blown up later


@dataclass(frozen=True)
class Moments:
    """Sums over samples, which add up across learners and iterations."""

    count: int
    sums: Array  # (features,) float64
    squares: Array

    @classmethod
    def of(cls, samples: Array) -> Moments:
        wide = samples.astype(np.float64)
        return cls(len(wide), wide.sum(axis=0), np.square(wide).sum(axis=0))

    @classmethod
    def from_lists(cls, count: int, sums: list[float], squares: list[float]) -> Moments:
        return cls(count, np.array(sums), np.array(squares))

    def __add__(self, other: Moments) -> Moments:
        return Moments(
            self.count + other.count, self.sums + other.sums, self.squares + other.squares
        )

    def offset_scale(self, min_deviation: float = MIN_DEVIATION) -> tuple[Array, Array]:
        mean = self.sums / self.count
        deviation = np.sqrt(np.maximum(self.squares / self.count - mean**2, 0.0))
        return -mean, 1 / np.maximum(deviation, min_deviation)


class OffsetScale(nn.Module):
    offset: Tensor
    scale: Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("offset", torch.zeros(size))
        self.register_buffer("scale", torch.ones(size))

    def set(self, offset: Array, scale: Array) -> None:
        self.offset.copy_(torch.as_tensor(offset))
        self.scale.copy_(torch.as_tensor(scale))

    def forward(self, raw: Tensor) -> Tensor:
        return (raw + self.offset).mul_(self.scale)

    def invert(self, normalized: Tensor) -> Tensor:
        return normalized / self.scale - self.offset
