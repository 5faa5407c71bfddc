"""What makes a clip quicker to learn, and is no part of its score.

These are reward shaping, early termination, adaptive sampling of start times, and an assistive
force.
"""

from collections import deque

import numpy as np
from pydantic import Field

from env.kinematics import Kinematics
from env.settings import TaskSettings
from env.spec import Array
from env.tasks.assistive_force import AssistiveForce
from env.tasks.reference import Reference
from env.tasks.reward import Errors

_REMEMBERED_FAILURES = 256
_RUN_UP = (0.2, 1.0)  # seconds before a failure at which a hard start begins
# A failure this soon is blamed on the start too: a clip's state can be hard to be dropped into.
_EARLY_SECONDS = 2.5


class AidSettings(TaskSettings):
    stray_angle: float | None = Field(1.0, gt=0)
    """Training only: end an episode whose root turns this many radians from the reference's."""
    stray_distance: float | None = Field(0.4, gt=0)
    """Training only: end an episode whose root is this many metres above or below it."""
    stray_speed: float | None = Field(0.8, gt=0)
    """Training only: end an episode whose centre of mass is this many m/s off the reference's,
    beyond the spread of that velocity over the clip."""
    balance_weight: float = Field(0.7, ge=0, le=1)
    """Training only: share of the reward that is lost with the reference's momentum and tilt."""
    limb_weight: float = Field(7.0, ge=0)
    """Training only: the reward is divided by 1 + this * --balance_weight * the square of the
    farthest that any joint is from its place on the root, in metres."""
    helping_share: float = Field(0.6, ge=0, le=1)
    """Training only: share of the budget in which an assistive force may act where episodes
    keep failing."""
    hard_start_share: float = Field(0.3, ge=0, le=1)
    """Share of training episodes that start just before others failed, or where those that failed
    early started. Above 0, the others also favour the start of a clip that does not loop."""


def shape(settings: AidSettings, rewards: Array, errors: Errors) -> Array:
    balanced = rewards * (1 - settings.balance_weight * (1 - errors.balance()))
    return balanced / (1 + settings.balance_weight * settings.limb_weight * errors.limb**2)


class TrainingAids:
    def __init__(self, settings: AidSettings, reference: Reference) -> None:
        self._settings, self._reference, self._motions = settings, reference, reference.motions
        # Each is a clip, and the times at which its episode started and failed.
        self.failures: deque[tuple[int, float, float]] = deque(maxlen=_REMEMBERED_FAILURES)
        self.force = AssistiveForce(reference)

    def anneal(self, progress: float) -> None:
        if share := self._settings.helping_share:
            self.force.ceiling = min(max(2 * (1 - progress / share), 0.0), 1.0)

    def root_wrenches(self, state: Kinematics) -> Array | None:
        return self.force.wrenches(state) if self.force.ceiling else None

    def move_starts(self, clip_ids: Array, phases: Array, rng: np.random.Generator) -> Array:
        """The start times for evenly drawn `phases`. Hard starts also change their `clip_ids`."""
        motions, share = self._motions, self._settings.hard_start_share
        if share:  # without a loop, every episode plays the end but only early ones the start
            phases = np.where(motions.loops[clip_ids], phases, phases**2)
        times = phases * motions.seconds[clip_ids]
        for index in np.flatnonzero(rng.random(len(times)) < share) if self.failures else ():
            clip_ids[index], times[index] = self._before_a_failure(rng)
        return times

    def terminate(self, failed: Array, errors: Errors) -> Array:
        """(envs,) the `failed` and those that have strayed. Takes note of where they did."""
        settings, reference = self._settings, self._reference
        spreads = self._motions.com_velocity_spreads[reference.clip_ids]
        failed = failed | (errors.angle > (settings.stray_angle or np.inf))
        failed |= errors.height > (settings.stray_distance or np.inf)
        failed |= errors.speed > (settings.stray_speed or np.inf) + spreads
        columns = reference.clip_ids, reference.start_times, reference.times
        self.failures.extend(zip(*(column[failed] for column in columns), strict=True))
        if self.force.ceiling:
            self.force.learn(failed)
        return failed

    def _before_a_failure(self, rng: np.random.Generator) -> tuple[int, float]:
        clip_id, start, time = self.failures[rng.integers(len(self.failures))]
        if time - start < _EARLY_SECONDS and rng.random() < 0.5:
            time = start + rng.uniform(-0.5, 0.5) * self._reference.step_seconds
        else:
            time -= rng.uniform(*_RUN_UP)
        seconds, loops = self._motions.seconds[clip_id], self._motions.loops[clip_id]
        return clip_id, time % seconds if loops else min(max(time, 0.0), seconds)
