"""The reference motion that each character of a batch follows."""

from __future__ import annotations

import numpy as np

from env import kinematics, rotation
from env.kinematics import Kinematics
from env.motion import Motions
from env.spec import Array


class Reference:
    """Per environment: a clip, a clock, and the turn and shift that place the clip in the world."""

    def __init__(self, motions: Motions, num_envs: int, step_seconds: float) -> None:
        self.motions, self.character, self.step_seconds = motions, motions.character, step_seconds
        self.everyone = np.arange(num_envs)
        self.clip_ids = np.zeros(num_envs, int)
        self.times = np.zeros(num_envs)  # seconds; keeps counting past a cycle's end
        self.start_times = np.zeros(num_envs)
        self._turns = rotation.about_y(np.zeros(num_envs))
        self._shifts = np.zeros((num_envs, 3))  # y stays 0
        self.state = self.at(self.everyone)  # now

    def sample(self, ids: Array, ahead: float = 0.0) -> tuple[Array, Array]:
        """World poses and velocities of `ids`, `ahead` seconds from now."""
        pose, velocity = self.motions.sample(self.clip_ids[ids], self.times[ids] + ahead)
        turns = self._turns[ids]
        pose[:, :3] = rotation.rotate(turns, pose[:, :3]) + self._shifts[ids]
        pose[:, 3:7] = rotation.multiply(turns, pose[:, 3:7])
        velocity[:, :3] = rotation.rotate(turns, velocity[:, :3])
        velocity[:, 3:6] = rotation.rotate(turns, velocity[:, 3:6])
        return pose, velocity

    def at(self, ids: Array, ahead: float = 0.0) -> Kinematics:
        return kinematics.forward(self.character, *self.sample(ids, ahead))

    def phases(self, ids: Array) -> Array:
        return self.motions.phases(self.clip_ids[ids], self.times[ids])

    def restart(self, ids: Array, clip_ids: Array, times: Array, headings: Array) -> None:
        """Begin at `times`, turned about Y by `headings`, with the root at x = z = 0."""
        self.clip_ids[ids], self.times[ids], self.start_times[ids] = clip_ids, times, times
        self._turns[ids] = rotation.about_y(headings)
        self._move_roots(ids, np.zeros((len(ids), 3)))

    def advance(self, followers: Array, sync_position: bool, sync_heading: bool) -> None:
        """Take one step. A reference whose cycle ends moves onto its (envs, pose) follower."""
        before = self.motions.cycles(self.clip_ids, self.times)
        self.times += self.step_seconds
        self.state = self.at(self.everyone)
        ids = np.flatnonzero(self.motions.cycles(self.clip_ids, self.times) > before)
        if len(ids) and (sync_position or sync_heading):
            own = self.state.pose[ids]
            if sync_heading:
                turn = rotation.heading(followers[ids, 3:7]) - rotation.heading(own[:, 3:7])
                self._turns[ids] = rotation.multiply(rotation.about_y(turn), self._turns[ids])
            self._move_roots(ids, followers[ids, :3] if sync_position else own[:, :3])

    def turn(self, angles: Array) -> None:
        """Turn each reference about Y by (envs,) radians, on the spot."""
        self._turns = rotation.multiply(rotation.about_y(angles), self._turns)
        self._move_roots(self.everyone, self.state.pose[:, :3])

    def _move_roots(self, ids: Array, positions: Array) -> None:
        pose, velocity = self.sample(ids)
        move = (positions - pose[:, :3]) * (1.0, 0.0, 1.0)
        self._shifts[ids] += move
        pose[:, :3] += move
        self.state[ids] = kinematics.forward(self.character, pose, velocity)
