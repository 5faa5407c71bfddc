"""Rotations and spatial vectors on lanes. `env.math.vectors` has the rest, and works on lanes too.

A spatial vector is (angular, linear). A matrix is its three columns, and a symmetric one is
(xx, yy, zz, xy, xz, yz). A spatial inertia is (A, B, C) of [[A, B], [B', C]]: 21 numbers.
"""

import math

from env.compiling import inline
from env.math import vectors as v
from env.math.lanes import (
    ATAN_OVER_X,
    Lanes,
    broadcast,
    load,
    polynomial,
    rounded,
    store,
    where_less,
)
from env.spec import Array

Vector = tuple[Lanes, Lanes, Lanes]
Quaternion = tuple[Lanes, Lanes, Lanes, Lanes]
Spatial = tuple[Vector, Vector]
Matrix = tuple[Vector, Vector, Vector]
Symmetric = tuple[Vector, Vector]  # the diagonal, then the rest
Inertia = tuple[Symmetric, Matrix, Symmetric]

_COS, _SIN_OVER_X = v.COS[-8:], v.SIN_OVER_X[-8:]


@inline
def within(a: Lanes, bound: Lanes) -> Lanes:
    return v.clip(a, -bound, bound)


@inline
def vector(x: float, y: float, z: float) -> Vector:
    return broadcast(x), broadcast(y), broadcast(z)


@inline
def still() -> Spatial:
    return vector(0.0, 0.0, 0.0), vector(0.0, 0.0, 0.0)


@inline
def load3(rows: Array, at: int) -> Vector:
    return load(rows, at), load(rows, at + 1), load(rows, at + 2)


@inline
def load4(rows: Array, at: int) -> Quaternion:
    return load(rows, at), load(rows, at + 1), load(rows, at + 2), load(rows, at + 3)


@inline
def load6(rows: Array, at: int) -> Spatial:
    return load3(rows, at), load3(rows, at + 3)


@inline
def load9(rows: Array, at: int) -> Matrix:
    return load3(rows, at), load3(rows, at + 3), load3(rows, at + 6)


@inline
def load21(rows: Array, at: int) -> Inertia:
    return load6(rows, at), load9(rows, at + 6), load6(rows, at + 15)


@inline
def store3(rows: Array, at: int, a: Vector) -> None:
    store(rows, at, a[0])
    store(rows, at + 1, a[1])
    store(rows, at + 2, a[2])


@inline
def store4(rows: Array, at: int, q: Quaternion) -> None:
    store(rows, at, q[0])
    store3(rows, at + 1, (q[1], q[2], q[3]))


@inline
def store6(rows: Array, at: int, a: Spatial) -> None:
    store3(rows, at, a[0])
    store3(rows, at + 3, a[1])


@inline
def store9(rows: Array, at: int, m: Matrix) -> None:
    store6(rows, at, (m[0], m[1]))
    store3(rows, at + 6, m[2])


@inline
def store21(rows: Array, at: int, inertia: Inertia) -> None:
    store6(rows, at, inertia[0])
    store9(rows, at + 6, inertia[1])
    store6(rows, at + 15, inertia[2])


@inline
def add_scaled(a: Vector, b: Vector, factor: Lanes) -> Vector:
    return a[0] + b[0] * factor, a[1] + b[1] * factor, a[2] + b[2] * factor


@inline
def add6(a: Spatial, b: Spatial) -> Spatial:
    return v.add(a[0], b[0]), v.add(a[1], b[1])


@inline
def scale6(a: Spatial, factor: Lanes) -> Spatial:
    return v.scale(a[0], factor), v.scale(a[1], factor)


@inline
def add_scaled6(a: Spatial, b: Spatial, factor: Lanes) -> Spatial:
    return add_scaled(a[0], b[0], factor), add_scaled(a[1], b[1], factor)


@inline
def dot6(a: Spatial, b: Spatial) -> Lanes:
    return v.dot(a[0], b[0]) + v.dot(a[1], b[1])


@inline
def transform(m: Matrix, a: Vector) -> Vector:
    return add_scaled(add_scaled(v.scale(m[0], a[0]), m[1], a[1]), m[2], a[2])


@inline
def transform_back(m: Matrix, a: Vector) -> Vector:
    return v.dot(m[0], a), v.dot(m[1], a), v.dot(m[2], a)


@inline
def apply_symmetric(s: Symmetric, a: Vector) -> Vector:
    (xx, yy, zz), (xy, xz, yz) = s
    return transform(((xx, xy, xz), (xy, yy, yz), (xz, yz, zz)), a)


@inline
def add_outer(s: Symmetric, a: Vector, factor: Lanes) -> Symmetric:
    """s + factor a a'"""
    (xx, yy, zz), (xy, xz, yz) = s
    x, y, z = v.scale(a, factor)
    diagonal = xx + x * a[0], yy + y * a[1], zz + z * a[2]
    return diagonal, (xy + x * a[1], xz + x * a[2], yz + y * a[2])


@inline
def momentum(inertia: Inertia, motion: Spatial) -> Spatial:
    (a, b, c), (angular, linear) = inertia, motion
    return (
        v.add(apply_symmetric(a, angular), transform(b, linear)),
        v.add(transform_back(b, angular), apply_symmetric(c, linear)),
    )


@inline
def subtract_outer(inertia: Inertia, w: Spatial) -> Inertia:
    """inertia - w w'"""
    (a, b, c), (angular, (x, y, z)) = inertia, w
    b = add_scaled(b[0], angular, -x), add_scaled(b[1], angular, -y), add_scaled(b[2], angular, -z)
    return add_outer(a, angular, -1.0), b, add_outer(c, w[1], -1.0)


@inline
def add_inertias(one: Inertia, other: Inertia) -> Inertia:
    b = v.add(one[1][0], other[1][0]), v.add(one[1][1], other[1][1]), v.add(one[1][2], other[1][2])
    return add6(one[0], other[0]), b, add6(one[2], other[2])


@inline
def to_matrix(q: Quaternion) -> Matrix:
    w, x, y, z = q
    x2, y2, z2 = x + x, y + y, z + z
    return (
        (1.0 - y * y2 - z * z2, x * y2 + w * z2, x * z2 - w * y2),
        (x * y2 - w * z2, 1.0 - x * x2 - z * z2, y * z2 + w * x2),
        (x * z2 + w * y2, y * z2 - w * x2, 1.0 - x * x2 - y * y2),
    )


@inline
def renormalized(q: Quaternion) -> Quaternion:
    """One Newton step, which is enough for a quaternion that only rounding has stretched."""
    factor = 1.5 - 0.5 * (q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3])
    return q[0] * factor, q[1] * factor, q[2] * factor, q[3] * factor


@inline
def from_rotvec(turn: Vector) -> Quaternion:
    """Of up to half a revolution."""
    half_squared = 0.25 * v.dot(turn, turn)
    x, y, z = v.scale(turn, 0.5 * polynomial(_SIN_OVER_X, half_squared))
    return polynomial(_COS, half_squared), x, y, z


@inline
def about_axis(axis: v.Vector, angle: Lanes) -> Quaternion:
    """Of any angle."""
    return from_rotvec(v.scale(axis, angle - math.tau * rounded(angle * (1 / math.tau))))


@inline
def to_rotvec(q: Quaternion) -> Vector:
    """The shortest arc. The tangent of a quarter of its angle is |xyz| / (1 + |w|), at most 1."""
    axis, inverse = (q[1], q[2], q[3]), 1.0 / (1.0 + abs(q[0]))
    factor = 4.0 * inverse * polynomial(ATAN_OVER_X, v.dot(axis, axis) * inverse * inverse)
    return v.scale(axis, where_less(q[0], 0.0, -factor, factor))
