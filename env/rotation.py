"""Batched rotations. Quaternions are (..., 4) wxyz, vectors (..., 3); leading axes broadcast."""

from collections.abc import Callable
from typing import cast

import numba
import numpy as np
from numpy.typing import ArrayLike

from env import vectors as v
from env.compiling import CAN_CACHE
from env.spec import Array

Z_TO_Y = np.array([0.5**0.5, -(0.5**0.5), 0.0, 0.0])  # a quarter turn about X
_CONJUGATE = np.array([1.0, -1.0, -1.0, -1.0])


def _broadcasting(layout: str) -> Callable[[Callable[..., None]], Callable[[Array, Array], Array]]:
    compile_ufunc = numba.guvectorize("void(f8[:], f8[:], f8[:])", layout, cache=CAN_CACHE)
    return cast(Callable[[Callable[..., None]], Callable[[Array, Array], Array]], compile_ufunc)


@_broadcasting("(q),(q)->(q)")
def multiply(a: Array, b: Array, out: Array) -> None:
    """The rotation `b`, then `a`."""
    v.put(out, 0, v.multiply(v.quaternion_at(a, 0), v.quaternion_at(b, 0)))


@_broadcasting("(q),(v)->(v)")
def rotate(q: Array, vectors: Array, out: Array) -> None:
    """Turn `vectors` by `q`."""
    v.put(out, 0, v.rotate(v.quaternion_at(q, 0), v.vector_at(vectors, 0)))


@_broadcasting("(v),(v)->(v)")
def cross(a: Array, b: Array, out: Array) -> None:
    """As `np.cross`, at a tenth of its cost per call."""
    v.put(out, 0, v.cross(v.vector_at(a, 0), v.vector_at(b, 0)))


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
