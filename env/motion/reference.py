"""The reference motion that each character of a batch follows."""

from typing import NamedTuple

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics, States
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
    start_times: Array
    earlier_ids: Array  # the clip that each last switched from; -1 if it has not switched
    earlier_times: Array  # its time then
    turns: Array  # (envs, 4) about Y
    shifts: Array  # (envs, 3); y stays 0
    scratch: tuple[Array, Array]  # a pose and a velocity


class Reference:
    per_character = Cursors._fields[:-1]

    def __init__(self, motions: Motions, num_envs: int, step_seconds: float) -> None:
        self.motions, self.character, self.step_seconds = motions, motions.character, step_seconds
        self.everyone = np.arange(num_envs)
        self.clip_ids, self.earlier_ids = np.zeros(num_envs, int), np.full(num_envs, -1)
        self.times, self.start_times, self.earlier_times = np.zeros((3, num_envs))
        self.turns = np.tile([1.0, 0.0, 0.0, 0.0], (num_envs, 1))
        self.shifts = np.zeros((num_envs, 3))
        scratch = np.zeros(self.character.pose_size), np.zeros(self.character.dof_count)
        self.cursors = Cursors._make([*(vars(self)[name] for name in self.per_character), scratch])

    @property
    def state(self) -> Kinematics:
        """Everyone's, now."""
        return self.at(self.everyone)

    def at(self, ids: Array, ahead: float = 0.0) -> Kinematics:
        """The references of `ids` in the world, `ahead` seconds from now."""
        ids = self.everyone[ids]  # kernels do not check bounds
        state = Kinematics.empty(self.character, len(ids))
        _at(self.motions.frames, self.cursors, ids, float(ahead), state.arrays)
        return state

    def phases(self, ids: Array) -> Array:
        return self.motions.phases(self.clip_ids[ids], self.times[ids])

    def restart(self, ids: Array, clip_ids: Array, times: Array, headings: Array) -> None:
        """Begin at `times`, turned about Y by `headings`, with the root at x = z = 0."""
        clip_ids = np.arange(len(self.motions.clips))[clip_ids]
        starts = np.column_stack([self.everyone[ids], clip_ids, times, headings]).astype(float)
        _restart(self.motions.frames, self.cursors, starts)

    def switch(self, ids: Array, clip_ids: Array, times: Array, onto: Array) -> None:
        """Go on in other clips, turned about Y and moved to fit the (ids, pose) `onto`."""
        left = self.clip_ids[ids], self.times[ids]
        self.restart(ids, clip_ids, times, np.zeros(len(ids)))
        self.earlier_ids[ids], self.earlier_times[ids] = left
        turns = rotation.multiply(onto[:, 3:7], rotation.conjugate(self.at(ids).pose[:, 3:7]))
        self.turn(ids, rotation.twist(turns), onto)

    def turn(self, ids: Array, angles: Array, onto: Array) -> None:
        """About Y by (ids,) radians, with each root over that of the (ids, pose) `onto`."""
        moves = np.column_stack([self.everyone[ids], angles, onto[:, :3]])
        _turn(self.motions.frames, self.cursors, np.ascontiguousarray(moves))

    def follow(self, other: "Reference") -> None:
        """Take the place and the clock of one on the same clips."""
        for name in self.per_character:
            vars(self)[name][:] = vars(other)[name]


@stage
def sample_at(
    frames: Frames, cursors: Cursors, env: int, ahead: float, pose: Array, velocity: Array
) -> v.Vector:
    """One reference's pose and velocity in the world, `ahead` seconds from now; and its root."""
    clip, turn = frames.clips[cursors.clip_ids[env]], v.quaternion_at(cursors.turns[env], 0)
    root = clips.sample_at(frames, clip, cursors.times[env] + ahead, pose, velocity)
    root = v.add(v.rotate(turn, root), v.vector_at(cursors.shifts[env], 0))
    v.put(pose, 0, root + v.multiply(turn, v.quaternion_at(pose, 3)))
    linear, angular = v.vector_at(velocity, 0), v.vector_at(velocity, 3)
    v.put(velocity, 0, v.rotate(turn, linear) + v.rotate(turn, angular))
    return root


@stage
def move(frames: Frames, cursors: Cursors, env: int, angle: float, to: v.Vector) -> None:
    """Turn a reference by `angle`, and put its root over `to`."""
    turn, shift = cursors.turns[env], cursors.shifts[env]
    v.put(turn, 0, v.multiply(v.about_y(angle), v.quaternion_at(turn, 0)))
    x, _, z = sample_at(frames, cursors, env, 0.0, *cursors.scratch)
    shift[0] += to[0] - x
    shift[2] += to[2] - z


@stage
def restart(
    frames: Frames, cursors: Cursors, env: int, clip: int, time: float, heading: float
) -> None:
    cursors.clip_ids[env], cursors.earlier_ids[env] = clip, -1
    cursors.times[env] = cursors.start_times[env] = time
    v.put(cursors.turns[env], 0, (1.0, 0.0, 0.0, 0.0))
    move(frames, cursors, env, heading, (0.0, 0.0, 0.0))


@kernel
def _at(frames: Frames, cursors: Cursors, ids: Array, ahead: float, states: States) -> None:
    for n in range(len(ids)):
        sample_at(frames, cursors, ids[n], ahead, states.pose[n], states.velocity[n])
        kinematics.complete(n, frames.links, states)


@kernel
def _restart(frames: Frames, cursors: Cursors, starts: Array) -> None:
    for env, clip, time, heading in starts:
        restart(frames, cursors, int(env), int(clip), time, heading)


@kernel
def _turn(frames: Frames, cursors: Cursors, moves: Array) -> None:
    for env, angle, x, y, z in moves:
        move(frames, cursors, int(env), angle, (x, y, z))
