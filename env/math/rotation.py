"""Batched rotations. Quaternions are (..., 4) wxyz, vectors (..., 3); leading axes broadcast."""

import warnings
from collections.abc import Callable
from functools import reduce, wraps

import numpy as np
from numpy.typing import ArrayLike

from env.compiling import kernel
from env.math import vectors as v
from env.math.geometry import across, angle_between, dot, length, unit
from env.spec import Array

IDENTITY = np.array([1.0, 0.0, 0.0, 0.0])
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


def product(*turns: Array) -> Array:
    """The last of `turns` is applied first."""
    return reduce(multiply, turns)


def relative(parent: Array, q: Array) -> Array:
    """`q` in the frame of `parent`."""
    return multiply(conjugate(parent), q)


def unrotate(q: Array, vectors: Array) -> Array:
    """`vectors` in the frame of `q`."""
    return rotate(conjugate(q), vectors)


def angle(a: Array, b: Array) -> Array:
    """Radians between unit quaternions."""
    return 2 * np.arccos(np.minimum(np.abs(dot(a, b)), 1.0))


def slerp(start: Array, end: Array, shares: Array) -> Array:
    """`shares` of the way from `start` to `end`: (..., 1), or (..., 3) about each axis."""
    return multiply(start, from_rotvec(shares * to_rotvec(relative(start, end))))


def interpolate(times: Array, keys: Array, q: Array) -> Array:
    """As `np.interp`, for (keys, 4) rotations at rising times."""
    places = np.interp(times, keys, np.arange(len(keys)))
    before = places.astype(int)
    return slerp(q[before], q[np.minimum(before + 1, len(q) - 1)], (places - before)[:, None])


def mean(q: Array) -> Array:
    """Over the first axis."""
    return np.linalg.eigh(np.einsum("n...i,n...j->...ij", q, q))[1][..., -1]


def without_flips(q: Array) -> Array:
    """(frames, ..., 4) with each quaternion on the side of the one before it."""
    flips = np.where(dot(q[1:], q[:-1]) < 0, -1.0, 1.0)[..., None]
    return np.concatenate([q[:1], q[1:] * np.cumprod(flips, axis=0)])


def swing(start: Array, end: Array) -> Array:
    """The shortest turns from directions `start` to `end`. Opposite ones have none."""
    return from_rotvec(unit(cross(start, end)) * angle_between(start, end)[..., None])


def facing(up: Array, right: Array) -> Array:
    """The turns that take Y to `up`, and Z as near to `right` as that allows."""
    up = unit(up)
    right = across(right, up)
    return from_matrix(np.stack([cross(up, right), up, right], axis=-1))


def from_rotvec(vectors: Array) -> Array:
    """Each vector is an axis times an angle in radians."""
    half = length(vectors)[..., None] / 2
    return np.concatenate([np.cos(half), vectors * np.sinc(half / np.pi) / 2], axis=-1)


def to_rotvec(q: Array) -> Array:
    """By the shorter way, so that `q` and `-q` agree."""
    half = np.arctan2(length(q[..., 1:]), np.abs(q[..., 0]))
    return unit(q[..., 1:]) * np.copysign(2 * half, q[..., 0])[..., None]


def from_matrix(matrices: Array) -> Array:
    from scipy.spatial.transform import Rotation  # too slow to import for every run

    flat = Rotation.from_matrix(matrices.reshape(-1, 3, 3)).as_quat(scalar_first=True)
    return flat.reshape(*matrices.shape[:-2], 4)


def to_matrix(q: Array) -> Array:
    """(..., 3, 3), whatever the quaternions' lengths."""
    return rotate(unit(q)[..., None, :], np.eye(3)).swapaxes(-1, -2)


def from_euler(order: str, radians: ArrayLike) -> Array:
    """(..., 3) angles about axes that turn with the body, as "ZXY", or that are fixed, as "xyz"."""
    axes = np.eye(3)[["xyz".index(axis) for axis in order.lower()]]
    turns = np.moveaxis(from_rotvec(np.asarray(radians)[..., None] * axes), -2, 0)
    return product(*(turns if order.isupper() else turns[::-1]))


def to_euler(order: str, q: ArrayLike) -> Array:
    """The inverse of `from_euler`, for (4,) or (n, 4)."""
    from scipy.spatial.transform import Rotation

    with warnings.catch_warnings(action="ignore"):  # at gimbal lock, any of the answers is right
        return Rotation.from_quat(q, scalar_first=True).as_euler(order)


def from_xyzw(q: Array) -> Array:
    return np.roll(q, 1, axis=-1)


def to_xyzw(q: Array) -> Array:
    return np.roll(q, -1, axis=-1)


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
