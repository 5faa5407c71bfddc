"""Uneven ground as a few boxes that follow each character, for the libraries' engines."""

import numpy as np

from env import terrain
from env.math import rotation
from env.settings import PhysicsSettings
from env.spec import Array

ACROSS = 4  # tiles, each way
_SQUARE = np.indices((ACROSS, ACROSS)).reshape(2, -1).T
COUNT = len(_SQUARE)
HALF_SIZE = (0.5, 1.0, 0.5)


def tile_centres(grounds: Array, roots: Array) -> Array:
    """(n, COUNT, 3) around (n, 3) roots. A box keeps its tile until that is left behind."""
    first = np.floor(terrain.places(grounds, roots))[:, None] - (ACROSS // 2 - 1)
    tiles = first + (_SQUARE - first) % ACROSS
    ups = terrain.tile_heights(grounds, tiles) - HALF_SIZE[1]
    centres = np.stack([tiles[..., 0], ups, tiles[..., 1]], axis=2)
    return rotation.rotate(terrain.turns(grounds)[:, None], centres)


def floor_centres(grounds: Array, places: Array, depth: float = 0.0) -> Array:
    """(n, 3) at (n, 2) `terrain.places`, and `depth` under the lowest that a tile can be."""
    centres = np.column_stack([places[:, 0], -grounds[:, terrain.STEP] - depth, places[:, 1]])
    return rotation.rotate(terrain.turns(grounds), centres)


def placed(physics: PhysicsSettings, grounds: Array, roots: Array) -> tuple[Array, Array]:
    """(n, 1, 4) the turn and (n, slabs, 3) the centres: of an endless floor, then of any tiles."""
    centres = [floor_centres(grounds, np.zeros((len(roots), 2)))[:, None]]
    if physics.ground_steps:
        centres.append(tile_centres(grounds, roots))
    return terrain.turns(grounds)[:, None], np.hstack(centres)
