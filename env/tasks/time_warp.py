"""Dynamic time warping between a simulated motion and its reference, kept up step by step."""

from __future__ import annotations

import math

import numpy as np

from env import vectors as v
from env.spec import Array


class TimeWarp:
    """The least total distance of any alignment of two motions that share their start and end.

    Running a little early or late costs next to nothing, but standing still does not get by.
    An episode longer than `window` steps is measured a window at a time.
    """

    def __init__(self, num_envs: int, points: int, window: int) -> None:
        self._frames = np.zeros((num_envs, 2, window, points, 3), np.float32)  # of each motion
        # The table's last row and last column: each motion's newest frame against the other's.
        self._edges = np.zeros((num_envs, 2, window))
        self._steps, self._totals = np.zeros(num_envs, np.int64), np.zeros(num_envs)

    def restart(self, ids: Array) -> None:
        self._steps[ids] = self._totals[ids] = 0

    def add(self, own: Array, reference: Array) -> tuple[Array, Array]:
        """Take a frame of each, (envs, points, 3). Give the total's growth, and its mean a step."""
        self.restart(np.flatnonzero(self._steps == self._edges.shape[2]))
        everyone, before = np.arange(len(own)), self._totals
        self._frames[everyone, :, self._steps] = np.stack([own, reference], axis=1)
        _extend(self._frames, self._edges, self._steps)
        self._totals = self._edges[everyone, 0, self._steps]
        self._steps += 1
        return self._totals - before, self._totals / self._steps


@v.kernel
def _distance(a: Array, b: Array) -> float:
    """The mean over the points."""
    total = 0.0
    for point in range(len(a)):
        x, y, z = a[point, 0] - b[point, 0], a[point, 1] - b[point, 1], a[point, 2] - b[point, 2]
        total += math.sqrt(x * x + y * y + z * z)
    return total / len(a)


@v.kernel
def _extend(frames: Array, edges: Array, steps: Array) -> None:
    """Grow each square table by a row and a column."""
    for n in range(len(steps)):
        now = steps[n]
        corner = edges[n, 0, now - 1] if now else 0.0
        for side in range(2):
            edge, diagonal, beside = edges[n, side], math.inf, math.inf
            for other in range(now):
                best, diagonal = min(edge[other], diagonal, beside), edge[other]
                beside = best + _distance(frames[n, side, now], frames[n, 1 - side, other])
                edge[other] = beside
            corner = min(corner, beside)
        edges[n, :, now] = corner + _distance(frames[n, 0, now], frames[n, 1, now])
