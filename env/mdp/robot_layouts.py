"""What a robot observes. A released layout never changes.

It is errors from the reference, then features of the reference. All of that can be worked out from
BeyondMimic's observation and the frame's index, so an exported graph does it, and keeps that
contract. Given only those raw terms, a policy must learn its own kinematics, and falls three times
as often. In the general layout, the features follow from the reference's next poses alone.
"""

import numpy as np

from env.character import kinematics as k
from env.character.kinematics import Kinematics, States
from env.character.roles import Roles, roles
from env.compiling import inline
from env.math import rotation
from env.math import vectors as v
from env.math.lanes import Index
from env.mdp.context import Context, provide
from env.mdp.observations import in_root_axes, near, nearness_to_floor
from env.mdp.terms import observation
from env.motion.clips import Frames, Motions, within
from env.motion.reference import Cursors
from env.spec import Array

WITH_ESTIMATOR, WITHOUT_ESTIMATOR, GENERAL = "robot", "robot_no_estimator", "robot_general"
_FINE_STEPS = 4  # frames of a loop's features in a control step, since its cycle is not whole steps
_LOOK_AHEAD, _FOOTFALLS = (0.12, 0.35), (0.0, 0.1, 0.25, 0.5)  # s
_HARMONICS = np.arange(1, 5)


class ReferenceFeatures:
    """Of the reference alone, in its root's axes, as a table with a row for each frame."""

    def __init__(self, motions: Motions, step_seconds: float) -> None:
        self._motions = motions
        steps = (motions.seconds + motions.lead_outs) / step_seconds
        # A clip that ends has a frame at each control step, and its last is at rest.
        self.counts = np.where(
            motions.loops, np.ceil(_FINE_STEPS * steps), np.ceil(steps - 1e-6)
        ).astype(int)
        self.spacings = np.where(motions.loops, motions.seconds / self.counts, step_seconds)
        self.firsts = np.ceil(motions.lead_ins / self.spacings - 1e-6).astype(int)  # rows before 0

    def table(self) -> Array:
        rows = [self._of_clip(clip) for clip in range(len(self.counts))]
        return np.vstack(rows).astype(np.float32)

    def frames(self, clip: int, ahead: float = 0.0) -> Kinematics:
        times = np.arange(-self.firsts[clip], self.counts[clip] + 1) * self.spacings[clip] + ahead
        motions = self._motions
        return k.forward(motions.character, *motions.sample(np.full(len(times), clip), times))

    def _of_clip(self, clip: int) -> Array:
        own, now = roles(self._motions.character).feet, self.frames(clip)
        feet, count = now.body_positions[:, own], len(now.pose)
        vectors = [np.tile((0.0, 1.0, 0.0), (count, 1)), now.velocity[:, :6], now.com[:, 3:]]
        vectors.append(feet - now.com[:, None, :3])
        for soon in (self.frames(clip, ahead) for ahead in _LOOK_AHEAD):
            turn = k.difference(self._motions.character, now.pose, soon.pose)[:, 3:6]
            vectors += [
                soon.com[:, 3:] - now.com[:, 3:],
                turn,
                soon.body_positions[:, own] - feet,
            ]
        stacked = np.hstack([each.reshape(count, -1, 3) for each in vectors])
        turned = rotation.rotate(rotation.conjugate(now.pose[:, None, 3:7]), stacked)
        heights = (self.frames(clip, ahead).clearances[:, own] for ahead in _FOOTFALLS)
        period = self.counts[clip] if self._motions.loops[clip] else count - 1
        phases = np.outer(np.arange(count) * (2 * np.pi / period), _HARMONICS)
        return np.hstack(
            [
                turned.reshape(count, -1),
                now.pose[:, 1:2],
                np.sin(phases),
                np.cos(phases),
                *(np.tanh(15 * h) for h in heights),
            ]
        )


@observation
def reference_features(
    env: int,
    out: Array,
    features: tuple[Array, Array, Array, Array],
    frames: Frames,
    cursors: Cursors,
) -> int:
    (table, starts, counts, spacings), clip = features, cursors.clip_ids[env]
    own, time = frames.clips[clip], cursors.times[env]
    is_over = not own["loops"] and time >= own["seconds"] + own["lead_out"]
    frame = counts[clip] if is_over else int(np.rint(within(own, time) / spacings[clip]))
    return v.copy(table[starts[clip] + frame], out[env], 0)


@observation
def reference_preview(
    n: Index,
    out: Array,
    reference: States,
    in_100_ms: States,
    in_200_ms: States,
    in_400_ms: States,
    ends: Array,
    feet: Array,
) -> int:
    """The reference's height, and its feet's clearances, now and at three moments ahead. Then the
    way up, its momenta and its end effectors; and at each moment, how it has moved and turned."""
    row, now, rows = out[n], reference.pose[n], reference.rows[n]
    row[0], first = now[1], 1
    for moment in reference, in_100_ms, in_200_ms, in_400_ms:
        first = nearness_to_floor(moment.rows[n], feet, 15.0, row, first)
    centre, at = v.vector_at(reference.com[n], 0), v.append(row, first, v.UP)
    at = v.append(row, at, v.vector_at(reference.com[n], 3))
    at = v.append(row, at, v.vector_at(reference.velocity[n], 3))
    for end in ends:
        at = v.append(row, at, v.subtract(v.vector_at(rows[end], k.BODY_POSITION), centre))
    for soon in in_100_ms, in_200_ms, in_400_ms:
        at = v.append(row, at, v.apart(soon.com[n], reference.com[n], 3))
        at = v.append(row, at, v.rotate(v.quaternion_at(soon.pose[n], 3), (1.0, 0.0, 0.0)))
        for foot in feet:
            at = v.append(row, at, v.apart(soon.rows[n][foot], rows[foot], k.BODY_POSITION))
    return in_root_axes(row, first, at, now)


@observation
def sensed_errors(
    n: Index, out: Array, state: States, reference: States, ends: Array, feet: Array
) -> int:
    """Those that need neither the robot's place nor its speed: of the root's turn and spin, the
    angular momentum, the end effectors' places and the feet's velocities. Then the feet's up."""
    row, wanted, rows, wanted_rows = out[n], reference.pose[n], state.rows[n], reference.rows[n]
    inverse = v.conjugate(v.quaternion_at(wanted, 3))
    w, x, y, z = v.multiply(inverse, v.quaternion_at(state.pose[n], 3))
    at = v.append(row, 0, v.scale((x, y, z), 2 * w))  # its axis, times its sine
    at = v.append(row, at, v.apart(state.velocity[n], reference.velocity[n], 3))
    at = v.append(row, at, v.apart(state.spin[n], reference.spin[n], 0))
    for bodies, column, of_centre in (ends, k.BODY_POSITION, 0), (feet, k.BODY_VELOCITY, 3):
        whole = v.apart(state.com[n], reference.com[n], of_centre)
        for body in bodies:
            at = v.append(
                row, at, v.subtract(v.apart(rows[body], wanted_rows[body], column), whole)
            )
    for foot in feet:
        at = v.append(row, at, v.rotate(v.quaternion_at(rows[foot], k.JOINT_ROTATION), v.UP))
    return in_root_axes(row, 3, at, wanted)


@observation
def estimated_errors(n: Index, out: Array, state: States, reference: States, roles: Roles) -> int:
    """Of the velocities of the centre of mass and of the root, and of the torso's place."""
    row = out[n]
    v.put(row, 0, v.apart(state.com[n], reference.com[n], 3))
    v.put(row, 3, v.apart(state.velocity[n], reference.velocity[n], 0))
    v.put(row, 6, v.subtract(_torso(state.rows[n], roles), _torso(reference.rows[n], roles)))
    in_root_axes(row, 0, 9, reference.pose[n])
    return v.append(row, 6, near(v.vector_at(row, 6)))


@inline
def _torso(rows: Array, roles: Roles) -> v.Vector:
    arm = v.rotate(v.quaternion_at(rows[roles.torso], k.JOINT_ROTATION), roles.torso_origin)
    return v.add(v.vector_at(rows[roles.torso], k.JOINT_POSITION), arm)


def _features(c: Context) -> tuple[Array, Array, Array, Array]:
    made = ReferenceFeatures(c.scene.motions, c.step_seconds)
    zeros = np.cumsum(made.firsts + made.counts + 1) - made.counts - 1  # each clip's row at time 0
    return made.table(), zeros, made.counts, made.spacings


provide(features=_features)
