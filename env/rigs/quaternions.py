"""SciPy's conversions, for (..., 4) wxyz quaternions with any leading axes."""

from functools import reduce

import numpy as np
from scipy.spatial.transform import Rotation

from env.math import rotation
from env.retarget.geometry import orientation
from env.spec import Array

IDENTITY = np.array([1.0, 0.0, 0.0, 0.0])


def product(*turns: Array) -> Array:
    """The last of `turns` is applied first."""
    return reduce(rotation.multiply, turns)


def relative(parent: Array, turn: Array) -> Array:
    """`turn` in the frame of `parent`."""
    return rotation.multiply(rotation.conjugate(parent), turn)


def of(turns: Rotation) -> Array:
    return turns.as_quat(scalar_first=True)


def from_vectors(vectors: Array) -> Array:
    """Each vector is an axis times an angle in radians."""
    return of(Rotation.from_rotvec(vectors.reshape(-1, 3))).reshape(*vectors.shape[:-1], 4)


def to_vectors(turns: Array) -> Array:
    flat = Rotation.from_quat(turns.reshape(-1, 4), scalar_first=True)
    return flat.as_rotvec().reshape(*turns.shape[:-1], 3)


def facing(up: Array, right: Array) -> Array:
    """The turns that take Y to `up`, and Z as near to `right` as that allows."""
    return of(orientation(up, right))


def blend(start: Array, end: Array, shares: Array) -> Array:
    """`shares` of the way from `start` to `end`: (..., 1), or (..., 3) about each axis."""
    return rotation.multiply(start, from_vectors(shares * to_vectors(relative(start, end))))


def mean(turns: Array) -> Array:
    """Over the first axis."""
    return np.linalg.eigh(np.einsum("n...i,n...j->...ij", turns, turns))[1][..., -1]
