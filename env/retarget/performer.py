"""The joints of a take that play the humanoid's, as tracks in the world."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from env.formats.skeleton import Take
from env.math import rotation
from env.math.geometry import length
from env.retarget.joint_names import LIMBS
from env.retarget.skeleton import Roles
from env.spec import Array

LEG_M = 0.83  # a performer is scaled to this leg, so that thresholds in metres suit any take


@dataclass(frozen=True, eq=False)
class Performer:
    """By role; also `<side>_toe` where there is one, and the points `<side>_tip` and `crown`."""

    points: dict[str, Array]  # (frames, 3) m
    turns: dict[str, Array]  # (frames, 4)
    rate: float  # frames a second
    scale: float  # metres to one unit of the take
    first_frame: int = 0  # of the take

    @classmethod
    def of(cls, take: Take, roles: Roles) -> Performer:
        tops = {"right_tip": "right_ankle", "left_tip": "left_ankle", "crown": "neck"}
        nodes = roles | {name: _farthest(take, roles[top]) for name, top in tops.items()}
        if roles["neck"] == roles["chest"]:
            nodes["crown"] = roles["neck"]
        placed, turned = take.forward(nodes.values())
        points = {role: placed[node] for role, node in nodes.items()}
        scale = LEG_M / float(np.sum([bone_lengths(points, leg) for leg in LIMBS[:2]]) / 2)
        points = {role: point * scale for role, point in points.items()}
        turns = {role: turned[joint] for role, joint in roles.items() if "toe" not in role}
        return cls(points, turns, 1 / take.frame_time, scale)

    def __len__(self) -> int:
        return len(self.points["root"])

    def cut(self, start: int, stop: int) -> Performer:
        return replace(
            self,
            points={role: track[start:stop] for role, track in self.points.items()},
            turns={role: track[start:stop] for role, track in self.turns.items()},
            first_frame=self.first_frame + start,
        )

    def turned(self, turn: Array) -> Performer:
        return replace(
            self,
            points={role: rotation.rotate(turn, track) for role, track in self.points.items()},
            turns={role: rotation.multiply(turn, track) for role, track in self.turns.items()},
        )


def middle(points: dict[str, Array], part: str) -> Array:
    return (points[f"right_{part}"] + points[f"left_{part}"]) / 2


def bone_lengths(points: dict[str, Array], limb: tuple[str, ...]) -> Array:
    """(2,) of a limb's upper and lower bone."""
    return np.median(length(np.diff([points[role] for role in limb], axis=0)), axis=1)


def _farthest(take: Take, top: int) -> int:
    """The node below `top` that lies farthest from it at rest, or else `top`."""
    reach = {top: np.zeros(3)}
    for node, parent in enumerate(take.parents):
        if parent in reach:
            reach[node] = reach[parent] + take.offsets[node]
    return max(reach, key=lambda node: float(length(reach[node])))
