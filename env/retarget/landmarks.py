"""A take as tracks of points and directions, in the humanoid's axes.

Rigs disagree about the rest pose, and some have none that a body could hold. So which way each
bone faces is measured from the motion, and the rest pose is never used.
"""

import numpy as np

from env.formats.skeleton import Take
from env.math import rotation
from env.math.geometry import UP, across, dot, length, unit
from env.retarget.humanoid import Humanoid
from env.retarget.joint_names import LIMBS, SIDES
from env.retarget.performer import Performer, middle
from env.retarget.skeleton import LIMB_ROLES, Roles
from env.retarget.tracks import velocity
from env.retarget.up_axis import AXES, find_up_axis, uprighting
from env.spec import Array

# (frames, 3) by name. Points, in metres: each limb role. Unit directions:
# `<role>.up` and `<role>.right` of the root, chest, neck and ankles, and each hinge's `.axis`.
Landmarks = dict[str, Array]


_TOE_DROP = np.radians(20)  # of the line from ankle to toe, when the sole is level


def find_landmarks(
    take: Take, roles: Roles, model: Humanoid, up_axis: str
) -> tuple[Landmarks, float, str]:
    """Of a take as it is, in the humanoid's size; the metres to its unit; and its up axis."""
    performer = Performer.of(take, roles)
    up_axis = up_axis if up_axis in AXES else find_up_axis(performer)
    marks = landmarks_of(performer.turned(uprighting(up_axis)), model.trunk_lean)
    return scaled(marks, model.size), performer.scale * model.size, up_axis


def frame_of(marks: Landmarks, role: str) -> Array:
    """(frames, 4) the rotation of the root, the chest, the neck or an ankle."""
    return rotation.facing(marks[f"{role}.up"], marks[f"{role}.right"])


def scaled(marks: Landmarks, factor: float) -> Landmarks:
    return marks | {role: marks[role] * factor for role in LIMB_ROLES}


def landmarks_of(performer: Performer, trunk_lean: float) -> Landmarks:
    """Of a performer with Y up. `trunk_lean` is the humanoid's."""
    points, turns = performer.points, performer.turns
    marks = {role: points[role] for role in LIMB_ROLES}
    marks |= _trunk_directions(points, turns, trunk_lean)
    for limb in LIMBS:
        marks[f"{limb[1]}.axis"] = _hinge_axis(points, turns, marks, limb)
    for side in SIDES:
        marks |= _foot_directions(points, turns, marks, side, performer.rate)
    return marks


def _fixed_in(turn: Array, directions: Array, weights: Array) -> Array:
    """The direction that is fixed in a bone and on average equals the world's `directions`."""
    return rotation.rotate(turn, unit(weights @ rotation.unrotate(turn, directions)))


def _trunk_directions(points: Landmarks, turns: dict[str, Array], lean: float) -> Landmarks:
    """Pelvis, chest and head are taken to be in line, on average, when the trunk is most erect."""
    trunk = unit(middle(points, "shoulder") - middle(points, "hip"))
    weights = np.exp(20 * (trunk[:, 1] - trunk[:, 1].max()))
    hips, shoulders = (
        unit(points[f"right_{part}"] - points[f"left_{part}"]) for part in ("hip", "shoulder")
    )
    marks = {}
    for role, line in (("root", hips), ("chest", shoulders), ("neck", shoulders)):
        right = _fixed_in(turns[role], line, weights)
        up = rotation.rotate(rotation.from_rotvec(-lean * right), trunk)
        marks[f"{role}.right"] = right
        marks[f"{role}.up"] = across(_fixed_in(turns[role], up, weights), right)
    return marks


def _hinge_axis(
    points: Landmarks, turns: dict[str, Array], marks: Landmarks, limb: tuple[str, ...]
) -> Array:
    """The axis that the knee or elbow mostly bends about, as carried by the upper bone."""
    top, hinge, end = (points[role] for role in limb)
    upper, lower = unit(hinge - top), unit(end - hinge)
    is_leg = limb in LIMBS[:2]
    normal = np.cross(upper, lower) * (-1 if is_leg else 1)
    trunk = "root" if is_leg else "chest"
    untwisted = rotation.rotate(
        rotation.swing(-marks[f"{trunk}.up"], upper), marks[f"{trunk}.right"]
    )
    evidence = normal * length(normal)[:, None] + 1e-3 * untwisted  # for a limb that never bends
    return across(_fixed_in(turns[limb[0]], evidence, np.ones(len(upper))), upper)


def _foot_directions(
    points: Landmarks, turns: dict[str, Array], marks: Landmarks, side: str, rate: float
) -> Landmarks:
    """A sole is taken to be level when the foot is low and still under an upright shin."""
    ankle, turn = points[f"{side}_ankle"], turns[f"{side}_ankle"]
    toe = points.get(f"{side}_toe", ankle)
    shin = unit(points[f"{side}_knee"] - ankle)
    floor = np.quantile(np.minimum(*(points[f"{each}_ankle"][:, 1] for each in SIDES)), 0.1)
    tipping = length(velocity(toe - ankle, rate)) + np.abs(velocity(ankle[:, 1], rate))
    cost = (tipping / 0.15) ** 2 + (np.maximum(ankle[:, 1] - floor, 0) / 0.04) ** 2
    level = (shin[:, 1] > 0.7) / (1 + cost) ** 2
    every = np.ones(len(ankle))
    hinge = _fixed_in(turn, marks[f"{side}_knee.axis"], level + 1e-4)
    # A foot that never stands goes by its toe, or is else taken to be square to its shin.
    raised = rotation.rotate(rotation.from_rotvec(_TOE_DROP * hinge), unit(toe - ankle))
    guess = np.cross(hinge, raised) + 0.01 * shin
    up = _fixed_in(turn, level[:, None] * UP + 1e-4 * guess, every)
    pointing = _fixed_in(turn, np.cross(unit(toe - ankle), up), every)
    # A helper joint under the ankle may point anywhere.
    right = pointing if dot(pointing, hinge).mean() > 0.5 else hinge
    return {f"{side}_ankle.up": up, f"{side}_ankle.right": across(right, up)}
