"""DeepMimic's observations and actions: today's, and the legacy ones of before April 2021."""

from dataclasses import dataclass
from itertools import product

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.model import REVOLUTE, SPHERICAL, Character
from env.math import rotation
from env.motion.reference import Reference
from env.spec import Array

_Y_THEN_X = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0]])
_FULL_TURN = 2 * np.pi


@dataclass(frozen=True)
class BodyObservation:
    """The root's height, each body's position and rotation, then each body's two velocities.

    All are in the heading frame, but for what the controller's flags leave in world axes.
    """

    is_legacy: bool  # a rotation is a quaternion, not two turned axes
    has_phase: bool
    world_root_position: bool
    world_root_rotation: bool  # and both its velocities

    @property
    def name(self) -> str:
        flags = self.is_legacy, self.has_phase, self.world_root_position, self.world_root_rotation
        words = zip(("_legacy", "_phase", "_pos", "_rot"), flags, strict=True)
        return "deepmimic" + "".join(word for word, is_set in words if is_set)

    def __call__(self, reference: Reference, state: Kinematics, ids: Array) -> Array:
        count = len(ids)
        unturn = rotation.about_y(-rotation.heading(state.pose[:, 3:7]))[:, None]
        positions = rotation.rotate(unturn, state.body_positions - state.pose[:, None, :3])
        if self.world_root_position:
            positions[:, 0] = state.body_positions[:, 0]
        frames = np.repeat(unturn, positions.shape[1], axis=1)  # (n, bodies, 4)
        if self.world_root_rotation:
            frames[:, 0] = (1.0, 0.0, 0.0, 0.0)
        turns = rotation.multiply(frames, state.body_rotations)
        if self.is_legacy:
            turns = np.where(turns[..., :1] < 0, -turns, turns)
        else:
            turns = rotation.rotate(turns[:, :, None], _Y_THEN_X).reshape(count, -1, 6)
        velocities = np.stack([state.body_velocities, state.angular_velocities], axis=2)
        return np.hstack([
            reference.phases(ids)[:, None][:, : int(self.has_phase)],
            state.pose[:, 1:2],
            np.concatenate([positions, turns], axis=2).reshape(count, -1),
            rotation.rotate(frames[:, :, None], velocities).reshape(count, -1),
        ])  # fmt: skip


BODY_OBSERVATIONS = {
    layout.name: layout
    for layout in (BodyObservation(*flags) for flags in product((False, True), repeat=4))
}


def action_ranges(character: Character, is_legacy: bool) -> Array:
    """(4, actions) the means, deviations, lower bounds and upper bounds."""
    columns: list[tuple[float, float, float, float]] = []
    for joint in character.joints:
        if joint.kind == "revolute" or (joint.kind == "spherical" and is_legacy):
            low, high = joint.limits or (-np.pi, np.pi)
            middle, reach = (low + high) / 2, 2 * (high - low)
            # A locked hinge has no range, but its deviation is divided by.
            columns.append((middle, reach or 1.0, middle - reach, middle + reach))
        if joint.kind == "spherical" and is_legacy:
            columns += [(mean, 1.0, -1.0, 1.0) for mean in (0.0, 0.0, 0.2)]
        elif joint.kind == "spherical":
            columns += [(0.0, np.pi, -_FULL_TURN, _FULL_TURN)] * 3
    return np.array(columns).reshape(-1, 4).T


def action_targets(character: Character, is_legacy: bool, actions: Array) -> Array:
    """(n, pose) from an angle per hinge, and a rotation vector or (angle, axis) per ball joint."""
    links = character.links
    hinges, balls = links[links["kind"] == REVOLUTE], links[links["kind"] == SPHERICAL]
    actions = np.asarray(actions, float)
    change = np.zeros((len(actions), character.dof_count))
    ball_dofs = balls["dof_start"][:, None] + np.arange(3)
    if is_legacy:  # laid out as a pose is, past the root
        change[:, hinges["dof_start"]] = actions[:, hinges["pose_start"] - 7]
        parts = actions[:, character.quaternion_columns[1:] - 7]
        lengths = np.linalg.norm(parts[..., 1:], axis=2, keepdims=True)
        change[:, ball_dofs] = parts[..., :1] * parts[..., 1:] / np.maximum(lengths, 1e-12)
    else:
        change[:, 6:] = actions
        angles = np.linalg.norm(change[:, ball_dofs], axis=2, keepdims=True)
        change[:, ball_dofs] *= _FULL_TURN / np.maximum(angles, _FULL_TURN)
    return kinematics.displace(character, np.tile(character.rest_pose(), (len(actions), 1)), change)
