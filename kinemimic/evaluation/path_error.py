"""How far a performance strays from its clip's path, and whether it counts as performed."""

import numpy as np

from env.environment import CharacterEnv
from env.math import rotation
from env.motion.reference import Reference
from env.spec import Array
from env.tasks.tracking import Tracking

MOST_JOINT_ERROR_CM, MOST_ROOT_ERROR_CM = 8.0, 30.0  # means, of a take that is performed


class PathError:
    """Follows a batch from its reset. Every figure is (envs,), over the steps that counted.

    A task moves a loop's reference onto its character at each cycle's end, which would hide any
    drift. So the path is that of a reference which is left alone. A sequence has only the task's.
    """

    def __init__(self, env: CharacterEnv) -> None:
        assert isinstance(env.task, Tracking)
        self._env, self._own = env, env.task.reference
        self._path, self._seconds = None, 0.0
        if not (env.task.sequencer and env.task.sequencer.acts):
            self._path = Reference(self._own.motions, env.num_envs, self._own.step_seconds)
            self._path.follow(self._own)
        # No array is changed in place, so a shallow copy can be gone back to.
        self._steps, self._sums = np.zeros(env.num_envs), np.zeros((4, env.num_envs))
        self.end_error_cm = np.zeros(env.num_envs)

    def add(self, counted: Array | bool = True) -> None:
        """Call after each step."""
        pose, own = self._env.above_terrain.pose, self._own.state.pose
        self._seconds += self._own.step_seconds
        wanted = self._path.at(self._own.everyone, self._seconds).pose if self._path else own
        distances, lags = 100 * np.linalg.norm((pose - np.array([wanted, own]))[..., :3:2], axis=2)
        turns = rotation.multiply(pose[:, 3:7], rotation.conjugate(wanted[:, 3:7]))
        yaws = np.degrees(np.abs(rotation.wrap_angle(rotation.twist(turns))))
        joints = 100 * self._env.context["errors"].joints
        self._sums = self._sums + np.where(counted, [distances, yaws, joints, lags], 0.0)
        self._steps = self._steps + counted
        self.end_error_cm = np.where(counted, distances, self.end_error_cm)

    def figures(self) -> dict[str, Array]:
        """By their names in the output of `eval` and `export`."""
        root, yaw, joints, _ = self._sums / np.maximum(self._steps, 1)
        return {
            "root_error_cm": root,
            "end_error_cm": self.end_error_cm,
            "yaw_error_degrees": yaw,
            "joint_error_cm": joints,
        }

    def is_performed(self, has_fallen: Array | bool) -> Array:
        """Of clips that were played whole. A loop's place counts afresh in each cycle."""
        _, _, joints, lags = self._sums / np.maximum(self._steps, 1)
        is_near = (lags < MOST_ROOT_ERROR_CM) & (joints < MOST_JOINT_ERROR_CM)
        return is_near & np.logical_not(has_fallen)
