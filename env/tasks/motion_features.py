"""What AMP's discriminator sees of one control step."""

from __future__ import annotations

import numpy as np

from env import kinematics, rotation
from env.character import REVOLUTE
from env.kinematics import Kinematics
from env.motion import Motions
from env.spec import Array

_Y_THEN_X = np.array([[0.0, 1.0, 0.0], [1.0, 0.0, 0.0]])


class MotionFeatures:
    """DeepMimic's AMP observation, less the zeros that pad its joint velocities.

    The later pose, the earlier pose, then their velocities. Both use the later one's heading.
    """

    def __init__(self, motions: Motions, step_seconds: float, local_root: bool) -> None:
        self._motions, self._step_seconds, self._local_root = motions, step_seconds, local_root
        links = motions.character.links
        self._hinges = links["pose_start"][links["kind"] == REVOLUTE]

    def __call__(self, earlier: Kinematics, later: Kinematics) -> Array:
        """(n, features) float32."""
        unturn = rotation.about_y(-rotation.heading(later.pose[:, 3:7]))[:, None]
        poses = [self._pose(state, unturn) for state in (later, earlier)]
        velocities = [self._velocity(state, unturn) for state in (later, earlier)]
        return np.hstack([*poses, *velocities], dtype=np.float32)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Of the clips, at random times."""
        motions = self._motions
        clip_ids = motions.draw(count, rng)
        times = rng.random(count) * motions.seconds[clip_ids]
        earlier, later = (
            kinematics.forward(motions.character, *motions.sample(clip_ids, moments))
            for moments in (times - self._step_seconds, times)
        )
        return self(earlier, later)

    def _pose(self, state: Kinematics, unturn: Array) -> Array:
        character, pose = self._motions.character, state.pose
        turns = pose[:, character.quaternion_columns]  # (n, root and ball joints, 4)
        if self._local_root:
            turns[:, :1] = rotation.multiply(unturn, turns[:, :1])
        axes = rotation.rotate(turns[:, :, None], _Y_THEN_X)
        ends = state.body_positions[:, character.end_effectors] - pose[:, None, :3]
        parts = axes, rotation.rotate(unturn, ends)
        flat = (part.reshape(len(pose), np.prod(part.shape[1:])) for part in parts)
        return np.hstack([pose[:, 1:2], pose[:, self._hinges], *flat])

    def _velocity(self, state: Kinematics, unturn: Array) -> Array:
        if not self._local_root:
            return state.velocity
        root = rotation.rotate(unturn, state.velocity[:, :6].reshape(-1, 2, 3))
        return np.hstack([root.reshape(-1, 6), state.velocity[:, 6:]])
