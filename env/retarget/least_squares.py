"""Linear least squares over a track, whose normal equations are banded."""

import numpy as np
from scipy.linalg import solveh_banded

from env.spec import Array


class TrackProblem:
    """Finds (frames, n) unknowns `x` that minimise a sum of squares, each of neighbouring frames.

    Every term is a residual `value + slope @ (x - at)`, already divided by its tolerance.
    """

    def __init__(self, at: Array) -> None:
        frames, size = at.shape
        self._at = at
        self._own = np.zeros((frames, size, size))  # of a frame with itself
        self._next = np.zeros((frames, size, size))  # of the next frame with it
        self._skip = np.zeros((frames, size))  # of each unknown with itself, two frames on
        self._pull = np.zeros((frames, size))

    def add(self, values: Array, slopes: Array) -> None:
        """Residuals (frames, k) within a frame, with slopes (frames, k, n)."""
        self._own += slopes.swapaxes(1, 2) @ slopes
        self._pull += _transposed(slopes, _times(slopes, self._at) - values)

    def add_between(self, values: Array, before: Array, after: Array) -> None:
        """Residuals (frames - 1, k) of each frame and the next, with their slopes in both."""
        targets = _times(before, self._at[:-1]) + _times(after, self._at[1:]) - values
        for frames, slopes in ((slice(-1), before), (slice(1, None), after)):
            self._own[frames] += slopes.swapaxes(1, 2) @ slopes
            self._pull[frames] += _transposed(slopes, targets)
        self._next[:-1] += after.swapaxes(1, 2) @ before

    def keep_small(self, stiffness: Array, smoothness: Array) -> None:
        """Weights (n,) of the unknowns, and (frames, n) of their second differences."""
        own, following = (np.einsum("fii->fi", each) for each in (self._own, self._next))  # views
        squares = smoothness[1:-1] ** 2
        own += stiffness**2
        own[:-2] += squares
        own[1:-1] += 4 * squares
        own[2:] += squares
        following[:-2] -= 2 * squares
        following[1:-1] -= 2 * squares
        self._skip[:-2] += squares

    def solve(self) -> Array:
        frames, size = self._at.shape
        bands = np.zeros((frames, size, 2 * size + 1))  # each column, from the diagonal down
        for column in range(size):
            bands[:, column, : size - column] = self._own[:, column:, column]
            bands[:, column, size - column : 2 * size - column] = self._next[:, :, column]
        bands[:, :, -1] = self._skip
        found = solveh_banded(bands.reshape(frames * size, -1).T, self._pull.ravel(), lower=True)
        return found.reshape(frames, size)


def _times(slopes: Array, unknowns: Array) -> Array:
    return (slopes @ unknowns[..., None])[..., 0]


def _transposed(slopes: Array, residuals: Array) -> Array:
    return (residuals[:, None] @ slopes)[:, 0]
