"""Batched vectors, (..., 3) or of any other width; leading axes broadcast."""

import numpy as np

from env.spec import Array

FORWARD, UP, RIGHT = np.eye(3)  # the humanoid's axes at rest
HORIZONTAL = FORWARD + RIGHT


def length(vectors: Array) -> Array:
    return np.sqrt(dot(vectors, vectors))


def unit(vectors: Array) -> Array:
    return vectors / np.maximum(length(vectors), 1e-12)[..., None]


def dot(a: Array, b: Array) -> Array:
    return np.einsum("...i,...i->...", a, b)


def angle_between(a: Array, b: Array) -> Array:
    return np.arctan2(length(np.cross(a, b)), dot(a, b))


def across(vectors: Array, axis: Array) -> Array:
    """Unit vectors: the part of `vectors` at right angles to the unit `axis`."""
    return unit(vectors - dot(vectors, axis)[..., None] * axis)
