"""The heights of the ground around a character, as a policy sees them."""

import math

import numpy as np

from env import terrain
from env.character import kinematics as k
from env.character.kinematics import States
from env.math import vectors as v
from env.mdp.context import provide
from env.mdp.terms import observation
from env.spec import Array

# Ahead and to the right, in lengths of a leg.
_AHEAD = (-0.4, -0.2, 0.0, 0.2, 0.4, 0.6, 0.8, 1.0, 1.25)
_ROUND_THE_ROOT = np.array(
    [(x, z) for x in _AHEAD for z in (-0.13, 0.13)]
    + [(x, z) for x in (0, 0.6) for z in (-0.5, 0.5)]
)
_ROUND_A_FOOT = np.array([(x, 0.0) for x in (-0.1, 0.1, 0.25, 0.4, 0.6)])


@observation
def height_scan(
    env: int, out: Array, state: States, feet: Array, leg: float, origins: Array, grounds: Array
) -> int:
    """Around the root, from the level under it; then along each foot's way, from that foot."""
    heading, at = v.heading(v.quaternion_at(state.pose[env], 3)), 0
    cosine, sine = leg * math.cos(heading), leg * math.sin(heading)
    for i in range(-1, len(feet)):
        place = v.add(v.vector_at(origins[env], 0), (state.pose[env, 0], 0.0, state.pose[env, 2]))
        if i >= 0:
            foot = v.vector_at(state.rows[env, feet[i]], k.BODY_POSITION)
            place = v.add(v.vector_at(origins[env], 0), foot)
        for ahead, right in _ROUND_A_FOOT if i >= 0 else _ROUND_THE_ROOT:
            way = cosine * ahead + sine * right, cosine * right - sine * ahead
            height = terrain.height(grounds[env], place[0] + way[0], place[2] + way[1])
            out[env, at], at = height - place[1], at + 1
    return at


provide(leg=lambda c: k.standing_height(c.character))
