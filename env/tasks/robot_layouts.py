"""What a robot observes and does. A released layout never changes.

The observation is BeyondMimic's, recast to learn faster: some terms have the reference taken off,
and cues about the reference follow. All of that can be worked out from BeyondMimic's observation
and the frame's index, so an exported graph does it, and keeps that contract.
"""

from typing import NamedTuple

import numpy as np

from env import kinematics as k
from env import rotation
from env import vectors as v
from env.character import Character
from env.compiling import inline, kernel
from env.kinematics import Kinematics, States
from env.motion import Motions
from env.spec import Array
from env.tasks.reference import Reference

WITH_ESTIMATOR, WITHOUT_ESTIMATOR = "robot", "robot_no_estimator"
MOST_DRIFT = 0.5  # m on each axis; the policy sees no more of the anchor's distance
_FINE_STEPS = 4  # frames of a loop's cues in a control step, since its cycle is not whole steps
_LOOK_AHEAD, _FOOTFALLS = (0.12, 0.35), (0.0, 0.1, 0.25, 0.5)  # s


class Term(NamedTuple):
    size: int
    noise: float  # half the width of the uniform noise on it, in training


def terms(character: Character, layout: str) -> dict[str, Term]:
    """BeyondMimic's, in order."""
    hinges = len(character.hinges)
    every = {
        "command": Term(2 * hinges, 0.0),
        "motion_anchor_pos_b": Term(3, 0.25),
        "motion_anchor_ori_b": Term(6, 0.05),
        "base_lin_vel": Term(3, 0.5),
        "base_ang_vel": Term(3, 0.2),
        "joint_pos": Term(hinges, 0.01),
        "joint_vel": Term(hinges, 0.5),
        "actions": Term(hinges, 0.0),
    }
    estimated = ("motion_anchor_pos_b", "base_lin_vel") if layout == WITHOUT_ESTIMATOR else ()
    return {name: term for name, term in every.items() if name not in estimated}


def lags(character: Character) -> Array:
    """(hinges,) seconds by which the PD follows its target."""
    return np.array([j.kd / j.kp if j.kp else 0.0 for j in character.hinges])


def action_scales(character: Character) -> Array:
    """(hinges,) radians: BeyondMimic's, which ask for a quarter of the torque, within bounds."""
    spans = [(j.torque_limit or np.inf) / j.kp if j.kp else 0.0 for j in character.hinges]
    return np.clip(0.25 * np.array(spans), 0.1, 0.3).round(3)  # as the metadata has them


class Cues:
    """Of the reference alone, in its root's axes, as a table with a row for each frame."""

    def __init__(self, motions: Motions, step_seconds: float) -> None:
        self._motions = motions
        steps = motions.seconds / step_seconds
        # A clip that ends has a frame at each control step, and its last is at rest.
        self.counts = np.where(
            motions.loops, np.ceil(_FINE_STEPS * steps), np.ceil(steps - 1e-6)
        ).astype(int)
        self.spacings = np.where(motions.loops, motions.seconds / self.counts, step_seconds)
        self._starts = np.cumsum(self.counts + 1) - self.counts - 1
        self.table = np.vstack([self._of_clip(clip) for clip in range(len(steps))]).astype(
            np.float32
        )

    def frames(self, clip: int, ahead: float = 0.0) -> Kinematics:
        times = np.arange(self.counts[clip] + 1) * self.spacings[clip] + ahead
        motions = self._motions
        return k.forward(motions.character, *motions.sample(np.full(len(times), clip), times))

    def at(self, clip_ids: Array, times: Array) -> Array:
        motions = self._motions
        times = np.where(motions.loops[clip_ids], times % motions.seconds[clip_ids], times)
        frames = np.rint(times / self.spacings[clip_ids]).astype(int).clip(0, self.counts[clip_ids])
        return self.table[self._starts[clip_ids] + frames]

    def _of_clip(self, clip: int) -> Array:
        robot, now = self._motions.character.robot, self.frames(clip)
        assert robot
        feet, count = now.body_positions[:, robot.feet], len(now.pose)
        vectors = [np.tile((0.0, 1.0, 0.0), (count, 1)), now.velocity[:, :6], now.com[:, 3:]]
        vectors.append(feet - now.com[:, None, :3])
        for soon in (self.frames(clip, ahead) for ahead in _LOOK_AHEAD):
            turn = k.difference(self._motions.character, now.pose, soon.pose)[:, 3:6]
            vectors += [
                soon.com[:, 3:] - now.com[:, 3:],
                turn,
                soon.body_positions[:, robot.feet] - feet,
            ]
        stacked = np.hstack([each.reshape(count, -1, 3) for each in vectors])
        turned = rotation.rotate(rotation.conjugate(now.pose[:, None, 3:7]), stacked)
        heights = (self.frames(clip, ahead).clearances[:, robot.feet] for ahead in _FOOTFALLS)
        return np.hstack(
            [turned.reshape(count, -1), now.pose[:, 1:2], *(np.tanh(15 * h) for h in heights)]
        )


class Sensors:
    """The observation: `terms`, and then `Cues`."""

    def __init__(self, reference: Reference, layout: str) -> None:
        character, robot = reference.character, reference.character.robot
        assert robot
        self._reference, self._anchor = reference, (robot.torso, robot.origins[robot.torso])
        self.terms, self._has_estimator = terms(character, layout), layout == WITH_ESTIMATOR
        self.cues = Cues(reference.motions, reference.step_seconds)
        sizes, noise = zip(*self.terms.values(), strict=True)
        self._size, self._noisy = sum(sizes), slice(sizes[0], sum(sizes[:-1]))
        self._noise = np.repeat(noise, sizes).astype(np.float32)[self._noisy]

    def observe(self, state: Kinematics, ids: Array, targets: Array) -> Array:
        """`targets` are the last step's, (envs, hinges)."""
        reference, ids = self._reference, self._reference.everyone[ids]
        k.checked(state.pose, len(ids), reference.character.pose_size)
        out = np.empty((len(ids), self._size + self.cues.table.shape[1]), np.float32)
        states = state.arrays, reference.state.arrays
        _measure(*self._anchor, self._has_estimator, ids, *states, targets, out)
        out[:, self._size :] = self.cues.at(reference.clip_ids[ids], reference.times[ids])
        return out

    def add_noise(self, observations: Array, strength: float, rng: np.random.Generator) -> None:
        draws = rng.random((len(observations), len(self._noise)), np.float32)
        observations[:, self._noisy] += (draws - 0.5) * (2 * strength * self._noise)


@inline
def _z_up(vector: v.Vector) -> v.Vector:
    return vector[0], -vector[2], vector[1]


@inline
def _origin(row: Array, origin: v.Vector) -> v.Vector:
    arm = v.rotate(v.quaternion_at(row, k.JOINT_ROTATION), origin)
    return v.add(v.vector_at(row, k.JOINT_POSITION), arm)


@kernel
def _measure(
    torso: int,
    origin: v.Vector,
    has_estimator: bool,
    ids: Array,
    state: States,
    now: States,
    targets: Array,
    observations: Array,
) -> None:
    hinges = targets.shape[1]
    for n in range(len(ids)):
        env, out, pose, velocity = ids[n], observations[n], state.pose[n], state.velocity[n]
        wanted, own, other = now.pose[env], state.rows[n, torso], now.rows[env, torso]
        at = v.copy(now.velocity[env, 6:], out, v.copy(wanted[7:], out, 0))
        inverse = v.conjugate(v.quaternion_at(own, k.JOINT_ROTATION))
        if has_estimator:
            way = v.subtract(_origin(other, origin), _origin(own, origin))
            for metres in _z_up(v.rotate(inverse, way)):
                out[at], at = min(max(metres, -MOST_DRIFT), MOST_DRIFT), at + 1
        turn = v.multiply(inverse, v.quaternion_at(other, k.JOINT_ROTATION))
        x, y = _z_up(v.rotate(turn, (1.0, 0.0, 0.0))), _z_up(v.rotate(turn, (0.0, 0.0, -1.0)))
        v.put(out, at, (x[0], y[0], x[1], y[1], x[2], y[2]))
        inverse, at = v.conjugate(v.quaternion_at(pose, 3)), at + 6
        if has_estimator:
            at = v.append(out, at, _z_up(v.rotate(inverse, v.vector_at(velocity, 0))))
        at = v.append(out, at, _z_up(v.rotate(inverse, v.vector_at(velocity, 3))))
        for j in range(hinges):
            out[at + j] = pose[7 + j] - wanted[7 + j]
            out[at + hinges + j] = velocity[6 + j]
            out[at + 2 * hinges + j] = targets[env, j] - wanted[7 + j]
