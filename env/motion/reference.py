"""The reference motion that each character of a batch follows."""

from typing import NamedTuple

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics, States
from env.character.roles import roles
from env.compiling import kernel, stage
from env.math import rotation
from env.math import vectors as v
from env.motion import clips
from env.motion.clips import Frames, Motions
from env.spec import Array


class Cursors(NamedTuple):
    """Per environment: a clip, a clock, and the turn and shift that place the clip in the world."""

    clip_ids: Array  # (envs,)
    times: Array  # (envs,) seconds; keep counting past a cycle's end
    turns: Array  # (envs, 4) about Y
    shifts: Array  # (envs, 3); y stays 0


class Reference:
    def __init__(self, motions: Motions, num_envs: int, step_seconds: float) -> None:
        self.motions, self.character, self.step_seconds = motions, motions.character, step_seconds
        self.feet = roles(self.character).feet
        self.everyone = np.arange(num_envs)
        self.clip_ids = np.zeros(num_envs, int)
        self.times, self.start_times = np.zeros(num_envs), np.zeros(num_envs)
        # The clip that each last switched from, and its time then; -1 if it has not switched.
        self.earlier_ids, self.earlier_times = np.full(num_envs, -1), np.zeros(num_envs)
        self.turns = np.tile([1.0, 0.0, 0.0, 0.0], (num_envs, 1))
        self._shifts = np.zeros((num_envs, 3))
        self.state = self.at(self.everyone)  # now

    @property
    def arrays(self) -> tuple[Frames, Cursors]:
        """What a kernel needs for `sample_at`."""
        return self.motions.frames, Cursors(self.clip_ids, self.times, self.turns, self._shifts)

    def at(self, ids: Array, ahead: float = 0.0) -> Kinematics:
        """The references of `ids` in the world, `ahead` seconds from now."""
        ids = self.everyone[ids]  # kernels do not check bounds
        state = Kinematics.empty(self.character, len(ids))
        _at(*self.arrays, ids, float(ahead), state.arrays)
        return state

    def phases(self, ids: Array) -> Array:
        return self.motions.phases(self.clip_ids[ids], self.times[ids])

    def restart(self, ids: Array, clip_ids: Array, times: Array, headings: Array) -> None:
        """Begin at `times`, turned about Y by `headings`, with the root at x = z = 0."""
        ids = self.everyone[ids]
        self.clip_ids[ids], self.times[ids], self.start_times[ids] = clip_ids, times, times
        self.turns[ids], self.earlier_ids[ids] = (1.0, 0.0, 0.0, 0.0), -1
        _turn(*self.arrays, ids, headings, np.zeros((len(ids), 3)), self.state.arrays)

    def switch(self, ids: Array, clip_ids: Array, times: Array, onto: Array) -> None:
        """Go on in other clips, turned about Y and moved to fit the (ids, pose) `onto`."""
        left = self.clip_ids[ids], self.times[ids]
        self.restart(ids, clip_ids, times, np.zeros(len(ids)))
        self.earlier_ids[ids], self.earlier_times[ids] = left
        turns = rotation.multiply(onto[:, 3:7], rotation.conjugate(self.state.pose[ids, 3:7]))
        angles = rotation.twist(turns)
        _turn(*self.arrays, self.everyone[ids], angles, onto[:, :3].copy(), self.state.arrays)

    def advance(self, followers: Array, sync_position: bool, sync_heading: bool) -> None:
        """Take one step. A reference whose cycle ends moves onto its (envs, pose) follower."""
        followers = kinematics.checked(followers, *self.state.pose.shape)
        self.state = state = Kinematics.empty(self.character, len(followers))
        syncs = sync_position, sync_heading
        _advance(*self.arrays, self.step_seconds, followers, *syncs, state.arrays)

    def turn(self, angles: Array) -> None:
        """Turn each reference about Y by (envs,) radians, on the spot."""
        roots = self.state.pose[:, :3].copy()
        _turn(*self.arrays, self.everyone, angles, roots, self.state.arrays)


@stage
def sample_at(
    frames: Frames, cursors: Cursors, env: int, ahead: float, pose: Array, velocity: Array
) -> None:
    """One reference's pose and velocity in the world, `ahead` seconds from now."""
    clip, turn = frames.clips[cursors.clip_ids[env]], v.quaternion_at(cursors.turns[env], 0)
    clips.sample_at(frames, clip, cursors.times[env] + ahead, pose, velocity)
    position = v.add(v.rotate(turn, v.vector_at(pose, 0)), v.vector_at(cursors.shifts[env], 0))
    v.put(pose, 0, position + v.multiply(turn, v.quaternion_at(pose, 3)))
    linear, angular = v.vector_at(velocity, 0), v.vector_at(velocity, 3)
    v.put(velocity, 0, v.rotate(turn, linear) + v.rotate(turn, angular))


@stage
def _move(
    frames: Frames, cursors: Cursors, env: int, angle: float, to: v.Vector, states: States
) -> None:
    """Turn a reference by `angle`, and put its root over `to`."""
    turn, shift, pose = cursors.turns[env], cursors.shifts[env], states.pose[env]
    v.put(turn, 0, v.multiply(v.about_y(angle), v.quaternion_at(turn, 0)))
    sample_at(frames, cursors, env, 0.0, pose, states.velocity[env])
    shift[0] += to[0] - pose[0]
    shift[2] += to[2] - pose[2]
    pose[0], pose[2] = to[0], to[2]


@kernel
def _at(frames: Frames, cursors: Cursors, ids: Array, ahead: float, states: States) -> None:
    for n in range(len(ids)):
        sample_at(frames, cursors, ids[n], ahead, states.pose[n], states.velocity[n])
        kinematics.complete(frames.links, states, n)


@kernel
def _turn(
    frames: Frames, cursors: Cursors, ids: Array, angles: Array, roots: Array, states: States
) -> None:
    for n in range(len(ids)):
        _move(frames, cursors, ids[n], angles[n], v.vector_at(roots[n], 0), states)
        kinematics.complete(frames.links, states, ids[n])


@kernel
def _advance(
    frames: Frames,
    cursors: Cursors,
    seconds: float,
    followers: Array,
    sync_position: bool,
    sync_heading: bool,
    states: States,
) -> None:
    for env in range(len(followers)):
        clip, own, follower = frames.clips[cursors.clip_ids[env]], states.pose[env], followers[env]
        before = clips.cycles_at(clip, cursors.times[env])
        cursors.times[env] += seconds
        sample_at(frames, cursors, env, 0.0, own, states.velocity[env])
        if clips.cycles_at(clip, cursors.times[env]) > before:
            angle = v.heading(v.quaternion_at(follower, 3)) - v.heading(v.quaternion_at(own, 3))
            to = v.vector_at(follower if sync_position else own, 0)
            _move(frames, cursors, env, angle if sync_heading else 0.0, to, states)
        kinematics.complete(frames.links, states, env)
