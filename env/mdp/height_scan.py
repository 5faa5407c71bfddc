"""The heights of the ground around a character, as a policy sees them."""

import numpy as np

from env import terrain
from env.character import kinematics as k
from env.character.kinematics import Kinematics
from env.character.model import Character
from env.character.roles import roles
from env.math import rotation
from env.spec import Array

# Ahead and to the right, in lengths of a leg. A released layout never changes.
_AHEAD = (-0.4, -0.2, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25)
_ROUND_THE_ROOT = np.array(
    [(x, z) for x in _AHEAD for z in (-0.13, 0.13)]
    + [(x, z) for x in (0, 0.6) for z in (-0.5, 0.5)]
)
_ROUND_A_FOOT = np.array([(x, 0.0) for x in (-0.1, 0.1, 0.25, 0.4, 0.6)])


class GroundView:
    """Around the root, from the level under it; then along each foot's way, from that foot."""

    def __init__(self, character: Character) -> None:
        self._feet, leg = roles(character).feet, k.standing_height(character)
        self._offsets = leg * np.vstack([_ROUND_THE_ROOT, *[_ROUND_A_FOOT] * len(self._feet)])
        counts = [len(_ROUND_THE_ROOT), *[len(_ROUND_A_FOOT)] * len(self._feet)]
        self._owners = np.repeat(np.arange(len(counts)), counts)

    def __call__(self, grounds: Array, state: Kinematics) -> Array:
        """(n, heights) metres, given a levelled `state`."""
        roots = state.pose[:, :3]
        origins = np.hstack([roots[:, None] * (1, 0, 1), state.body_positions[:, self._feet]])
        origins = origins[:, self._owners]
        headings, (ahead, right) = rotation.heading(state.pose[:, None, 3:7]), self._offsets.T
        cosines, sines = np.cos(headings), np.sin(headings)
        ways = np.stack([cosines * ahead + sines * right, cosines * right - sines * ahead], axis=2)
        heights = terrain.heights(grounds, origins[..., ::2] + ways)
        return heights - terrain.levels(grounds, roots)[:, None] - origins[..., 1]
