"""The task of tracking a clip."""

from __future__ import annotations

from collections import deque
from dataclasses import replace

import numpy as np

from env.kinematics import Kinematics
from env.scene import Mode, Scene
from env.spec import Array
from env.tasks import reward
from env.tasks.assistive_force import AssistiveForce
from env.tasks.base import StepOutcome, choose
from env.tasks.clip_task import ClipTask

_REMEMBERED_FAILURES = 256
_RUN_UP = (0.2, 1.0)  # seconds before a failure at which a hard start begins
# A failure this soon is blamed on the start too: a clip's state can be hard to be dropped into.
_EARLY_SECONDS = 2.5


class Imitate(ClipTask):
    """Starts on the reference at a random time, and rewards staying on it."""

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        settings = self.settings
        self._reward = reward.ImitationReward(scene.character)
        self._extra_terms = {
            name: choose(reward.EXTRA_TERMS, name, "extra_rewards")
            for name in (settings.extra_rewards if mode == "train" else ())
        }
        self._weights = reward.WEIGHTS | {name: term[0] for name, term in self._extra_terms.items()}
        # Each is a clip, and the times at which its episode started and failed.
        self._failures: deque[tuple[int, float, float]] = deque(maxlen=_REMEMBERED_FAILURES)
        self._hand = AssistiveForce(self.reference)
        size = self.observe(self.reference.state, self.reference.everyone).shape[1]
        self.spec = replace(self.spec, observation_size=size)  # a subclass may observe more

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        motions, count = self.scene.motions, len(ids)
        clip_ids = motions.draw(count, rng)
        phases = rng.random(count)
        if self.mode == "train" and self.settings.hard_start_share:
            # Without a loop, every episode plays the clip's end but only early ones its start.
            phases = np.where(motions.loops[clip_ids], phases, phases**2)
        times = phases * motions.seconds[clip_ids]
        if time is not None:
            times[:] = time
        elif self._failures:
            for index in np.flatnonzero(rng.random(count) < self.settings.hard_start_share):
                clip_ids[index], times[index] = self._before_a_failure(rng)
        return self._start_at(ids, clip_ids, times, rng)

    def anneal(self, progress: float) -> None:
        share = self.settings.helping_share
        if share and self.mode == "train":
            self._hand.ceiling = min(max(2 * (1 - progress / share), 0.0), 1.0)

    def root_wrenches(self, state: Kinematics) -> Array | None:
        return self._hand.wrenches(state) if self._hand.ceiling else None

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        settings, reference = self.settings, self.reference
        reference.advance(state.pose, settings.sync_char_root_pos, settings.sync_char_root_rot)
        wanted = reference.state
        terms = self._reward(state, wanted)
        terms |= {name: term(state, wanted) for name, (_, term) in self._extra_terms.items()}
        weights = np.array([self._weights[name] for name in terms])
        rewards = weights @ np.array(list(terms.values())) / weights.sum()

        errors = reward.Errors.between(state, wanted)
        failed = fallen | (settings.enable_root_rot_fail & (errors.angle > np.pi / 2))
        if self.mode == "train":
            rewards *= 1 - settings.balance_weight * (1 - errors.balance())
            rewards /= 1 + settings.balance_weight * settings.limb_weight * errors.limb**2
            failed |= errors.angle > (settings.stray_angle or np.inf)
            failed |= errors.height > (settings.stray_distance or np.inf)
            spreads = self.scene.motions.com_velocity_spreads[reference.clip_ids]
            failed |= errors.speed > (settings.stray_speed or np.inf) + spreads
            columns = reference.clip_ids, reference.start_times, reference.times
            self._failures.extend(zip(*(column[failed] for column in columns), strict=True))
            if self._hand.ceiling:
                self._hand.learn(failed)
        metrics = {f"reward_{name}": values for name, values in terms.items()}
        metrics["joint_error_cm"] = 100 * errors.joints
        return StepOutcome(rewards, failed, metrics)

    def _before_a_failure(self, rng: np.random.Generator) -> tuple[int, float]:
        clip_id, start, time = self._failures[rng.integers(len(self._failures))]
        if time - start < _EARLY_SECONDS and rng.random() < 0.5:
            time = start + rng.uniform(-0.5, 0.5) * self.reference.step_seconds
        else:
            time -= rng.uniform(*_RUN_UP)
        seconds, loops = self.scene.motions.seconds[clip_id], self.scene.motions.loops[clip_id]
        return clip_id, time % seconds if loops else min(max(time, 0.0), seconds)
