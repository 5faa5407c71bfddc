"""Vector and quaternion (wxyz) arithmetic on tuples, for use inside compiled kernels.

Tuples stay in registers, where small arrays would be allocated. `env.rotation` has the batched
forms. Numba's cache does not see edits to this file from kernels elsewhere: run `make clean`.
"""

import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from env.spec import Array

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]
Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile on first use and cache on disk. Division by zero gives NaN, as in NumPy."""
    return cast(Function, numba.njit(cache=True, error_model="numpy")(function))


@kernel
def vector_at(values: Array, start: int) -> Vector:
    return values[start], values[start + 1], values[start + 2]


@kernel
def quaternion_at(values: Array, start: int) -> Quaternion:
    return values[start], values[start + 1], values[start + 2], values[start + 3]


@kernel
def put(values: Array, start: int, items: tuple[float, ...]) -> None:
    for i in range(len(items)):
        values[start + i] = items[i]


@kernel
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@kernel
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@kernel
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def conjugate(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


@kernel
def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@kernel
def rotate(q: Quaternion, v: Vector) -> Vector:
    axis = (q[1], q[2], q[3])
    twice = scale(cross(axis, v), 2.0)
    return add(add(v, scale(twice, q[0])), cross(axis, twice))


@kernel
def apply_inertia(moments: Vector, rotation: Quaternion, spin: Vector) -> Vector:
    """The inertia tensor of a body with these principal moments and rotation, times `spin`."""
    x, y, z = rotate(conjugate(rotation), spin)
    return rotate(rotation, (moments[0] * x, moments[1] * y, moments[2] * z))


@kernel
def from_rotvec(v: Vector) -> Quaternion:
    angle = math.sqrt(dot(v, v))
    factor = math.sin(0.5 * angle) / angle if angle > 1e-12 else 0.5
    return math.cos(0.5 * angle), v[0] * factor, v[1] * factor, v[2] * factor


@kernel
def to_rotvec(q: Quaternion) -> Vector:
    """The shortest arc, so that `q` and `-q` agree."""
    axis = (q[1], q[2], q[3])
    sine = math.sqrt(dot(axis, axis))
    factor = 2.0 * math.atan2(sine, abs(q[0])) / sine if sine > 1e-12 else 2.0
    return scale(axis, math.copysign(factor, q[0]))
