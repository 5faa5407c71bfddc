"""The angles of a body's three hinges, from the one rotation that they make."""

from itertools import pairwise
from warnings import catch_warnings

import numpy as np
import scipy
from scipy.spatial.transform import Rotation

from env.character.model import Character
from env.math import rotation
from env.spec import Array

_NEAR_LOCK, _SWING, _STEADINESS = 1.1, 0.1, 0.5  # rad of the middle hinge; rad a frame; a weight


def to_hinges(character: Character, angles: Array) -> Array:
    """MimicKit stores a body's three hinges as one rotation vector, in the model's own axes."""
    angles, limits = angles.copy(), character.hinge_limits
    for before, joint in pairwise(character.bodies):
        if joint - before != 3:
            continue
        own = character.links["dof_start"][joint] - 8 + np.arange(3)
        axes = rotation.to_z_up(character.links["axis"][before + 1 : joint + 1])
        with catch_warnings(action="ignore"):  # at gimbal lock, any of the answers is right
            found = Rotation.from_rotvec(angles[:, own]).as_davenport(axes, "intrinsic")
        both = np.stack([found, rotation.wrap_angle(found * (1, -1, 1) + np.pi)])  # the same turns
        excess = np.abs(both - both.clip(*limits[:, own])).sum(axis=2)
        found = both[excess.argmin(axis=0), np.arange(len(found))]
        for frame in np.flatnonzero(np.abs(found[1:, 1]) > _NEAR_LOCK) + 1:
            if np.abs(found[frame] - found[frame - 1]).max() > _SWING:
                turn = rotation.from_rotvec(angles[frame, own])
                found[frame] = _nearby_angles(turn, axes, found[frame - 1], limits[:, own])
        angles[:, own] = found
    return angles


def _nearby_angles(turn: Array, axes: Array, last: Array, limits: Array) -> Array:
    """Near gimbal lock the exact outer angles swing wildly, so they give a little to stay put."""

    def errors(angles: Array) -> Array:
        made = rotation.product(*rotation.from_rotvec(axes * angles[:, None]))
        miss = rotation.to_rotvec(rotation.relative(turn, made))
        return np.append(miss, _STEADINESS * (angles - last)[::2])

    return scipy.optimize.least_squares(errors, last.clip(*limits), bounds=limits).x
