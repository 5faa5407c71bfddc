"""The roles of a character's links: which are its feet, its legs and its torso."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from env.character import kinematics
from env.character.model import REVOLUTE, SPHERICAL, Character
from env.spec import Array


class Roles(NamedTuple):
    """Indices of joints."""

    feet: Array
    torso: int  # whose place a state estimator gives
    torso_origin: tuple[float, float, float]  # that point, in its joint's frame


@lru_cache(maxsize=16)
def roles(character: Character) -> Roles:
    """A robot's come from its model. A figure's feet are the end effectors that it stands on at
    rest, and its torso is its root."""
    if robot := character.robot:
        return Roles(np.array(robot.feet), robot.torso, robot.origins[robot.torso])
    at_rest = kinematics.forward(character, character.rest_pose()[None]).clearances[0]
    ends = character.end_effectors
    return Roles(ends[at_rest[ends] <= at_rest.min() + 0.15 * np.ptp(at_rest)], 0, (0.0, 0.0, 0.0))


def legs(character: Character) -> Array | None:
    """(2, 3) the hip, knee and ankle of the right leg, then the left's, if it has two such."""
    links, ankles = character.links, roles(character).feet
    knees = links["parent"][ankles]
    found = np.column_stack([links["parent"][knees], knees, ankles])
    if len(found) != 2 or (links["kind"][found] != (SPHERICAL, REVOLUTE, SPHERICAL)).any():
        return None
    places = kinematics.forward(character, character.rest_pose()[None]).joint_positions[0, ankles]
    return found[np.argsort(-places[:, 2])]
