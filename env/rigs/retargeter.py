"""A rig's poses that follow the humanoid's. Each frame stands alone, so it also works live.

The rig is scaled until its legs are as long as the humanoid's. Its trunk and arms take the
humanoid's directions; its ankles, and hands on the floor, take the humanoid's positions.
"""

from dataclasses import dataclass

import numpy as np

from env.character.kinematics import Kinematics
from env.math import geometry as g
from env.math import rotation
from env.motion.clips import Clip
from env.retarget.humanoid import Humanoid
from env.retarget.landmarks import Landmarks, frame_of
from env.retarget.performer import middle
from env.retarget.skeleton import Roles
from env.rigs import floor
from env.rigs.calibration import Calibration, Limb
from env.rigs.skeleton import Pose, Rig
from env.spec import Array

_MOST_CROUCH = 0.12  # leg lengths by which the body sinks for a limb to reach the floor
_HEM = 0.2  # leg lengths below the hips or a knee, past which a surface is clothing
_STANDS = (0.3, 0.7)  # cosines of a sole's tilt
_HEADROOM_M = 0.08
_LYING = ("root", "chest", "neck", "right_hip", "left_hip", "right_shoulder", "left_shoulder")


@dataclass(frozen=True, eq=False)
class _Goal:
    """What one limb is to do. Each array has a row per frame."""

    limb: Limb
    end: floor.Extremity
    position: Array  # of its end, where that is held
    turn: Array  # of the humanoid's foot or forearm
    hold: Array  # 1 where it is, and 0 where the limb only keeps the humanoid's directions
    nearness: Array  # to the floor
    level: Array  # the height that its lowest point keeps above
    free: Array  # from its top to its end, in those directions
    longest: Array  # that it may span: a hinge snaps if it is pulled straight
    bones: Array  # (2, frames) their lengths
    axis: Array
    fixed: list[Array]  # each bone's node, in the frame of a bone that hangs along -Y


class Retargeter:
    """`outline` is what is known of the rig's surface.

    `is_source` says that the motion was fitted to this very rig. Its arms then keep their
    directions even on the floor, as they did in that fit, and wrists and toes are left as given.
    """

    def __init__(
        self,
        model: Humanoid,
        skeleton: Rig,
        roles: Roles,
        calibration: Calibration,
        outline: floor.Outline,
        is_source: bool = False,
    ) -> None:
        self.model, self.skeleton, self.calibration = model, skeleton, calibration
        self.roles, self._is_source = roles, is_source
        self._ends = [
            floor.find_extremity(
                skeleton, outline, limb, roles.get(limb.roles[2].replace("ankle", "toe"))
            )
            for limb in calibration.limbs
        ]
        self.ankle_height = -float(np.mean([end.all_points[:, 1].min() for end in self._ends[:2]]))
        # How much higher than the character's its standing ankles are, and so all of its body.
        self.lift = self.ankle_height + float(model.sole[:, 1].min())
        self._bulk = _find_bulk(skeleton, roles, calibration, outline, self.model.leg_length)
        self._head = set(skeleton.below(roles["neck"]) if roles["neck"] != roles["chest"] else ())

    @property
    def driven_nodes(self) -> set[int]:
        """Those that ever leave their neutral rotation, given no other `base`."""
        limbs = {node for limb in self.calibration.limbs for node in limb.nodes}
        tips = {end.tip.node for end in self._ends if end.tip}
        return {link.node for link in self.calibration.links} | limbs | tips

    def sole_speeds(self, motion: Clip) -> Array:
        """(frames, 2) m/s of the slowest corner of each of the character's feet, horizontally."""
        corners = self.model.sole_corners(self.model.forward(motion.poses))
        steps = g.length(np.diff(corners, axis=0) * g.HORIZONTAL).min(axis=2)
        speeds = np.pad(steps / motion.durations[:-1, None], ((1, 1), (0, 0)), mode="edge")
        return np.minimum(speeds[1:], speeds[:-1])

    def trunk_rotations(self, marks: Landmarks) -> dict[int, Array]:
        """(frames, 4) in the world, by node."""
        turns = {role: frame_of(marks, role) for role in ("root", "chest", "neck")}
        return {
            link.node: rotation.multiply(
                rotation.slerp(turns[link.start], turns[link.end], link.shares), link.fixed
            )
            for link in self.calibration.links
        }

    def pose(
        self,
        poses: Array,
        base: Array | None = None,
        speeds: Array | None = None,
        details: dict[int, Array] | None = None,
    ) -> Pose:
        """The rig at (frames, pose). `base` (frames, nodes, 4) replaces the neutral rotations.

        `speeds` are those of `sole_speeds`. With them, a swinging foot does not graze the floor.
        `details` are (frames, 4) further turns of the trunk's nodes, each in its own axes.
        """
        skeleton, state = self.skeleton, self.model.forward(poses)
        if base is None:
            base = np.tile(skeleton.neutral, (len(poses), 1, 1))
        driven = self.trunk_rotations(marks := self.model.landmarks(state))
        for node, turn in (details or {}).items():
            driven[node] = rotation.multiply(driven[node], turn)
        trunk = skeleton.forward(base, driven)
        limbs = self.calibration.limbs
        tops = trunk.positions[:, [limb.nodes[0] for limb in limbs]].swapaxes(0, 1)
        shift = middle(marks, "hip") - tops[:2].mean(axis=0) + self.lift * g.UP
        clearances = np.maximum(state.clearances, 0)  # a hard landing dents a simulated floor
        if speeds is not None:
            clearances[:, self.model.feet] = floor.swing_clearance(
                clearances[:, self.model.feet], speeds
            )
        goals = [
            self._aim(*each, marks, state, clearances, trunk)
            for each in zip(limbs, self._ends, strict=True)
        ]
        crouches = [_shortfall(goal, top + shift) for goal, top in zip(goals, tops, strict=True)]
        shift[:, 1] -= np.minimum(np.max(crouches, axis=0), _MOST_CROUCH * self.model.leg_length)

        def reach() -> Pose:
            for goal, top in zip(goals, tops, strict=True):
                driven.update(self._solve(goal, top + shift))
            pose = skeleton.forward(base, driven)
            return Pose(pose.local_rotations, pose.rotations, pose.positions + shift[:, None])

        pose = reach()
        for _ in range(2):  # a knee or an elbow rises less than the body does
            rise = self._rise(pose, state)
            if not rise.any():
                break
            shift[:, 1] += rise
            pose = reach()
        return pose

    def _joint(self, role: str) -> int:
        return self.model.index.get(role, self.model.index["chest"])

    def _aim(
        self,
        limb: Limb,
        end: floor.Extremity,
        marks: Landmarks,
        state: Kinematics,
        clearances: Array,
        trunk: Pose,
    ) -> _Goal:
        last, ours = (
            self._joint(limb.roles[2]),
            np.diff([marks[role] for role in limb.roles], axis=0),
        )
        hinge = marks[f"{limb.roles[1]}.axis"]
        theirs = np.diff(trunk.positions[:, limb.nodes].swapaxes(0, 1), axis=0)
        bones, directions = g.length(theirs), g.unit(ours)
        axis = rotation.rotate(trunk.rotations[:, limb.nodes[0]], limb.axis)
        fixed = [
            rotation.relative(rotation.facing(-bone, axis), trunk.rotations[:, node])
            for bone, node in zip(theirs, limb.nodes, strict=False)
        ]
        half_bend = g.angle_between(*directions) / 2
        longest = np.sqrt((bones**2).sum(axis=0) + 2 * bones.prod(axis=0) * np.cos(half_bend))

        turn = frame_of(marks, limb.roles[2]) if limb.is_leg else rotation.facing(-ours[1], hinge)
        clearance = clearances[:, last]
        nearness = floor.nearness(clearance, self.model.leg_length)
        if self._is_source:  # only a foot that stands on its sole is fitted to the floor
            nearness *= limb.is_leg * np.interp(rotation.rotate(turn, g.UP)[:, 1], _STANDS, (0, 1))
        position = marks[limb.roles[2]].copy()
        if limb.is_leg:
            rolled = floor.roll(end, self.model.sole, turn)
            position += self.lift * g.UP + nearness[:, None] * rolled
        grounded = -end.lowest(position[:, 1] - state.clearances[:, last], turn)
        position[:, 1] += nearness * (grounded + clearance - position[:, 1])
        return _Goal(
            limb,
            end,
            position,
            turn,
            np.ones(len(turn)) if limb.is_leg else nearness,
            nearness,
            np.minimum(clearance, floor.SWING_M),
            (bones[..., None] * directions).sum(axis=0),
            longest,
            bones,
            hinge,
            fixed,
        )

    def _solve(self, goal: _Goal, top: Array) -> dict[int, Array]:
        """A limb's world rotations by node, from two-bone inverse kinematics."""
        limb, end, rest = goal.limb, goal.end, self.skeleton.rest.rotations[0]
        place = goal.position + (1 - goal.hold[:, None]) * (top + goal.free - goal.position)
        turns = {limb.nodes[2]: rotation.multiply(goal.turn, limb.fixed)} if limb.is_leg else {}
        heights = place[:, 1] - goal.level
        if end.tip and not self._is_source:
            bent = end.tip.bend(heights, goal.turn)
            inside = rotation.relative(rest[limb.nodes[2]], rest[end.tip.node])
            turns[end.tip.node] = rotation.product(goal.turn, bent, limb.fixed, inside)
        if not self._is_source:
            place[:, 1] = np.maximum(place[:, 1], goal.level - end.lowest(heights, goal.turn))

        (upper, lower), span = goal.bones, np.minimum(g.length(top - place), goal.longest)
        bend = np.arccos(np.clip((span**2 - upper**2 - lower**2) / (2 * upper * lower), -0.97, 1))
        lead = np.arctan2(lower * np.sin(bend), upper + lower * np.cos(bend))
        line, about = rotation.facing(top - place, goal.axis), g.RIGHT * (-1 if limb.is_leg else 1)
        for node, angles, fixed in zip(limb.nodes, (-lead, bend - lead), goal.fixed, strict=False):
            pitch = rotation.from_rotvec(angles[:, None] * about)
            turns[node] = rotation.product(line, pitch, fixed)
        return turns

    def _rise(self, pose: Pose, state: Kinematics) -> Array:
        """(frames,) by how much a body that lies or kneels must rise to rest on the floor."""
        if not self._bulk:
            return np.zeros(1)
        ups = rotation.unrotate(pose.rotations, g.UP)
        # A large head passes over the floor in a somersault, if the humanoid's does.
        headroom = np.clip(state.clearances[:, self._joint("neck")] / 3, 0, _HEADROOM_M)
        lowest = np.min(
            [
                pose.positions[:, node, 1]
                + (ups[:, node] @ points.T).min(axis=1)
                - headroom * (node in self._head)
                for node, points in self._bulk.items()
            ],
            axis=0,
        )
        ours = state.clearances[:, [self._joint(name) for name in _LYING]].min(axis=1)
        settling = floor.nearness(2 * ours, self.model.leg_length) * (ours - lowest)
        return np.maximum(settling, np.minimum(ours, 0) - lowest)


def _find_bulk(
    skeleton: Rig, roles: Roles, calibration: Calibration, outline: floor.Outline, leg: float
) -> floor.Outline:
    """The surface that a body lies or kneels on: trunk, head, thighs and upper arms, but no hem."""
    rest, bulk = skeleton.rest, {}
    head = skeleton.below(roles["neck"]) if roles["neck"] != roles["chest"] else []
    trunk = [link.node for link in calibration.links] + head
    ends = dict.fromkeys(trunk, roles["right_hip"])
    ends |= {limb.nodes[0]: limb.nodes[1] for limb in calibration.limbs}
    for node in ends.keys() & outline.keys():
        heights = rotation.rotate(rest.rotations[0, node], outline[node])[:, 1]
        is_body = (
            heights + rest.positions[0, node, 1] > rest.positions[0, ends[node], 1] - _HEM * leg
        )
        if is_body.any():
            bulk[node] = outline[node][is_body]
    return bulk


def _shortfall(goal: _Goal, top: Array) -> Array:
    """(frames,) how far the limb's top must sink for its end to reach a place on the floor."""
    gap = top - goal.position
    spare = goal.longest**2 - g.length(gap * g.HORIZONTAL) ** 2
    steepness = np.interp(g.unit(gap)[:, 1], (0.3, 0.6), (0, 1))  # a level limb gains nothing
    return goal.nearness * steepness * np.maximum(gap[:, 1] - np.sqrt(np.maximum(spare, 0)), 0)
