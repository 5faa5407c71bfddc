"""Vector and quaternion (wxyz) arithmetic on tuples, for kernels. The numbers may be lanes.

Tuples stay in registers, where small arrays would be allocated. `env.math.rotation` has the batched
forms.
"""

import math

from env.compiling import inline
from env.math.lanes import any_less, polynomial, rounded, where_less
from env.spec import Array

Vector = tuple[float, float, float]
Quaternion = tuple[float, float, float, float]

# Series in x^2, several times as fast as the C library. Up to x = pi/2 they are exact to float64,
# and their last eight terms to float32.
COS = tuple((-1) ** n / math.factorial(2 * n) for n in range(10, -1, -1))
SIN_OVER_X = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1))
UP = 0.0, 1.0, 0.0


@inline
def vector_at(values: Array, start: int) -> Vector:
    return values[start], values[start + 1], values[start + 2]


@inline
def quaternion_at(values: Array, start: int) -> Quaternion:
    return values[start], values[start + 1], values[start + 2], values[start + 3]


@inline
def put(values: Array, start: int, items: tuple[float, ...]) -> None:
    for i in range(len(items)):
        values[start + i] = items[i]


@inline
def append(values: Array, start: int, vector: Vector) -> int:
    """Put a vector, and return where the next one goes."""
    values[start], values[start + 1], values[start + 2] = vector
    return start + 3


@inline
def copy(values: Array, into: Array, start: int) -> int:
    """Likewise for an array."""
    for i in range(len(values)):
        into[start + i] = values[i]
    return start + len(values)


@inline
def add(a: Vector, b: Vector) -> Vector:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2]


@inline
def subtract(a: Vector, b: Vector) -> Vector:
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@inline
def scale(a: Vector, factor: float) -> Vector:
    return a[0] * factor, a[1] * factor, a[2] * factor


@inline
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def apart(a: Array, b: Array, start: int) -> Vector:
    """The vector at `start` of `a`, less that of `b`."""
    return subtract(vector_at(a, start), vector_at(b, start))


@inline
def square(a: Vector) -> float:
    return dot(a, a)


@inline
def length(a: Vector) -> float:
    return math.sqrt(dot(a, a))


@inline
def clip(x: float, low: float, high: float) -> float:
    return min(max(x, low), high)


@inline
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def conjugate(q: Quaternion) -> Quaternion:
    return q[0], -q[1], -q[2], -q[3]


@inline
def multiply(a: Quaternion, b: Quaternion) -> Quaternion:
    return (
        a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3],
        a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2],
        a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1],
        a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0],
    )


@inline
def rotate(q: Quaternion, v: Vector) -> Vector:
    axis = (q[1], q[2], q[3])
    twice = scale(cross(axis, v), 2.0)
    return add(add(v, scale(twice, q[0])), cross(axis, twice))


@inline
def apply_inertia(moments: Vector, rotation: Quaternion, spin: Vector) -> Vector:
    """The inertia tensor of a body with these principal moments and rotation, times `spin`."""
    x, y, z = rotate(conjugate(rotation), spin)
    return rotate(rotation, (moments[0] * x, moments[1] * y, moments[2] * z))


@inline
def about_y(angle: float) -> Quaternion:
    return from_rotvec((0.0, angle, 0.0))


@inline
def heading(q: Quaternion) -> float:
    """As `env.math.rotation.heading`."""
    x, _, z = rotate(q, (1.0, 0.0, 0.0))
    return math.atan2(-z, x)


@inline
def from_rotvec(v: Vector) -> Quaternion:
    squared = 0.25 * dot(v, v)  # of half the angle
    share = sign = 1.0
    if any_less(
        (math.pi / 2) ** 2, squared
    ):  # whole turns are taken off, and each changes the sign
        half = max(math.sqrt(squared), 1.0)
        turns = rounded(half * (1 / math.pi))
        share, sign = 1 - math.pi * turns / half, 1 - 4 * abs(turns / 2 - rounded(turns / 2))
    reduced = squared * share * share
    x, y, z = scale(v, 0.5 * sign * share * polynomial(SIN_OVER_X, reduced))
    return sign * polynomial(COS, reduced), x, y, z


@inline
def to_rotvec(q: Quaternion) -> Vector:
    """The shortest arc, so that `q` and `-q` agree."""
    axis = (q[1], q[2], q[3])
    sine = length(axis)
    factor = where_less(1e-12, sine, 2.0 * math.atan2(sine, abs(q[0])) / sine, 2.0)
    return scale(axis, where_less(q[0], 0.0, -factor, factor))
