"""A force on the root that helps a learner through the moments at which it keeps failing.

Without it, a policy can settle for a neat jump that never becomes a flip: it does not live long
enough to find out what the rest of the clip is worth.
"""

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics, States
from env.compiling import inline, kernel
from env.math import vectors as v
from env.motion import clips
from env.motion.clips import Frames
from env.motion.reference import Cursors, Reference
from env.spec import Array

_SLOT_SECONDS = 0.1  # each slot of a clip has its own strength
_BLAMED_SLOTS = 8  # before a failure
_TOLERATED_FAILURES = 0.5  # the strength settles where this share of passes fail in that time
_RISE = 0.003  # per failure, as a share of full strength
# Per kilogram of the character, at full strength.
_DAMPING = 3.6  # 1/s, on the errors of momentum and angular momentum
_LIFT = 6.0  # 1/s^2, on the error of the centre of mass's height
_TURN = 2.7  # m^2/s^2 per radian of the root's error
_MAX_FORCE, _MAX_TORQUE = 4.0, 2.0  # on each axis


class AssistiveForce:
    """Starts at nothing, grows only where episodes fail, and shrinks again as they stop."""

    def __init__(self, reference: Reference, strength: float = 0.0) -> None:
        self._reference, motions = reference, reference.motions
        self._mass = reference.character.links["mass"].sum()
        counts = np.ceil(motions.seconds / _SLOT_SECONDS).astype(int)
        self._starts = np.append(0, counts.cumsum())  # of each clip's slots, then their end
        self._strengths = np.full(counts.sum(), strength)
        self.ceiling = strength  # on every strength, in [0, 1]

    def wrenches(self, state: Kinematics) -> Array:
        """(envs, 6) the force, then the torque, for the coming step; world axes."""
        reference, wrenches = self._reference, np.empty((len(state.pose), 6))
        inputs = *reference.arrays, self._starts, self._strengths, self.ceiling
        _wrenches(*inputs, state.arrays, reference.state.arrays, wrenches)
        return self._mass * wrenches

    def learn(self, failed: Array) -> None:
        """Take note of a step: every character passed a moment, and the (envs,) `failed` fell."""
        reference = self._reference
        inputs = *reference.arrays, self._starts, self._strengths, self.ceiling
        fall = _RISE * _TOLERATED_FAILURES * reference.step_seconds / _SLOT_SECONDS
        _learn(*inputs, reference.start_times, failed, fall)


@inline
def _slot(frames: Frames, starts: Array, clip: int, time: float) -> int:
    count = starts[clip + 1] - starts[clip]
    return starts[clip] + min(int(clips.phase_at(frames.clips[clip], time) * count), count - 1)


@kernel
def _wrenches(
    frames: Frames,
    cursors: Cursors,
    starts: Array,
    strengths: Array,
    ceiling: float,
    state: States,
    wanted: States,
    wrenches: Array,  # out, per kilogram
) -> None:
    for n in range(len(wrenches)):
        slot = _slot(frames, starts, cursors.clip_ids[n], cursors.times[n])
        lift = 0.0, _LIFT * (wanted.com[n, 1] - state.com[n, 1]), 0.0
        force = v.add(v.scale(v.apart(wanted.com[n], state.com[n], 3), _DAMPING), lift)
        turn = v.scale(kinematics.root_turn(state.pose[n], wanted.pose[n]), _TURN)
        torque = v.add(v.scale(v.apart(wanted.spin[n], state.spin[n], 0), _DAMPING), turn)
        strength = min(strengths[slot], ceiling)
        for axis in range(3):
            wrenches[n, axis] = strength * min(max(force[axis], -_MAX_FORCE), _MAX_FORCE)
            wrenches[n, 3 + axis] = strength * min(max(torque[axis], -_MAX_TORQUE), _MAX_TORQUE)


@kernel
def _learn(
    frames: Frames,
    cursors: Cursors,
    starts: Array,
    strengths: Array,
    ceiling: float,
    start_times: Array,
    failed: Array,
    fall: float,
) -> None:
    for n in range(len(failed)):
        clip, now = cursors.clip_ids[n], cursors.times[n]
        for back in range(_BLAMED_SLOTS if failed[n] else 0):
            if now - back * _SLOT_SECONDS >= start_times[n]:
                slot = _slot(frames, starts, clip, now - back * _SLOT_SECONDS)
                strengths[slot] = min(strengths[slot] + _RISE, ceiling)
        slot = _slot(frames, starts, clip, now)
        strengths[slot] = min(max(strengths[slot] - fall, 0.0), ceiling)
