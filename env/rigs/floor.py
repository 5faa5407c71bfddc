"""Where a rig's feet and hands must be to touch the floor as the character's do.

The character's foot is rigid, and rolls over its edges. A rig's foot has another length and
height, so it rolls over its own heel and ball, and its toes bend. Lengths are the character's.
"""

from dataclasses import dataclass

import numpy as np

from env.math import geometry as g
from env.math import rotation
from env.rigs.calibration import Limb
from env.rigs.skeleton import Rig
from env.spec import Array

_NEAR = (0.06, 0.3)  # leg lengths above the floor, over which it stops mattering
SWING_M = 0.02  # by which a swinging foot clears the floor
_SWING_SPEEDS = (0.3, 1.0)  # m/s, over which a foot comes to swing
_ROLL_STEPS = 12
_MOST_BEND = {True: np.radians(70), False: np.radians(95)}  # of toes, and of a wrist
Outline = dict[int, Array]  # by node, (points, 3) of the surface that it carries, in its frame


@dataclass(frozen=True, eq=False)
class Tip:
    """Toes or a hand, which bend back rather than enter the floor."""

    node: int
    pivot: Array  # (3,) from the limb's end
    points: Array  # (points, 3) from the pivot
    along: Array  # (3,) to its far end
    back: Array  # (3,) of unit length: up, when it lies flat
    most_bend: float

    @property
    def thickness(self) -> float:
        """The pivot's height when it lies flat."""
        return -float((self.points @ self.back).min())

    def bend(self, heights: Array, turn: Array) -> Array:
        """(frames, 4) what keeps it out of the floor, if the limb ends so high and so turned."""
        reach = g.length(self.along)
        spare = heights + rotation.rotate(turn, self.pivot)[:, 1] - self.thickness
        drop = -rotation.rotate(turn, self.along)[:, 1]
        slope, allowed = np.arcsin(np.clip([drop / reach, spare / reach], 0, 1))
        angles = np.clip(slope - allowed, 0, self.most_bend)
        return rotation.from_rotvec(angles[:, None] * g.unit(np.cross(self.along, self.back)))


@dataclass(frozen=True, eq=False)
class Extremity:
    """A foot or a hand, in the frame of the humanoid's ankle or forearm."""

    points: Array  # (points, 3) from the joint, less those of the tip
    tip: Tip | None

    @property
    def all_points(self) -> Array:
        tip = self.tip
        return np.vstack([self.points, tip.points + tip.pivot]) if tip else self.points

    def lowest(self, heights: Array, turn: Array) -> Array:
        """(frames,) its lowest point's height from its joint, with the tip bent for `heights`."""
        points = np.broadcast_to(self.points, (len(turn), *self.points.shape))
        if tip := self.tip:
            bent = rotation.rotate(tip.bend(heights, turn)[:, None], tip.points)
            points = np.hstack([points, tip.pivot + bent])
        up = rotation.unrotate(turn, g.UP)
        return g.dot(points, up[:, None]).min(axis=1)


def find_extremity(skeleton: Rig, outline: Outline, limb: Limb, toe: int | None) -> Extremity:
    rest, end = skeleton.rest, limb.nodes[2]
    into = rotation.multiply(limb.fixed, rotation.conjugate(rest.rotations[0, end]))

    def gather(nodes: list[int]) -> Array:
        """Their joints and their surface, from the limb's end."""
        points = [rest.positions[0, nodes]] + [
            rest.positions[0, node] + rotation.rotate(rest.rotations[0, node], outline[node])
            for node in nodes
            if node in outline
        ]
        return rotation.rotate(into, np.vstack(points) - rest.positions[0, end])

    nodes, most = skeleton.below(end), _MOST_BEND[limb.is_leg]
    points = gather(nodes)
    if not limb.is_leg:
        along = points[:, 1].min() * g.UP
        back = g.RIGHT if limb.roles[2].startswith("right") else -g.RIGHT
        is_modelled = along[1] < -1e-3
        tip = Tip(end, np.zeros(3), points, along, back, most) if is_modelled else None
        return Extremity(np.zeros((1, 3)) if tip else points, tip)
    if toe is not None:
        toes, front = skeleton.below(toe), points[:, 0].max()
        ball = gather(toes)[0]
        if 0.4 * front < ball[0] < 0.95 * front:  # nearer the ankle, it is a second foot bone
            tip = Tip(toe, ball, gather(toes) - ball, (front - ball[0]) * g.FORWARD, g.UP, most)
            return Extremity(gather([node for node in nodes if node not in toes]), tip)
    return Extremity(points, None)


def nearness(heights: Array, leg_length: float) -> Array:
    """1 on the floor, easing to 0 well above it."""
    rise = np.interp(heights / leg_length, _NEAR, (0, 1))
    return 1 - rise**2 * (3 - 2 * rise)


def swing_clearance(heights: Array, speeds: Array) -> Array:
    """A simulated foot may swing a hair above the floor, which on a mesh looks like a slide.

    It is given room. A foot that touches the floor stays on it, even if it slips.
    """
    swings = np.interp(speeds, _SWING_SPEEDS, (0, 1)) * np.interp(heights, (0, 0.002), (0, 1))
    return heights + swings * SWING_M * np.exp(-heights / SWING_M)


def roll(foot: Extremity, sole: Array, turn: Array) -> Array:
    """(frames, 3) what moves the ankle so that the rig's foot slips no more than the character's.

    `sole` is the character's, and `turn` (frames, 4) its foot's rotation. A foot that rolls without
    slipping carries its ankle along by the ankle's height for each radian. This is the difference
    between the two feet, summed from flat to the present tilt.
    """
    yaw = turn * (1, 0, 1, 0)
    upright = np.interp(g.length(yaw), (0.25, 0.55), (0, 1))  # upside down, it has no yaw
    tilt = rotation.to_rotvec(rotation.relative(g.unit(yaw + 1e-9 * rotation.IDENTITY), turn))
    shares = (np.arange(_ROLL_STEPS) + 0.5) / _ROLL_STEPS
    downs = rotation.rotate(rotation.from_rotvec(-shares[:, None, None] * tilt), -g.UP)
    heights = (downs @ foot.points.T).max(axis=-1)
    if foot.tip:
        heights = np.maximum(heights, downs @ foot.tip.pivot + foot.tip.thickness)
    gap = (heights - (downs @ sole.T).max(axis=-1)).mean(axis=0)
    return (upright * gap)[:, None] * rotation.rotate(g.unit(yaw), np.cross(tilt, g.UP))
