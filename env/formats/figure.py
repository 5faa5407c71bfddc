"""A figure of 22 joints, in SMPL's order, posed by their rotations or by their positions."""

import numpy as np

from env.math import rotation
from env.math.geometry import FORWARD, RIGHT, UP, dot, length, unit
from env.spec import Array, InputError

# Parent and offset in metres, in a T-pose that faces +Z with Y up. The figure is an average adult
# in round numbers, and owes nothing to a body model.
_JOINTS = {
    "pelvis": (-1, 0, 0, 0),
    "left_hip": (0, 0.08, -0.08, 0), "right_hip": (0, -0.08, -0.08, 0), "spine1": (0, 0, 0.11, 0),
    "left_knee": (1, 0.02, -0.39, 0), "right_knee": (2, -0.02, -0.39, 0), "spine2": (3, 0, 0.12, 0),
    "left_ankle": (4, 0, -0.41, -0.02), "right_ankle": (5, 0, -0.41, -0.02),
    "spine3": (6, 0, 0.08, 0),
    "left_foot": (7, 0.02, -0.05, 0.13), "right_foot": (8, -0.02, -0.05, 0.13),
    "neck": (9, 0, 0.2, -0.02),
    "left_collar": (9, 0.06, 0.1, -0.02), "right_collar": (9, -0.06, 0.1, -0.02),
    "head": (12, 0, 0.12, 0.02),
    "left_shoulder": (13, 0.11, 0.04, 0), "right_shoulder": (14, -0.11, 0.04, 0),
    "left_elbow": (16, 0.27, 0, 0), "right_elbow": (17, -0.27, 0, 0),
    "left_wrist": (18, 0.25, 0, 0), "right_wrist": (19, -0.25, 0, 0),
}  # fmt: skip
NAMES, PARENTS = list(_JOINTS), [int(row[0]) for row in _JOINTS.values()]
_OFFSETS = np.array(list(_JOINTS.values()))[:, 1:]
# A limb's joints, the joint that carries it, and the middle of its range in that one's frame.
_LIMBS = (
    ((1, 4, 7, 10), 0, FORWARD - UP),
    ((2, 5, 8, 11), 0, FORWARD - UP),
    ((16, 18, 20), 9, FORWARD - RIGHT),
    ((17, 19, 21), 9, FORWARD + RIGHT),
)
_BENT = np.sin(np.radians(20))  # a straighter limb does not show the plane that it bends in
_STRETCH = 0.15  # of its length, by which a bone may usually differ from itself and from its twin

Pose = tuple[Array, Array]  # (frames, 22, 3) and (frames, 22, 4), as a take's, in each parent


def from_rotations(rows: Array) -> Pose:
    """(frames, 69): the root's translation, and a rotation vector for each joint."""
    translations = np.tile(_OFFSETS, (len(rows), 1, 1))
    translations[:, 0] = rows[:, :3]
    return translations, rotation.from_rotvec(rows[:, 3:].reshape(-1, 22, 3))


def from_world(places: Array, turns: Array) -> Pose:
    above = turns[:, PARENTS]
    translations = rotation.unrotate(above, places - places[:, PARENTS])
    rotations = rotation.relative(above, turns)
    translations[:, 0], rotations[:, 0] = places[:, 0], turns[:, 0]
    return translations, rotations


def from_positions(places: Array) -> Pose:
    """(frames, 22, 3). Each bone gets a frame with Y along it, and Z across it to the right."""
    at = places.swapaxes(0, 1)
    bones = length(at - at[PARENTS])[[4, 7, 18, 20, 5, 8, 19, 21]].reshape(2, 4, -1)
    usual = np.median(bones, axis=(0, 2))[:, None]
    if not (np.median(np.abs(bones - usual), axis=2, keepdims=True) < _STRETCH * usual).all():
        raise InputError(
            "its limbs do not keep their lengths, so these are not positions in SMPL's order of "
            "joints. If they are rotations, save them in an NPZ file under the keys poses and trans"
        )
    chest = _frames(at[12] - at[9], at[14] - at[13])
    turns = [chest] * 22  # also for the spine and the collars, whose own are not used
    turns[0] = _frames(2 * at[3] - at[1] - at[2], at[2] - at[1])
    turns[12] = turns[15] = _frames(at[15] - at[12], at[14] - at[13])
    for joints, trunk, middle in _LIMBS:
        upper, lower, *foot = unit(np.diff(at[list(joints)], axis=0))
        normal = np.cross(lower, upper) if foot else np.cross(upper, lower)
        axis = _hinge_axis(turns[trunk], unit(middle), upper, normal)
        for joint, bone in zip(joints, (upper, lower, *(foot or [lower]) * 2), strict=False):
            turns[joint] = _frames(-bone, axis)
    return from_world(places, np.stack(turns, axis=1))


def _frames(up: Array, right: Array) -> Array:
    if (is_void := length(np.cross(unit(up), unit(right))) < 1e-6).any():
        raise InputError(f"joints coincide in frame {is_void.argmax()} (from 0); mend or cut it")
    return rotation.facing(up, right)


def _hinge_axis(trunk: Array, middle: Array, upper: Array, normal: Array) -> Array:
    """(frames, 3). While a limb is straight, its twist goes evenly from one bend to the next."""
    # Measured from the middle of the limb's range, a twist is undefined only where none can reach.
    swing = rotation.swing(middle, rotation.unrotate(trunk, upper))
    plain = rotation.rotate(rotation.product(trunk, swing, rotation.swing(-UP, middle)), RIGHT)
    if not (bent := np.flatnonzero(length(normal) > _BENT)).size:
        return plain
    twist = np.arctan2(dot(normal, np.cross(upper, plain)), dot(normal, plain))
    twist = np.interp(np.arange(len(upper)), bent, np.unwrap(twist[bent]))
    return rotation.rotate(rotation.from_rotvec(twist[:, None] * upper), plain)
