"""The humanoid's poses that follow a take's landmarks."""

import numpy as np

from env.math import rotation
from env.math.geometry import RIGHT, across, angle_between, dot, length, unit
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import ARM, LEG, SIDES
from env.retarget.landmarks import Landmarks
from env.retarget.performer import middle
from env.retarget.skeleton import LIMB_ROLES
from env.retarget.tracks import smooth
from env.spec import Array

_TELLING_BEND = np.radians(12)  # a limb bent this far shows its plane as well as the bone does


def fit_poses(model: Humanoid, marks: Landmarks) -> Array:
    """(frames, pose). Arms keep their directions. Legs keep their bend, and aim at the ankles."""

    def facing(role: str) -> Array:
        return rotation.facing(marks[f"{role}.up"], marks[f"{role}.right"])

    poses = np.tile(model.character.rest_pose(), (len(marks["root.up"]), 1))
    root, chest = facing("root"), facing("chest")
    poses[:, :3] = middle(marks, "hip") - rotation.rotate(root, model.middle("hip"))
    poses[:, 3:7] = root
    model.set_rotation(poses, "chest", chest, root)
    model.set_rotation(poses, "neck", facing("neck"), chest)
    for side in SIDES:
        upper, lower = bones(marks, side, ARM)
        axis = _bending_axis(upper, lower, marks[f"{side}_elbow.axis"])
        model.set_rotation(poses, f"{side}_shoulder", rotation.facing(-upper, axis), chest)
        bend = np.arctan2(dot(np.cross(upper, lower), axis), dot(upper, lower))
        model.set_bend(poses, f"{side}_elbow", np.where(bend < -np.pi / 2, np.pi, bend))

        upper, lower = bones(marks, side, LEG)
        axis = -_bending_axis(upper, lower, -marks[f"{side}_knee.axis"])
        hip, knee, ankle = model.rest[[model.index[f"{side}_{part}"] for part in LEG]]
        bend = model.set_bend(poses, f"{side}_knee", angle_between(upper, lower))[:, None]
        shin = length(ankle - knee)
        lift = np.arctan2(shin * np.sin(bend), length(knee - hip) + shin * np.cos(bend))
        top = poses[:, :3] + rotation.rotate(root, hip)
        leg = rotation.facing(top - marks[f"{side}_ankle"], axis)
        pitches = np.array([lift, lift - bend]) * RIGHT
        thigh, calf = rotation.multiply(leg, rotation.from_rotvec(pitches))
        model.set_rotation(poses, f"{side}_hip", thigh, root)
        model.set_rotation(poses, f"{side}_ankle", facing(f"{side}_ankle"), calf)
    return poses


def height_excess(model: Humanoid, poses: Array, marks: Landmarks) -> Array:
    """(frames, joints) m by which each joint is higher in the take than in the poses."""
    heights = model.forward(poses).joint_positions[..., 1]
    excess = np.zeros(heights.shape)
    own = {
        model.index[role]: marks[role][:, 1] - heights[:, model.index[role]] for role in LIMB_ROLES
    }
    own[model.index["chest"]] = np.mean([own[model.index[f"{side}_shoulder"]] for side in SIDES], 0)
    for index, joint in enumerate(model.character.joints[1:], start=1):
        excess[:, index] = own.get(index, excess[:, joint.parent])
    return excess


def bones(marks: Landmarks, side: str, parts: tuple[str, ...]) -> tuple[Array, Array]:
    """The directions of a limb's upper and lower bone."""
    top, hinge, end = (marks[f"{side}_{part}"] for part in parts)
    return unit(hinge - top), unit(end - hinge)


def _bending_axis(upper: Array, lower: Array, usual: Array) -> Array:
    """The normal of the limb's plane. As the limb straightens, it eases to the `usual` axis."""
    usual = across(usual, upper)
    sideways = np.cross(upper, usual)
    normal = unit(np.cross(upper, lower))
    twist = np.column_stack([dot(normal, usual), dot(normal, sideways)])  # cosine, sine
    bend = angle_between(upper, lower)
    overstretched = (twist[:, 0] < -0.3) & (bend < 3 * _TELLING_BEND)
    weight = (np.minimum(bend, 1.5) / _TELLING_BEND) ** 2 * ~overstretched
    twist = unit(smooth(twist * weight[:, None], 0.03) + np.array([1.0, 0.0]))
    return twist[:, :1] * usual + twist[:, 1:] * sideways
