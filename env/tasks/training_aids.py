"""What makes a clip quicker to learn, and is no part of its score.

These are reward shaping, early termination, adaptive sampling of start times, and an assistive
force.
"""

from collections import deque

import numpy as np
from pydantic import Field

from env.character.kinematics import Kinematics
from env.mdp.assistive_force import AssistiveForce
from env.mdp.foot_slip import Footwork
from env.mdp.rewards import Errors
from env.mdp.sampling import Curriculum
from env.mdp.shoves import Shoves
from env.motion.reference import Reference
from env.settings import TaskSettings
from env.spec import Array

_REMEMBERED_FAILURES = 256
# Shares of the budget over which planting sets in. Any sooner, it teaches the feet not to step.
_PLANTING = (0.2, 0.5)
_WRONG_CONTACT = 0.2  # m/s of slide that a foot down, where it should be up, counts as
_UPRIGHT = 0.2  # the least reward while it hardens, so that any recovery beats a fall
# Over these shares of hardening, pushes become fewer, and the skill gets its polish back.
_POLISHING, _LAST_PUSHED_SHARE = (0.6, 0.8), 0.5
_LEAD_IN = 0.5  # s; a clip's first frame is drawn as often as so much of it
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
    path_weight: float = Field(0.0, ge=0)
    """Training only: the reward is divided by 1 + this * the metres by which the root is off its
    path. It sets in with planting."""
    planting_weight: float = Field(2.0, ge=0)
    """Training only: the reward is divided by 1 + this * the m/s at which the feet slide, beyond
    the clip's own. A foot that is down where the clip's is up counts as 0.2. The default is 0
    for an algorithm other than first_order and PPO."""
    start_offset: float = Field(0.1, ge=0, le=1)
    """Training only: episodes start off the reference, along the floor, with a deviation of this
    many metres and metres a second. Above 0, a take's first frame is also drawn more often."""
    helping_share: float = Field(0.6, ge=0, le=1)
    """Training only: share of the budget in which an assistive force may act where episodes
    keep failing."""
    hard_start_share: float = Field(0.3, ge=0, le=1)
    """Share of training episodes that start just before others failed, or where those that failed
    early started. Above 0, the others also favour the start of a clip that does not loop."""
    sturdiness: float = Field(1.0, ge=0, le=3)
    """Training only: once the skill holds, harden it with pushes and varied physics. This scales
    both, and how long that takes. Unless it is given, a target or a short budget leaves hardening
    out. The default is 0 where no contact is a fall, and for an algorithm other than first_order
    and PPO."""
    library: bool = False
    """Training only: the clips are examples, for a policy that is to track any. Mirrored,
    backward and varied copies join them, and starts are drawn where episodes sometimes fail, in
    place of hard starts and the assistive force. On simd its physics varies, and it is shoved. The
    latest policy is saved, not the best. On over 12 clips the default is true."""


def shape(settings: AidSettings, rewards: Array, errors: Errors) -> Array:
    balanced = rewards * (1 - settings.balance_weight * (1 - errors.balance()))
    return balanced / (1 + settings.balance_weight * settings.limb_weight * errors.limb**2)


class TrainingAids:
    def __init__(self, settings: AidSettings, reference: Reference, copies: int = 1) -> None:
        """Of a library, the `reference` has so many `copies` of each clip."""
        self._settings, self._reference, self._motions = settings, reference, reference.motions
        # Each is a clip, and the times at which its episode started and failed.
        self.failures: deque[tuple[int, float, float]] = deque(maxlen=_REMEMBERED_FAILURES)
        self.force = AssistiveForce(reference)
        self._ends = np.where(self._motions.loops, np.inf, self._motions.seconds)
        self._footwork, self._planting = None, 1.0
        self.shoves: Shoves | None = None  # while it hardens
        count = len(reference.everyone)
        self._curriculum = Curriculum(self._motions, count, copies) if settings.library else None
        if settings.planting_weight:
            self._footwork = Footwork(reference.character, count, reference.step_seconds)

    def restart(self, ids: Array, pose: Array, velocity: Array, rng: np.random.Generator) -> None:
        """Moves the first states off the reference. Over a long take a character drifts from it,
        and a policy that has only known short episodes then falls."""
        if deviation := self._settings.start_offset:
            pose[:, :3:2] += rng.normal(0.0, deviation, (len(ids), 2))
            velocity[:, :3:2] += rng.normal(0.0, deviation, (len(ids), 2))
        if self._footwork:
            self._footwork.restart(ids)
        if self.shoves:
            self.shoves.restart(ids, rng)

    def shaped(self, rewards: Array, state: Kinematics, errors: Errors) -> Array:
        rewards = shape(self._settings, rewards, errors)
        rewards = rewards / (1 + self._planting * self._settings.path_weight * errors.path)
        if self._footwork:
            slip, contact = self._footwork.blemishes(state, self._reference.state)
            share = ~self.shoves.is_recovering if self.shoves else self._planting
            weight = share * self._settings.planting_weight
            rewards = rewards / (1 + weight * (slip + _WRONG_CONTACT * contact))
        return rewards + _UPRIGHT * self.shoves.share * (1 - rewards) if self.shoves else rewards

    def anneal(self, progress: float) -> None:
        self._planting = float(np.interp(progress, _PLANTING, (0, 1)))
        if self.shoves:
            self.shoves.share = float(np.interp(progress, _POLISHING, (1, _LAST_PUSHED_SHARE)))
        if (share := self._settings.helping_share) and not self._curriculum:
            self.force.ceiling = min(max(2 * (1 - progress / share), 0.0), 1.0)

    def root_wrenches(self, state: Kinematics, rng: np.random.Generator) -> Array | None:
        if self.shoves:
            return self.shoves.wrenches(rng)
        return self.force.wrenches(state) if self.force.ceiling else None

    def draw_starts(self, ids: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The clips and times at which the next episodes of `ids` start."""
        if self._curriculum:
            return self._curriculum.draw(ids, rng)
        clip_ids = self._motions.draw(len(ids), rng)
        return clip_ids, self.move_starts(clip_ids, rng.random(len(ids)), rng)

    def move_starts(self, clip_ids: Array, phases: Array, rng: np.random.Generator) -> Array:
        """The start times for evenly drawn `phases`. Hard starts also change their `clip_ids`."""
        motions, share = self._motions, self._settings.hard_start_share
        seconds, loops = motions.seconds[clip_ids], motions.loops[clip_ids]
        # Without a loop, every episode plays the end but only early ones the start.
        if self._settings.start_offset:
            phases = np.where(loops, phases, (phases + (phases - 1) * _LEAD_IN / seconds).clip(0))
        elif share:
            phases = np.where(loops, phases, phases**2)
        times = phases * seconds
        for index in np.flatnonzero(rng.random(len(times)) < share) if self.failures else ():
            clip_ids[index], times[index] = self._before_a_failure(rng)
        return times

    def terminate(self, failed: Array, errors: Errors, is_down: Array | bool = False) -> Array:
        """(envs,) the `failed` and those that have strayed. Takes note of where they did.

        One that `is_down` cannot stray, since it is not yet on its reference.
        """
        settings, reference = self._settings, self._reference
        spreads = self._motions.com_velocity_spreads[reference.clip_ids]
        strays = errors.angle > (settings.stray_angle or np.inf)
        strays |= errors.height > (settings.stray_distance or np.inf)
        # A reference stops dead at its clip's end, which no body can.
        is_held = reference.times >= self._ends[reference.clip_ids]
        strays |= (errors.speed > (settings.stray_speed or np.inf) + spreads) & ~is_held
        failed = failed | np.greater(strays, is_down)
        columns, is_own = (reference.clip_ids, reference.start_times, reference.times), failed
        if self.shoves:
            is_own = failed & ~self.shoves.has_pushed
            self.shoves.learn(failed)
        self.failures.extend(zip(*(column[is_own] for column in columns), strict=True))
        for env in np.flatnonzero(is_own & (reference.earlier_ids >= 0)):
            if reference.times[env] - reference.start_times[env] < _RUN_UP[1]:  # so it began there
                left = reference.earlier_ids[env], -np.inf, reference.earlier_times[env]
                self.failures.append(left)
        if self.force.ceiling:
            self.force.learn(failed)
        if self._curriculum:
            self._curriculum.note(failed)
        return failed

    def _before_a_failure(self, rng: np.random.Generator) -> tuple[int, float]:
        clip_id, start, time = self.failures[rng.integers(len(self.failures))]
        if time - start < _EARLY_SECONDS and rng.random() < 0.5:
            time = start + rng.uniform(-0.5, 0.5) * self._reference.step_seconds
        else:
            time -= rng.uniform(*_RUN_UP)
        seconds, loops = self._motions.seconds[clip_id], self._motions.loops[clip_id]
        return clip_id, time % seconds if loops else min(max(time, 0.0), seconds)
