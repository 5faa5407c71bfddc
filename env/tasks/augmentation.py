"""More clips from a library's: mirror images, and the same motions as other performers do them."""

from dataclasses import replace

import numpy as np

from env import kinematics, rotation
from env.character import SPHERICAL, Character
from env.mirror import mirrored
from env.motion import Clip
from env.spec import Array
from env.tasks.reflexes import legs

_MOST_VARIANTS, _MOST_FRAMES = 3, 600_000  # of each clip and its image; of them all, for memory
_PACES = (0.87, 1.15)
# Deviations, in radians. A limb's shrinks with the share of the body that its joint carries.
_PELVIS_PITCH, _LEG_ROLL, _TOE_OUT, _LIMB, _BY_MASS = 0.08, 0.025, 0.12, 0.25, 10.0
_OFF_THE_FLOOR = 0.05  # m


def augmented(character: Character, clips: tuple[Clip, ...]) -> tuple[Clip, ...]:
    """The clips, then their mirror images, then for a biped, variants of both: always the same
    ones, and each set in the clips' order."""
    clips += mirrored(character, clips)
    if (found := legs(character)) is None:
        return clips
    rng, frames = np.random.default_rng(0), sum(len(clip.poses) for clip in clips)
    count = min(_MOST_VARIANTS, _MOST_FRAMES // frames - 1)
    variants = [_variants(character, found, clip, count, rng) for clip in clips]
    return clips + tuple(own[index] for index in range(count) for own in variants)


def _variants(
    character: Character, legs: Array, clip: Clip, count: int, rng: np.random.Generator
) -> list[Clip]:
    """At another pace. One that has only its feet on the floor also gets another posture."""
    heights = kinematics.forward(character, clip.poses).clearances
    is_on_foot = np.delete(heights, legs[:, 1:], axis=1).min() > _OFF_THE_FLOOR
    return [
        replace(
            clip,
            name=f"{clip.name}, variant {index + 1}",
            durations=clip.durations / rng.uniform(*_PACES),
            poses=_in_another_posture(character, legs, clip.poses, rng)
            if is_on_foot
            else clip.poses,
            source=None,
        )
        for index in range(count)
    ]


def _in_another_posture(
    character: Character, legs: Array, poses: Array, rng: np.random.Generator
) -> Array:
    """(frames, pose) with a constant turn of each joint. The steps stay as they were, but a little
    to one side: a capture is often out of balance in that way."""
    links = character.links
    carried = links["mass"].copy()
    for joint in range(len(links) - 1, 0, -1):
        carried[links["parent"][joint]] += carried[joint]
    deviations = _LIMB / (1 + _BY_MASS * carried / carried[0])
    deviations[0] = deviations[legs] = 0.0
    change = rng.normal(0.0, deviations[character.dof_joints])
    hips, _, ankles = links["dof_start"][legs.T]
    change[ankles + 1] = rng.normal(0.0, _TOE_OUT) * np.array([-1, 1])
    change[hips] = roll = rng.normal(0.0, _LEG_ROLL)
    change[ankles] = -roll
    poses = kinematics.displace(character, poses, np.tile(change, (len(poses), 1)))

    children = links[links["parent"] == 0]
    if (children["kind"] == SPHERICAL).all():  # then they can all make up for the pelvis
        half = rng.normal(0.0, _PELVIS_PITCH) / 2
        pitch = np.array([np.cos(half), 0.0, 0.0, np.sin(half)])
        poses[:, 3:7] = rotation.multiply(poses[:, 3:7], pitch)
        for mount, at in zip(children["rotation"], children["pose_start"], strict=True):
            back = rotation.multiply(rotation.conjugate(rotation.multiply(pitch, mount)), mount)
            poses[:, at : at + 4] = rotation.multiply(back, poses[:, at : at + 4])
    return poses
