"""Batched rotations. Quaternions are (..., 4) wxyz, vectors (..., 3); leading axes broadcast."""

from collections.abc import Callable
from functools import wraps

import numpy as np
from numpy.typing import ArrayLike

from env.compiling import kernel
from env.math import vectors as v
from env.spec import Array

Z_TO_Y = np.array([0.5**0.5, -(0.5**0.5), 0.0, 0.0])  # a quarter turn about X
_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])


def _broadcasting(by_row: Callable[..., None]) -> Callable[[Array, Array], Array]:
    """Its result is shaped as its second operand. Numba's `guvectorize` caches a function in two
    files, and crashes ever after if two processes each wrote one."""
    compiled = kernel(by_row)

    @wraps(by_row)
    def call(a: Array, b: Array) -> Array:
        a, b = np.asarray(a), np.asarray(b)
        leading = np.broadcast(a[..., 0], b[..., 0]).shape
        first, second, out = (np.empty((*leading, each.shape[-1])) for each in (a, b, b))
        first[...], second[...] = a, b
        compiled(*(each.reshape(-1, each.shape[-1]) for each in (first, second, out)))
        return out

    return call


@_broadcasting
def multiply(a: Array, b: Array, out: Array) -> None:
    """The rotation `b`, then `a`."""
    for n in range(len(out)):
        v.put(out[n], 0, v.multiply(v.quaternion_at(a[n], 0), v.quaternion_at(b[n], 0)))


@_broadcasting
def rotate(q: Array, vectors: Array, out: Array) -> None:
    """Turn `vectors` by `q`."""
    for n in range(len(out)):
        v.put(out[n], 0, v.rotate(v.quaternion_at(q[n], 0), v.vector_at(vectors[n], 0)))


@_broadcasting
def cross(a: Array, b: Array, out: Array) -> None:
    """As `np.cross`, at a fraction of its cost per call."""
    for n in range(len(out)):
        v.put(out[n], 0, v.cross(v.vector_at(a[n], 0), v.vector_at(b[n], 0)))


def conjugate(q: Array) -> Array:
    return q * _CONJUGATE


def about_y(angles: Array) -> Array:
    """Turns about the up axis, in radians."""
    q = np.zeros((*np.shape(angles), 4))
    q[..., 0] = np.cos(0.5 * angles)
    q[..., 2] = np.sin(0.5 * angles)
    return q


def heading(q: Array) -> Array:
    """DeepMimic's heading: the angle about Y of the rotated X axis."""
    return bearing(rotate(q, np.array([1.0, 0.0, 0.0])))


def twist(q: Array) -> Array:
    """Radians of it about Y, up to a whole turn. Unlike a heading, it suits a body that lies."""
    return 2 * np.arctan2(q[..., 2], q[..., 0])


def bearing(vectors: Array) -> Array:
    """The angle about Y from the X axis to each vector."""
    return np.arctan2(-vectors[..., 2], vectors[..., 0])


def wrap_angle(angles: Array) -> Array:
    """Into [-pi, pi)."""
    return (angles + np.pi) % (2 * np.pi) - np.pi


def to_y_up(values: ArrayLike) -> Array:
    """Vectors or quaternions of a world with Z up, as seen with Y up. Every frame is turned."""
    *w, x, y, z = np.moveaxis(np.asarray(values, float), -1, 0)
    return np.stack([*w, x, z, -y], axis=-1)


def to_z_up(values: ArrayLike) -> Array:
    """The inverse of `to_y_up`."""
    *w, x, y, z = np.moveaxis(np.asarray(values, float), -1, 0)
    return np.stack([*w, x, -z, y], axis=-1)
