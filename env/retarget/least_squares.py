"""Linear least squares over a track, whose normal equations are banded."""

import numpy as np
from scipy.linalg import solveh_banded

from env.spec import Array

_STENCILS = (1,), (-1, 1), (1, -2, 1)


class TrackProblem:
    """Finds (frames, n) unknowns `x` that minimise a sum of squares, each of neighbouring frames.

    Every term is a residual `value + slope @ x`, already divided by its tolerance.
    """

    def __init__(self, frames: int, size: int) -> None:
        self._own = np.zeros((frames, size, size))  # of a frame with itself
        self._next = np.zeros((frames, size, size))  # of the next frame with it
        self._alike = np.zeros((3, frames, size))  # of each unknown with itself, 0 to 2 frames on
        self._pull = np.zeros((frames, size))

    def add(self, values: Array, slopes: Array, frames: slice | Array = slice(None)) -> None:
        """Residuals (frames, k) within a frame, with slopes (frames, k, n)."""
        self._own[frames] += slopes.swapaxes(1, 2) @ slopes
        self._pull[frames] -= (values[:, None] @ slopes)[:, 0]

    def add_between(self, values: Array, before: Array, after: Array) -> None:
        """Residuals (frames - 1, k) of each frame and the next, with their slopes in both."""
        self.add(values, before, slice(-1))
        self.add(values, after, slice(1, None))
        self._next[:-1] += after.swapaxes(1, 2) @ before

    def add_differences(self, order: int, values: Array, weights: Array) -> None:
        """Residuals `weights * (values + np.diff(x, order, axis=0))`, up to the second order."""
        stencil, squares, count = _STENCILS[order], weights**2, len(values)
        for at, factor in enumerate(stencil):
            self._pull[at : at + count] -= factor * squares * values
            for lag, other in enumerate(stencil[at:]):
                self._alike[lag, at : at + count] += factor * other * squares

    def solve(self) -> Array:
        frames, size = self._pull.shape
        bands = np.zeros((frames, size, 2 * size + 1))  # each column, from the diagonal down
        for column in range(size):
            bands[:, column, : size - column] = self._own[:, column, column:]
            bands[:, column, size - column : 2 * size - column] = self._next[:, :, column]
        bands[:, :, ::size] += np.moveaxis(self._alike, 0, -1)
        packed = bands.reshape(frames * size, -1).T
        found = solveh_banded(packed, self._pull.ravel(), overwrite_ab=True, lower=True)
        return found.reshape(frames, size)
