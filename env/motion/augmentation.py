"""More clips from a library's: mirrored, backward, and as other performers might do them."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from env.character import kinematics
from env.character.model import SPHERICAL, Character
from env.character.roles import legs, roles
from env.math import rotation
from env.math.trees import chain
from env.motion.clips import Clip
from env.motion.mirror import mirrored
from env.motion.strides import leg_length, on_body, restrided
from env.spec import Array

_MOST_VARIANTS, _MOST_FRAMES = 3, 1_200_000  # of each clip and its image; of all, for memory
_BACKWARD_WEIGHT, _TRAVELLING = 0.3, 0.4  # of the clip's own; m/s
_PACES, _GROUNDED_PACES = (0.87, 1.15), (0.7, 1.1)  # gravity sets the time of a flight
_LIFTS, _LEANS = (0.6, 1.3), (-0.03, 0.045)  # of the feet's own; m
_STRETCH = 0.25  # the most by which the floor is stretched or sheared
# Deviations, in radians. A limb's shrinks with the share of the body that its joint carries.
_PELVIS_PITCH, _LEG_ROLL, _TOE_OUT, _LIMB, _BY_MASS = 0.08, 0.025, 0.12, 0.25, 10.0
_OFF_THE_FLOOR, _AIRBORNE = 0.05, 0.02  # m


def augmented(
    character: Character, clips: tuple[Clip, ...], varies_any_body: bool = False
) -> list[tuple[Clip, ...]]:
    """Sets of clips in one order, and always the same ones: the clips, their mirror images, and for
    a biped or if it `varies_any_body`, variants of both. Those sets end with its gaits, backward.
    """
    if (found := legs(character)) is None and not varies_any_body:
        return [each for each in (clips, mirrored(character, clips)) if each]
    low = _carrying(character) if found is None else found[:, 1:]
    on_foot = [_is_on_foot(character, low, clip) for clip in clips]
    backward = tuple(_backward(clip) for clip in compress(clips, on_foot) if _travels(clip))
    clips, on_foot = clips + backward, on_foot + [True] * len(backward)
    sets = [each for each in (clips, mirrored(character, clips)) if each]
    frames = len(sets) * sum(len(clip.poses) for clip in clips)
    vary = partial(_variant, character, found, np.random.default_rng(0))
    count = min(_MOST_VARIANTS, _MOST_FRAMES // frames - 1)
    return sets + [tuple(map(vary, each, on_foot)) for each in sets * count]


def moved_onto(character: Character, clip: Clip, body: Character) -> Clip:
    """For a body with the same joints. One with a flight takes the time that gravity sets."""
    found = legs(character)
    assert found is not None
    pace = np.sqrt(leg_length(character, found) / leg_length(body, found))
    durations = clip.durations / (pace if _flies(character, clip) else 1.0)
    return replace(clip, durations=durations, poses=on_body(character, found, clip.poses, body))


def _flies(character: Character, clip: Clip) -> bool:
    return bool(kinematics.forward(character, clip.poses).clearances.min(axis=1).max() > _AIRBORNE)


def _carrying(character: Character) -> Array:
    """The joints between the root and the feet."""
    parents = character.links["parent"]
    return np.unique([j for foot in roles(character).feet for j in chain(parents, foot) if j])


def _is_on_foot(character: Character, low: Array, clip: Clip) -> bool:
    heights = kinematics.forward(character, clip.poses).clearances
    return bool(np.delete(heights, low, axis=1).min() > _OFF_THE_FLOOR)


def _travels(clip: Clip) -> bool:
    path = np.linalg.norm(np.diff(clip.poses[:, :3:2], axis=0), axis=1).sum()
    return bool(path > _TRAVELLING * clip.seconds)


def _backward(clip: Clip) -> Clip:
    """Newton's laws hold in both directions of time, so these are new steps that can be taken."""
    return replace(
        clip,
        name=f"{clip.name}, backward",
        durations=np.roll(clip.durations[::-1], -1),
        poses=clip.poses[::-1].copy(),
        weight=_BACKWARD_WEIGHT * clip.weight,
        source=None,
    )


def _variant(
    character: Character, legs: Array | None, rng: np.random.Generator, clip: Clip, is_on_foot: bool
) -> Clip:
    """At another pace. One on foot also gets another posture, and a biped's, other strides."""
    poses, paces = clip.poses, _PACES if _flies(character, clip) else _GROUNDED_PACES
    if is_on_foot and legs is not None:
        ground = np.eye(2) + rng.uniform(-_STRETCH, _STRETCH, (2, 2))
        poses = restrided(character, legs, clip, ground, rng.uniform(*_LIFTS), rng.uniform(*_LEANS))
    if is_on_foot:
        poses = _in_another_posture(character, legs, poses, rng)
    durations = clip.durations / rng.uniform(*paces)
    return replace(clip, name=f"{clip.name}, varied", durations=durations, poses=poses, source=None)


def _in_another_posture(
    character: Character, legs: Array | None, poses: Array, rng: np.random.Generator
) -> Array:
    """(frames, pose) with a constant turn of each joint. The steps stay as they were, but a little
    to one side: a capture is often out of balance in that way."""
    links = character.links
    carried = links["mass"].copy()
    for joint in range(len(links) - 1, 0, -1):
        carried[links["parent"][joint]] += carried[joint]
    deviations = _LIMB / (1 + _BY_MASS * carried / carried[0])
    deviations[0] = deviations[_carrying(character)] = 0.0
    change = rng.normal(0.0, deviations[character.dof_joints])
    if legs is None:  # a robot, whose joints are all hinges
        return np.hstack([poses[:, :7], (poses[:, 7:] + change[6:]).clip(*character.hinge_limits)])
    hips, _, ankles = links["dof_start"][legs.T]
    change[ankles + 1] = rng.normal(0.0, _TOE_OUT) * np.array([-1, 1])
    change[hips] = roll = rng.normal(0.0, _LEG_ROLL)
    change[ankles] = -roll
    poses = kinematics.displace(character, poses, np.tile(change, (len(poses), 1)))

    children = links[links["parent"] == 0]
    if (children["kind"] == SPHERICAL).all():  # then they can all make up for the pelvis
        pitch = rotation.from_rotvec(np.array([0.0, 0.0, rng.normal(0.0, _PELVIS_PITCH)]))
        poses[:, 3:7] = rotation.multiply(poses[:, 3:7], pitch)
        for mount, at in zip(children["rotation"], children["pose_start"], strict=True):
            back = rotation.relative(rotation.multiply(pitch, mount), mount)
            poses[:, at : at + 4] = rotation.multiply(back, poses[:, at : at + 4])
    return poses
