"""What the eye minds and DeepMimic's reward does not: feet that slide or drag."""

import math
from typing import NamedTuple

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import Kinematics, States
from env.character.model import MAX_BALLS, Character
from env.character.roles import roles
from env.compiling import inline, kernel
from env.math import vectors as v
from env.spec import Array

_TOUCHING_M = 0.01  # as `import` measures slide
_LIFTED_M = 0.06  # any higher is as good as this


class Blemishes(NamedTuple):
    """Every array is (envs,)."""

    slip: Array  # m/s, summed over the feet on the floor, beyond the reference's own
    contact: Array  # the number of feet that are down and should be up, or the reverse


class Footwork:
    """Remembers each character's last step."""

    def __init__(self, character: Character, num_envs: int, step_seconds: float) -> None:
        self._links, self._step_seconds = character.links, step_seconds
        self._feet = roles(character).feet
        # The character's and the reference's feet: the bottoms of each one's balls.
        self._corners = np.empty((num_envs, 2, len(self._feet), MAX_BALLS, 3))
        self.restart(np.arange(num_envs))

    def restart(self, ids: Array) -> None:
        self._corners[ids] = np.inf

    def blemishes(self, state: Kinematics, reference: Kinematics) -> Blemishes:
        """Of the step that led to `state`."""
        k.checked(state.pose, len(self._corners), reference.pose.shape[1])
        found = Blemishes(*np.zeros((len(Blemishes._fields), len(state.pose))))
        memory = self._corners, self._step_seconds
        _blemishes(self._links, self._feet, state.arrays, reference.arrays, *memory, found)
        return found


@inline
def _slip(link: Array, row: Array, corners: Array) -> float:
    """Metres by which the middle of the touching corners has moved. Updates `corners`."""
    if row[k.CLEARANCE] >= _TOUCHING_M:
        corners[:, 1] = np.inf
        return 0.0
    centre, turn = v.vector_at(row, k.BODY_POSITION), v.quaternion_at(row, k.BODY_ROTATION)
    x = z = count = 0.0
    floor = centre[1] - k.depth(link, turn) - row[k.CLEARANCE]  # the ground's height there
    for i in range(link["ball_count"]):
        ball = link["balls"][i]
        corner = v.add(centre, v.rotate(turn, v.vector_at(ball, 0)))
        corner = v.subtract(corner, (0.0, ball[3] + floor, 0.0))
        if max(corner[1], corners[i, 1]) < _TOUCHING_M:
            x, z, count = x + corner[0] - corners[i, 0], z + corner[2] - corners[i, 2], count + 1
        v.put(corners[i], 0, corner)
    return math.hypot(x, z) / max(count, 1.0)


@inline
def _lift(row: Array) -> float:
    return min(max(row[k.CLEARANCE] / _LIFTED_M, 0.0), 1.0)


@kernel
def _blemishes(
    links: Array,
    feet: Array,
    state: States,
    wanted: States,
    corners: Array,
    seconds: float,
    found: Blemishes,
) -> None:
    for n in range(len(state.pose)):
        for f in range(len(feet)):
            link, own, other = links[feet[f]], state.rows[n], wanted.rows[n]
            slip = _slip(link, own[feet[f]], corners[n, 0, f])
            slip -= _slip(link, other[feet[f]], corners[n, 1, f])
            found.slip[n] += max(slip, 0.0) / seconds
            found.contact[n] += (_lift(own[feet[f]]) - _lift(other[feet[f]])) ** 2
