"""A clip as animation formats want it: a name and a rotation in its parent's frame per joint."""

import re
from collections.abc import Sequence

from env.character import kinematics
from env.character.model import Character
from env.math import rotation
from env.spec import Array


def plain_names(given: Sequence[str]) -> list[str]:
    """Joint names that are single, distinct words."""
    names: list[str] = []
    for name in given:
        word = re.sub(r"[^\w.:-]", "_", name)
        while word in names:
            word += "_"
        names.append(word)
    return names


def local_rotations(character: Character, poses: Array) -> Array:
    """(frames, joints, 4) with each joint's fixed turn included, and no sign flips over time."""
    world = kinematics.forward(character, poses).joint_rotations
    local = rotation.relative(world[:, character.links["parent"]], world)
    local[:, 0] = world[:, 0]
    return rotation.without_flips(local)
