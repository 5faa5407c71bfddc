"""DeepMimic's imitation reward, term for term as its C++ code computes it."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from env import kinematics, rotation
from env.character import Character
from env.kinematics import Kinematics
from env.spec import Array

WEIGHTS = {"pose": 0.5, "velocity": 0.05, "end_effector": 0.15, "root": 0.2, "com": 0.1}

# Users' terms, by name: a weight, and a function from the simulated and the reference states to
# (envs,) values in [0, 1].
RewardTerm = Callable[[Kinematics, Kinematics], Array]
EXTRA_TERMS: dict[str, tuple[float, RewardTerm]] = {}


class ImitationReward:
    """Called with the simulated and the reference states, gives each term: (envs,) in [0, 1]."""

    def __init__(self, character: Character) -> None:
        self._character = character
        weights = np.array([joint.reward_weight for joint in character.joints])
        weights = weights / (np.abs(weights).sum() or 1.0) * len(weights) / 15
        self._dof_weights = weights[character.dof_joints]
        self._dof_weights[:3] = 0.0  # the root's travel has a term of its own

    def __call__(self, state: Kinematics, reference: Kinematics) -> dict[str, Array]:
        pose = kinematics.difference(self._character, reference.pose, state.pose) ** 2
        velocity = (state.velocity - reference.velocity) ** 2
        reach = self._reach(state) - self._reach(reference)
        root = pose[:, :6] @ _ROOT_POSE_WEIGHTS + velocity[:, :6] @ _ROOT_VELOCITY_WEIGHTS
        com_speed = state.com[:, 3:] - reference.com[:, 3:]
        return {
            "pose": np.exp(-2.0 * pose @ self._dof_weights),
            "velocity": np.exp(-0.1 * velocity @ self._dof_weights),
            "end_effector": np.exp(-10.0 * np.einsum("nij,nij->n", reach, reach)),
            "root": np.exp(-5.0 * root),
            "com": np.exp(-10.0 * 0.1 * np.einsum("ni,ni->n", com_speed, com_speed)),
        }

    def _reach(self, state: Kinematics) -> Array:
        """(envs, end effectors, 3) from the ground under the root, in its heading frame."""
        under_root = state.pose[:, None, :3] * (1.0, 0.0, 1.0)
        unturn = rotation.about_y(-rotation.heading(state.pose[:, 3:7]))
        ends = state.joint_positions[:, self._character.end_effectors]
        return rotation.rotate(unturn[:, None], ends - under_root)


_ROOT_POSE_WEIGHTS = np.repeat([1.0, 0.1], 3)
_ROOT_VELOCITY_WEIGHTS = np.repeat([0.01, 0.001], 3)


def balance(speeds: Array, angles: Array, spins: Array) -> Array:
    """(envs,) in (0, 1], from the errors of momentum, root rotation and angular momentum, per kg.

    DeepMimic's reward stays high well into a fall, or a flip begun with too little spin. This
    drops as soon as either starts, and its long tail still tells bad from worse.
    """
    return 1 / (1 + 3 * speeds**2 + 5 * angles**2 + 20 * spins**2)


def joint_error(state: Kinematics, reference: Kinematics) -> Array:
    """(envs,) mean distance of the joints from the reference's, each relative to its root; m."""
    apart = state.joint_positions - reference.joint_positions
    apart = apart[:, 1:] - apart[:, :1]
    return np.sqrt(np.einsum("nij,nij->ni", apart, apart)).mean(axis=1)
