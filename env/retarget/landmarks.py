"""A take as tracks of points and directions, in the humanoid's size and axes.

Rigs disagree about the rest pose, and some have none that a body could hold. So which way each
bone faces is measured from the motion, and the rest pose is never used.
"""

import numpy as np
from scipy.spatial.transform import Rotation

from env.formats.bvh import Take
from env.retarget.geometry import UP, across, dot, length, swing, unit, velocity
from env.retarget.joint_names import LIMBS, SIDES
from env.retarget.rig import Rig
from env.retarget.skeleton import LIMB_ROLES, Roles
from env.spec import Array, InputError

# (frames, 3) by name. Points, in metres: each limb role, and `<side>_toe`. Unit directions:
# `<role>.up` and `<role>.right` of the root, chest, neck and ankles, and each hinge's `.axis`.
Landmarks = dict[str, Array]

AXES = {
    sign + name: factor * axis
    for sign, factor in (("", 1), ("-", -1))
    for name, axis in zip("xyz", np.eye(3), strict=True)
}
_USUAL_UP = {"y": 0.2, "z": 0.1}


def find_landmarks(
    take: Take, roles: Roles, rig: Rig, up_axis: str
) -> tuple[Landmarks, float, str]:
    """The landmarks, the metres to one of the take's units, and the take's up axis."""
    placed, turned = take.forward(roles.values())
    bones = [
        np.median(length(placed[roles[leg[at]]] - placed[roles[leg[at + 1]]]))
        for leg in LIMBS[:2]
        for at in range(2)
    ]
    scale = rig.leg_length / float(sum(bones) / 2)
    points = {role: placed[joint] * scale for role, joint in roles.items()}
    if up_axis == "auto":
        up_axis = _find_up_axis(points)
    upright = Rotation.align_vectors(UP, AXES[up_axis])[0]
    points = {role: upright.apply(point) for role, point in points.items()}
    turns = {role: upright * turned[joint] for role, joint in roles.items()}

    marks = {role: points[role] for role in LIMB_ROLES}
    marks |= _trunk_directions(points, turns, rig)
    for limb in LIMBS:
        marks[f"{limb[1]}.axis"] = _hinge_axis(points, turns, marks, limb)
    for side in SIDES:
        marks |= _foot_directions(points, turns, marks, side, 1 / take.frame_time)
    return marks, scale, up_axis


def middle(points: Landmarks, part: str) -> Array:
    return (points[f"right_{part}"] + points[f"left_{part}"]) / 2


def _find_up_axis(points: Landmarks) -> str:
    """Up is where the body mostly points, with a steady floor below it, usually at 0."""
    body = unit(middle(points, "shoulder") - middle(points, "ankle")).mean(axis=0)
    cloud = np.stack([point for role, point in points.items() if "_" in role])
    scores = {}
    for name, axis in AXES.items():
        lowest = (cloud @ axis).min(axis=0)
        floor = np.quantile(lowest, 0.25)
        steady = np.mean(np.abs(lowest - floor) < 0.1)
        at_zero = -0.1 < floor < 0.2
        scores[name] = body @ axis + steady * (1 + 0.7 * at_zero) + _USUAL_UP.get(name, 0.0)
    best, second = sorted(scores, key=lambda name: -scores[name])[:2]
    if scores[best] - scores[second] < 0.15:
        raise InputError(f"cannot tell whether {best} or {second} is up; say so with --up_axis")
    return best


def _fixed_in(turn: Rotation, directions: Array, weights: Array) -> Array:
    """The direction that is fixed in a bone and on average equals the world's `directions`."""
    return turn.apply(unit(weights @ turn.apply(directions, inverse=True)))


def _trunk_directions(points: Landmarks, turns: dict[str, Rotation], rig: Rig) -> Landmarks:
    """Pelvis, chest and head are taken to be in line, on average, when the trunk is most erect."""
    trunk = unit(middle(points, "shoulder") - middle(points, "hip"))
    weights = np.exp(20 * (trunk[:, 1] - trunk[:, 1].max()))
    hips, shoulders = (
        unit(points[f"right_{part}"] - points[f"left_{part}"]) for part in ("hip", "shoulder")
    )
    marks = {}
    for role, line in (("root", hips), ("chest", shoulders), ("neck", shoulders)):
        right = _fixed_in(turns[role], line, weights)
        up = Rotation.from_rotvec(-rig.trunk_lean * right).apply(trunk)
        marks[f"{role}.right"] = right
        marks[f"{role}.up"] = across(_fixed_in(turns[role], up, weights), right)
    return marks


def _hinge_axis(
    points: Landmarks, turns: dict[str, Rotation], marks: Landmarks, limb: tuple[str, ...]
) -> Array:
    """The axis that the knee or elbow mostly bends about, as carried by the upper bone."""
    top, hinge, end = (points[role] for role in limb)
    upper, lower = unit(hinge - top), unit(end - hinge)
    is_leg = limb in LIMBS[:2]
    normal = np.cross(upper, lower) * (-1 if is_leg else 1)
    trunk = "root" if is_leg else "chest"
    untwisted = swing(-marks[f"{trunk}.up"], upper).apply(marks[f"{trunk}.right"])
    evidence = normal * length(normal)[:, None] + 1e-3 * untwisted  # for a limb that never bends
    return across(_fixed_in(turns[limb[0]], evidence, np.ones(len(upper))), upper)


def _foot_directions(
    points: Landmarks, turns: dict[str, Rotation], marks: Landmarks, side: str, rate: float
) -> Landmarks:
    """A sole is taken to be level when the foot is low and still under an upright shin."""
    ankle, turn = points[f"{side}_ankle"], turns[f"{side}_ankle"]
    toe = points.get(f"{side}_toe", ankle)
    shin = unit(points[f"{side}_knee"] - ankle)
    floor = np.quantile(np.minimum(*(points[f"{each}_ankle"][:, 1] for each in SIDES)), 0.1)
    tipping = length(velocity(toe - ankle, rate)) + np.abs(velocity(ankle[:, 1], rate))
    cost = (tipping / 0.15) ** 2 + (np.maximum(ankle[:, 1] - floor, 0) / 0.04) ** 2
    level = (shin[:, 1] > 0.7) / (1 + cost) ** 2
    # A foot that never stands is taken to be square to its shin.
    up = _fixed_in(turn, level[:, None] * UP + 1e-4 * shin, np.ones(len(ankle)))
    hinge = _fixed_in(turn, marks[f"{side}_knee.axis"], level + 1e-4)
    pointing = _fixed_in(turn, np.cross(unit(toe - ankle), up), np.ones(len(ankle)))
    # A helper joint under the ankle may point anywhere.
    right = pointing if dot(pointing, hinge).mean() > 0.5 else hinge
    return {f"{side}_ankle.up": up, f"{side}_ankle.right": across(right, up)}
