"""Uneven ground: a plane that rises along +X, with square tiles of different heights on it.

Its own axes are *along* the slope, *up* from the plane, and Z. Tile (0, 0) is centred on the
origin, and level with it. A batch's grounds are (envs, 4) rows: the slope in radians, the largest
step in metres, and where tile (0, 0) lies in one endless pattern.
"""

import math

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import Kinematics, States
from env.character.model import CAPSULE, SPHERE, Character
from env.compiling import inline, kernel, stage
from env.math import vectors as v
from env.math.random import uniform
from env.settings import PhysicsSettings
from env.spec import Array

SLOPE, STEP, PLACE = 0, 1, 2
PLACES = 10_000
_RAMP = 0.6  # m over which a reference is carried across an edge
# Training draws shares of the slope and the step up to this, and takes those past 1 as 1.
_OVERDRAW = 1.4


def as_given(physics: PhysicsSettings, count: int) -> Array:
    return np.tile([math.radians(physics.ground_slope), physics.ground_steps, 0, 0], (count, 1))


def draw(env: int, grounds: Array, seeds: Array, slope: float, step: float) -> None:
    """For training: other tiles, which slope either way, and may be gentler."""
    grounds[env, SLOPE] = slope * v.clip(_OVERDRAW * uniform(seeds, env, -1.0, 1.0), -1.0, 1.0)
    grounds[env, STEP] = step * min(_OVERDRAW * uniform(seeds, env, 0.0, 1.0), 1.0)
    for axis in range(2):
        grounds[env, PLACE + axis] = math.floor(uniform(seeds, env, 0.0, PLACES))


def turns(grounds: Array) -> Array:
    """(..., 4) the rotations from the ground's axes to the world's."""
    half = grounds[..., SLOPE] / 2
    return np.stack([np.cos(half), 0 * half, 0 * half, np.sin(half)], axis=-1)


def tile_heights(grounds: Array, tiles: Array) -> Array:
    """(n, m) above the plane, of the (n, m, 2) `tiles`."""
    heights = np.empty(tiles.shape[:2])
    _tile_heights(k.checked(grounds, len(tiles), 4), np.ascontiguousarray(tiles, float), heights)
    return heights


def places(grounds: Array, positions: Array) -> Array:
    """(n, 2) along the slope and Z, of (n, 3) positions. Rounded, these are their tiles."""
    x, y, z = positions.T
    return np.column_stack([x * np.cos(grounds[:, SLOPE]) + y * np.sin(grounds[:, SLOPE]), z])


def levels(grounds: Array, positions: Array) -> Array:
    """(n,) the `level` under (n, 3) positions."""
    found = np.empty(len(grounds))
    _levels(k.checked(grounds, len(found), 4), k.checked(positions, len(found), 3), found)
    return found


def place(character: Character, grounds: Array, pose: Array, velocity: Array) -> Kinematics:
    """`kinematics.forward`, with clearances from these grounds."""
    state = k.forward(character, pose, velocity)
    origins = np.zeros((len(pose), 3))
    _clearances(character.links, k.checked(grounds, len(pose), 4), origins, state.arrays)
    return state


@inline
def _pattern(row: float, column: float) -> float:
    """In [0, 1], and mostly near either end, so that many steps are nearly full ones."""
    mixed = (int(row) * 40_503 + int(column) * 2_654_435 + 12_345) % 2**31
    for factor in (1_103_515_245, 1_664_525, 22_695_477):
        mixed = ((mixed ^ (mixed >> 15)) * factor) % 2**31
    return math.sin(math.pi * mixed / 2**31) ** 2


@stage
def tile_height(ground: Array, row: float, column: float) -> float:
    if not ground[STEP]:
        return 0.0
    own = _pattern(ground[PLACE] + row, ground[PLACE + 1] + column)
    return float(ground[STEP] * (own - _pattern(ground[PLACE], ground[PLACE + 1])))


@inline
def _ramp(place: float) -> tuple[float, float]:
    """The tile before the nearest edge, and the share of the way from it to the next."""
    first = np.floor(place)
    return first, min(max(0.5 + (place - first - 0.5) / _RAMP, 0.0), 1.0)


@kernel
def _tile_heights(grounds: Array, tiles: Array, heights: Array) -> None:
    for n in range(len(tiles)):
        for m in range(tiles.shape[1]):
            heights[n, m] = tile_height(grounds[n], tiles[n, m, 0], tiles[n, m, 1])


@stage
def height(ground: Array, x: float, z: float) -> float:
    """The world's Y of the ground there."""
    cosine, sine = math.cos(ground[SLOPE]), math.sin(ground[SLOPE])
    return (x * sine + tile_height(ground, np.rint(x / cosine), np.rint(z))) / cosine


@stage
def level(ground: Array, x: float, z: float) -> float:
    """As `height`, but with each edge made a ramp."""
    cosine, sine, above = math.cos(ground[SLOPE]), math.sin(ground[SLOPE]), 0.0
    (row, along), (column, across) = _ramp(x / cosine), _ramp(z)
    for i in range(2):
        for j in range(2):
            share = (along if i else 1 - along) * (across if j else 1 - across)
            above += share * tile_height(ground, row + i, column + j)
    return (x * sine + above) / cosine


@kernel
def _levels(grounds: Array, positions: Array, found: Array) -> None:
    for n in range(len(grounds)):
        found[n] = level(grounds[n], positions[n, 0], positions[n, 2])


@inline
def _above(ground: Array, cosine: float, sine: float, point: v.Vector) -> float:
    x, y, z = point
    return y * cosine - x * sine - tile_height(ground, np.rint(x * cosine + y * sine), np.rint(z))


@stage
def measure_clearances(
    env: int, links: Array, grounds: Array, origins: Array, state: States
) -> None:
    """At a shape's corners, or the centres of its round ends."""
    ground, origin = grounds[env], v.vector_at(origins[env], 0)
    cosine, sine = math.cos(ground[SLOPE]), math.sin(ground[SLOPE])
    for j in range(len(links)):
        link, row, least = links[j], state.rows[env, j], math.inf
        centre = v.add(origin, v.vector_at(row, k.BODY_POSITION))
        turn = v.quaternion_at(row, k.BODY_ROTATION)
        is_round, half = link.geometry == SPHERE or link.geometry == CAPSULE, link.half_size
        for i in range(2 if is_round else link.ball_count):
            arm, radius = v.vector_at(link.balls[i], 0), link.balls[i, 3]
            if is_round:
                arm, radius = (0.0, (2 * i - 1) * (half[1] - half[0]), 0.0), half[0]
            point = v.add(centre, v.rotate(turn, arm))
            least = min(least, _above(ground, cosine, sine, point) - radius)
        row[k.CLEARANCE] = least


@kernel
def _clearances(links: Array, grounds: Array, origins: Array, state: States) -> None:
    for n in range(len(grounds)):
        measure_clearances(n, links, grounds, origins, state)
