"""What a robot observes. A released layout never changes.

It is errors from the reference, then cues about the reference. All of that can be worked out from
BeyondMimic's observation and the frame's index, so an exported graph does it, and keeps that
contract. Given only those raw terms, a policy must learn its own kinematics, and falls three times
as often.
"""

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import Kinematics, States
from env.character.model import Character
from env.compiling import inline, kernel
from env.math import rotation
from env.math import vectors as v
from env.motion.clips import Motions
from env.motion.reference import Reference
from env.spec import Array

WITH_ESTIMATOR, WITHOUT_ESTIMATOR = "robot", "robot_no_estimator"
MOST_DRIFT = 0.5  # m on each axis; the policy sees no more of the torso's distance
_ESTIMATED = 9  # of the errors, the last: those that need the robot's place or speed
_FINE_STEPS = 4  # frames of a loop's cues in a control step, since its cycle is not whole steps
_LOOK_AHEAD, _FOOTFALLS = (0.12, 0.35), (0.0, 0.1, 0.25, 0.5)  # s
_HARMONICS = np.arange(1, 5)
# Half the width of the sensors' uniform noise: on the root's three numbers, its next three, and
# each hinge's.
_POSE_NOISE, _VELOCITY_NOISE = (0.03, 0.03, 0.01), (0.15, 0.2, 0.5)


def lags(character: Character) -> Array:
    """(hinges,) seconds by which the PD follows its target."""
    return np.array([j.kd / j.kp if j.kp else 0.0 for j in character.hinges])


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
        phases = np.outer(np.linspace(0, 2 * np.pi, count), _HARMONICS)
        return np.hstack(
            [
                turned.reshape(count, -1),
                now.pose[:, 1:2],
                np.sin(phases),
                np.cos(phases),
                *(np.tanh(15 * h) for h in heights),
            ]
        )


def blurred(
    character: Character, state: Kinematics, strength: float, rng: np.random.Generator
) -> Kinematics:
    """The state that noisy sensors would give."""
    counts = 3, 3, character.dof_count - 6
    widths = np.repeat([_POSE_NOISE, _VELOCITY_NOISE], counts, axis=1)[:, None]
    moves, speeds = (2 * strength * widths) * (rng.random((2, *state.velocity.shape)) - 0.5)
    return k.forward(character, k.displace(character, state.pose, moves), state.velocity + speeds)


def errors(reference: Reference, state: Kinematics, ids: Array, has_estimator: bool) -> Array:
    """(ids, n) each angle's error and each hinge's speed; then vectors, in the axes of the
    reference's root. `_errors` lists those."""
    character, robot, ids = reference.character, reference.character.robot, reference.everyone[ids]
    assert robot
    k.checked(state.pose, len(ids), character.pose_size)
    ends, feet = character.end_effectors, reference.feet
    size = 2 * len(character.hinges) + 9 + 3 * len(ends) + 6 * len(feet) + _ESTIMATED
    out, anchor = np.empty((len(ids), size), np.float32), (robot.torso, robot.origins[robot.torso])
    _errors(*anchor, ends, feet, ids, state.arrays, reference.state.arrays, out)
    return out if has_estimator else out[:, :-_ESTIMATED]


@inline
def _origin(row: Array, origin: v.Vector) -> v.Vector:
    arm = v.rotate(v.quaternion_at(row, k.JOINT_ROTATION), origin)
    return v.add(v.vector_at(row, k.JOINT_POSITION), arm)


@kernel
def _errors(
    torso: int,
    origin: v.Vector,
    ends: Array,
    feet: Array,
    ids: Array,
    state: States,
    now: States,
    observations: Array,
) -> None:
    for n in range(len(ids)):
        env, out, pose, velocity = ids[n], observations[n], state.pose[n], state.velocity[n]
        rows, wanted, wanted_rows = state.rows[n], now.pose[env], now.rows[env]
        for hinge in range(len(pose) - 7):
            out[hinge] = pose[7 + hinge] - wanted[7 + hinge]
        inverse = v.conjugate(v.quaternion_at(wanted, 3))
        w, x, y, z = v.multiply(inverse, v.quaternion_at(pose, 3))
        at = v.copy(velocity[6:], out, len(pose) - 7)
        at = first = v.append(out, at, v.scale((x, y, z), 2 * w))  # its axis, times its sine
        at = v.append(out, at, v.apart(velocity, now.velocity[env], 3))
        at = v.append(out, at, v.apart(state.spin[n], now.spin[env], 0))
        drift, hurry = (
            v.apart(state.com[n], now.com[env], 0),
            v.apart(state.com[n], now.com[env], 3),
        )
        for end in ends:
            way = v.apart(rows[end], wanted_rows[end], k.BODY_POSITION)
            at = v.append(out, at, v.subtract(way, drift))
        for foot in feet:
            way = v.apart(rows[foot], wanted_rows[foot], k.BODY_VELOCITY)
            at = v.append(out, at, v.subtract(way, hurry))
        for foot in feet:
            at = v.append(
                out, at, v.rotate(v.quaternion_at(rows[foot], k.JOINT_ROTATION), (0.0, 1.0, 0.0))
            )
        at = v.append(out, at, hurry)
        at = v.append(out, at, v.apart(velocity, now.velocity[env], 0))
        v.put(
            out, at, v.subtract(_origin(rows[torso], origin), _origin(wanted_rows[torso], origin))
        )
        for start in range(first, len(out), 3):
            v.put(out, start, v.rotate(inverse, v.vector_at(out, start)))
        for axis in range(at, at + 3):
            out[axis] = min(max(out[axis], -MOST_DRIFT), MOST_DRIFT)
