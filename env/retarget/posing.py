"""A body's poses that follow landmarks, in closed form. With ball joints they are exact."""

import numpy as np

from env.math import rotation
from env.math.geometry import RIGHT, UP, across, angle_between, dot, length, unit
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import SIDES
from env.retarget.landmarks import Landmarks, frame_of
from env.retarget.performer import middle
from env.retarget.skeleton import LIMB_ROLES
from env.retarget.tracks import smooth
from env.spec import Array

_TELLING_BEND = np.radians(12)  # a limb bent this far shows its plane as well as the bone does


def point_limbs(
    model: Humanoid, marks: Landmarks, share: float = 1.0
) -> tuple[Array, dict[str, Array]]:
    """(frames, pose) with ball joints, knees and elbows set, and what each of its aims should be.

    Arms keep their directions. Legs keep their bend, and turn by `share` towards the ankles.
    """
    poses, aims = np.tile(model.default_pose, (len(marks["root.up"]), 1)), dict(marks)
    pelvis = frame_of(marks, "root")
    pairs = {role: (f"{role}.up", f"{role}.right") for role in ("root", "chest", "neck")}
    for limb in model.limbs:
        (top, hinge, end), sign = limb.roles, -1 if limb.is_leg else 1
        upper, lower = unit(marks[hinge] - marks[top]), unit(marks[end] - marks[hinge])
        axis = sign * _bending_axis(upper, lower, sign * marks[f"{hinge}.axis"])
        bend = np.arctan2(dot(np.cross(upper, lower), axis), dot(upper, lower))
        bend = (
            angle_between(upper, lower) if limb.is_leg else np.where(bend < -np.pi / 2, np.pi, bend)
        )
        if limb.hinge:
            bend = model.set_bend(poses, limb.hinge, bend)
            pairs[top] = f"{top}.bone", f"{hinge}.axis"
        if limb.is_leg:
            hip = middle(marks, "hip") + rotation.rotate(
                pelvis, limb.points[0] - model.middle("hip")
            )
            line = rotation.facing(marks[top] + share * (hip - marks[top]) - marks[end], axis)
            thigh, shin = length(np.diff(limb.points, axis=0))
            lift = np.arctan2(shin * np.sin(bend), thigh + shin * np.cos(bend))
            lift += (1 - share) * (angle_between(upper, marks[end] - marks[top]) - lift)
            pitches = rotation.from_rotvec(np.array([lift, lift - bend])[..., None] * RIGHT)
            upper, lower = rotation.rotate(rotation.multiply(line, pitches), -UP)
            axis, pairs[end] = rotation.rotate(line, RIGHT), (f"{end}.up", f"{end}.right")
        aims |= {f"{top}.bone": upper, f"{hinge}.bone": lower, f"{hinge}.axis": axis}
    poses[:, 3:7] = pelvis
    for role, names in pairs.items():  # parents come first
        joint = model.index.get(role)
        if joint is not None and model.character.joints[joint].dof_count > 1:
            wanted = rotation.facing(*(aims[name] for name in names))
            own = rotation.facing(*(model.aims[name][1] for name in names))
            now, columns = model.forward(poses).joint_rotations[:, joint], model.columns(joint)
            change = rotation.relative(now, rotation.multiply(wanted, rotation.conjugate(own)))
            poses[:, columns] = rotation.multiply(poses[:, columns], change)
    return poses, aims


def placed(model: Humanoid, poses: Array, marks: Landmarks) -> Array:
    """In place: with its hips where the landmarks' are."""
    poses[:, :3] += middle(marks, "hip") - middle(model.landmarks(model.forward(poses)), "hip")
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
