"""Which of a take's axes points up."""

from typing import NamedTuple

import numpy as np

from env.math import rotation
from env.math.geometry import UP, length, unit
from env.retarget.joint_names import SIDES
from env.retarget.performer import Performer, middle
from env.spec import Array, InputError

AXES = {
    sign + name: factor * axis
    for sign, factor in (("", 1), ("-", -1))
    for name, axis in zip("xyz", np.eye(3), strict=True)
}
# By part: metres from the joint to the skin, and its share of the body's mass.
_PARTS = {
    "hip": (0.08, 0.17),
    "knee": (0.05, 0.07),
    "ankle": (0.05, 0.03),
    "toe": (0.02, 0.0),
    "shoulder": (0.07, 0.16),
    "elbow": (0.04, 0.02),
    "wrist": (0.04, 0.015),
    "neck": (0.08, 0.07),
}
_SAMPLED_FRAMES = 300
_COMPASS = np.arange(8) * np.pi / 4
# In points of score. The lead that decides is larger than the credit for being a usual axis.
_USUAL, _DECIDES = {"y": 2.0, "z": 1.0}, 2.5
_STANDING, _OVERRULES_STANDING = 4.0, 8.0
_CLIMBING = 6.0
_SPECIFIED = 8.0  # for the axis of a format or a header, which an exporter may not have kept to


class _Reading(NamedTuple):
    """The take, seen with one axis as up."""

    score: float
    stands: bool  # straight and balanced on its feet, for most of the take
    has_floor_at_zero: bool


def uprighting(up_axis: str) -> Array:
    """(4,) the shortest turn that takes that axis to Y. From -Y it is half a turn about Z."""
    return np.array([0.0, 0.0, 0.0, 1.0]) if up_axis == "-y" else rotation.swing(AXES[up_axis], UP)


def find_up_axis(performer: Performer, stated: str = "") -> str:
    """The one by which the body is best borne by a steady floor. In doubt, the user is asked."""
    readings = {name: _read(performer, name) for name in AXES}
    scores = {name: reading.score for name, reading in readings.items()}
    for name, credit in _USUAL.items():
        scores[name] += credit + _STANDING * readings[name].stands
    if stated in scores:
        scores[stated] += _SPECIFIED
    best, *others = sorted(scores, key=lambda name: -scores[name])
    for other in others:
        # Standing still looks much like lying still, and is far more common.
        is_close = readings[other].stands and not readings[best].has_floor_at_zero
        if scores[best] - scores[other] < (_OVERRULES_STANDING if is_close else _DECIDES):
            raise InputError(f"cannot tell whether {best} or {other} is up; say so with --up_axis")
    return best


def _read(performer: Performer, up_axis: str) -> _Reading:
    """The weights are rounded from a logistic fit to takes that stand, crawl, lie and get up."""
    roles = [role for role in performer.points if role.rpartition("_")[2] in _PARTS]
    radii, masses = np.array([_PARTS[role.rpartition("_")[2]] for role in roles]).T
    frames = np.arange(1, len(performer), 1 + len(performer) // _SAMPLED_FRAMES)
    turn = rotation.to_matrix(uprighting(up_axis)).T
    points = {role: track[frames] @ turn for role, track in performer.points.items()}
    cloud = np.stack([points[role] for role in roles], axis=1)  # (frames, roles, 3)
    earlier = np.stack([performer.points[role][frames - 1] @ turn for role in roles], axis=1)

    heights = cloud[..., 1] - radii
    lowest = heights.min(axis=1)
    above, floor = heights - lowest[:, None], np.median(lowest)
    is_level = np.abs(lowest - floor) < 0.1
    # A performer at the origin has a flank or a back near zero too, but not as near.
    at_zero = np.interp(floor, (-0.085, -0.04, 0.08, 0.15), (0, 1, 1, 0))
    # How far what is on the floor reaches out from the centre of mass, in eight directions.
    spread = (cloud - (masses @ cloud)[:, None] / masses.sum())[..., ::2]
    outward = spread @ np.array([np.cos(_COMPASS), np.sin(_COMPASS)])
    reach = np.where(above[..., None] < 0.1, outward, -np.inf).max(axis=1)
    erect = unit(middle(points, "shoulder") - middle(points, "ankle"))[:, 1]
    stands = np.mean((erect > 0.97) & (reach.min(axis=1) > -0.03) & is_level)

    def height_of(part: str) -> float:
        """From 0 to 1, of the lower of the two."""
        both = above[:, [roles.index(f"{side}_{part}") for side in SIDES]]
        return float(np.minimum(both.min(axis=1) / 0.15, 1).mean())

    right = unit(points["right_hip"] - points["left_hip"])
    forward = np.cross(unit(middle(points, "shoulder") - middle(points, "hip")), right)
    feet = np.array([unit(points[f"{side}_tip"] - points[f"{side}_ankle"]) for side in SIDES])
    rises = np.abs(cloud - earlier)[..., 1] * performer.rate + 0.01
    touching = np.exp(-above / 0.03)
    sliding = np.average(length(cloud - earlier), axis=1, weights=touching).mean() * performer.rate
    # Stairs have no steady floor, but whoever takes them is erect, and goes mostly across.
    steps = (cloud - earlier).mean(axis=1) * performer.rate
    walks = (erect > 0.9) & (length(steps[:, ::2]) > 0.1 + np.abs(steps[:, 1]))
    support = (
        6 * np.minimum((reach + np.roll(reach, 4, axis=1)).max(axis=1), 1).mean()  # a wide base
        + 4 * np.minimum((above < 0.04).sum(axis=1) / 6, 1).mean()  # of many points
        + 2.5 * (1 - height_of("wrist"))  # hands among them
        - 2 * forward[:, 1].mean()  # face down, more often than face up
    )
    score = (
        is_level.mean() * (2 + support / (1 + (sliding / 1.5) ** 2) + 3 * at_zero)
        - 2 * np.average(rises, axis=1, weights=touching).mean() / rises.mean()
        - 5 * np.abs(right[:, 1]).mean()  # few takes are spent on one side
        + 2 * np.mean(np.abs(feet[..., 1] + 0.35) < 0.25)  # soles are level
        + 1.5 * (height_of("shoulder") + erect.mean())
        + 3 * stands
        + _CLIMBING * np.mean(walks & ~is_level)
    )
    return _Reading(float(score), bool(stands > 0.5), bool(at_zero > 0.5))
