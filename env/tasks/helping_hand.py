"""A force on the root that helps a learner through the moments at which it keeps failing.

Without it, a policy can settle for a neat jump that never becomes a flip: it does not live long
enough to find out what the rest of the clip is worth.
"""

from __future__ import annotations

import numpy as np

from env import kinematics
from env.kinematics import Kinematics
from env.spec import Array
from env.tasks.reference import Reference

_SLOT_SECONDS = 0.1  # each slot of a clip has its own strength
_BLAMED_SECONDS = 0.8  # before a failure
_TOLERATED_FAILURES = 0.5  # the strength settles where this share of passes fail in that time
_RISE = 0.003  # per failure, as a share of full strength
# Per kilogram of the character, at full strength.
_DAMPING = 3.6  # 1/s, on the errors of momentum and angular momentum
_LIFT = np.array([0.0, 6.0, 0.0])  # 1/s^2, on the error of the centre of mass's height
_TURN = 2.7  # m^2/s^2 per radian of the root's error
_LIMITS = np.repeat([4.0, 2.0], 3)  # of force and torque, on each axis


class HelpingHand:
    """Starts at nothing, grows only where episodes fail, and shrinks again as they stop."""

    def __init__(self, reference: Reference) -> None:
        self._reference, motions = reference, reference.motions
        self._mass = reference.character.links["mass"].sum()
        self._slot_counts = np.ceil(motions.seconds / _SLOT_SECONDS).astype(int)
        self._first_slots = self._slot_counts.cumsum() - self._slot_counts
        self._strengths = np.zeros(self._slot_counts.sum())
        self.ceiling = 0.0  # on every strength, in [0, 1]

    def wrenches(self, state: Kinematics) -> Array:
        """(envs, 6) the force, then the torque, for the coming step; world axes."""
        reference = self._reference
        wanted = reference.state
        strengths = self._strengths[self._slots(reference.clip_ids, reference.times)]
        behind = wanted.com - state.com
        turn = kinematics.difference(reference.character, state.pose, wanted.pose)[:, 3:6]
        force = _DAMPING * behind[:, 3:] + _LIFT * behind[:, :3]
        torque = _DAMPING * (wanted.spin - state.spin) + _TURN * turn
        per_kilogram = np.clip(np.hstack([force, torque]), -_LIMITS, _LIMITS)
        return self._mass * np.minimum(strengths, self.ceiling)[:, None] * per_kilogram

    def learn(self, failed: Array) -> None:
        """Take note of a step: every character passed a moment, and the (envs,) `failed` fell."""
        clip_ids, times = self._reference.clip_ids, self._reference.times
        fall = _RISE * _TOLERATED_FAILURES * self._reference.step_seconds / _SLOT_SECONDS
        passed = self._slots(clip_ids, times)
        np.subtract.at(self._strengths, passed, fall)
        before = times[failed, None] - np.arange(0.0, _BLAMED_SECONDS, _SLOT_SECONDS)
        episodes, steps_back = np.nonzero(before >= self._reference.start_times[failed, None])
        blamed = self._slots(clip_ids[failed][episodes], before[episodes, steps_back])
        np.add.at(self._strengths, blamed, _RISE)
        changed = np.append(passed, blamed)
        self._strengths[changed] = np.clip(self._strengths[changed], 0.0, self.ceiling)

    def _slots(self, clip_ids: Array, times: Array) -> Array:
        counts = self._slot_counts[clip_ids]
        within = (self._reference.motions.phases(clip_ids, times) * counts).astype(int)
        return self._first_slots[clip_ids] + np.minimum(within, counts - 1)
