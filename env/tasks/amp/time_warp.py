"""Dynamic time warping between a simulated motion and its reference, kept up step by step."""

import math

import numpy as np

from env.compiling import inline, kernel
from env.spec import Array


class TimeWarp:
    """The least total distance of any alignment of two motions that share their start and end.

    Running a little early or late costs next to nothing, but standing still does not get by.
    An episode longer than `window` steps is measured a window at a time.
    """

    per_character = "_frames", "_edges", "_steps", "_totals"

    def __init__(self, num_envs: int, points: int, window: int) -> None:
        self._frames = np.zeros((num_envs, 2, points, 3, window), np.float32)  # of each motion
        self._distances = np.zeros(window, np.float32)
        # The table's last row and last column: each motion's newest frame against the other's.
        self._edges = np.zeros((num_envs, 2, window))
        self._steps, self._totals = np.zeros(num_envs, np.int64), np.zeros(num_envs)

    def restart(self, ids: Array) -> None:
        self._steps[ids] = self._totals[ids] = 0

    def add(self, own: Array, reference: Array) -> tuple[Array, Array]:
        """Take a frame of each, (envs, points, 3). Give the total's growth, and its mean a step."""
        self.restart(np.flatnonzero(self._steps == self._edges.shape[2]))
        everyone, before = np.arange(len(own)), self._totals
        self._frames[everyone, ..., self._steps] = np.stack([own, reference], axis=1)
        _extend(self._frames, self._edges, self._steps, self._distances)
        self._totals = self._edges[everyone, 0, self._steps]
        self._steps += 1
        return self._totals - before, self._totals / self._steps


@inline
def _measure(own: Array, other: Array, now: int, distances: Array) -> None:
    """From one motion's frame `now` to each of the other's so far, summed over the points."""
    distances[: now + 1] = 0.0
    for point in range(len(own)):
        x, y, z = own[point, 0, now], own[point, 1, now], own[point, 2, now]
        xs, ys, zs = other[point, 0], other[point, 1], other[point, 2]
        for t in range(now + 1):  # time is the last axis, so that this loop is vectorized
            dx, dy, dz = xs[t] - x, ys[t] - y, zs[t] - z
            distances[t] += math.sqrt(dx * dx + dy * dy + dz * dz)


@kernel
def _extend(frames: Array, edges: Array, steps: Array, distances: Array) -> None:
    """Grow each square table by a row and a column."""
    share = 1 / frames.shape[2]
    for n in range(len(steps)):
        now = steps[n]
        corner = edges[n, 0, now - 1] if now else 0.0
        for side in range(2):
            _measure(frames[n, side], frames[n, 1 - side], now, distances)
            edge, diagonal, beside = edges[n, side], math.inf, math.inf
            for other in range(now):
                best, diagonal = min(edge[other], diagonal, beside), edge[other]
                edge[other] = beside = best + share * distances[other]
            corner = min(corner, beside)
        edges[n, 0, now] = edges[n, 1, now] = corner + share * distances[now]
