"""The task of tracking a clip."""

from __future__ import annotations

from collections import deque

import numpy as np

from env.kinematics import Kinematics
from env.scene import Mode, Scene
from env.spec import Array, EnvSpec
from env.tasks import reward
from env.tasks.actions import ACTIONS
from env.tasks.base import Task, Verdict, choose
from env.tasks.helping_hand import HelpingHand
from env.tasks.observations import OBSERVATIONS
from env.tasks.reference import Reference

_REMEMBERED_FAILURES = 256
_RUN_UP = (0.2, 1.0)  # seconds before a failure at which a hard start begins


class Imitate(Task):
    """Starts on the reference at a random time, and rewards staying on it."""

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        self.settings = settings = scene.task
        self.reference = Reference(scene.motions, num_envs, 1 / scene.physics.control_rate)
        self._observe = choose(OBSERVATIONS, settings.observation_layout, "observation_layout")
        self._actions = choose(ACTIONS, settings.action_layout, "action_layout")(scene.character)
        self._reward = reward.ImitationReward(scene.character)
        self._extra_terms = {
            name: choose(reward.EXTRA_TERMS, name, "extra_rewards")
            for name in (settings.extra_rewards if mode == "train" else ())
        }
        self._weights = reward.WEIGHTS | {name: term[0] for name, term in self._extra_terms.items()}
        self._failures: deque[tuple[int, float]] = deque(maxlen=_REMEMBERED_FAILURES)  # clip, time
        self._hand = HelpingHand(self.reference)
        self.spec = EnvSpec(
            settings.observation_layout,
            self.observe(self.reference.state, self.reference.everyone).shape[1],
            settings.action_layout,
            self._actions.mean,
            self._actions.std,
            self._actions.low,
            self._actions.high,
        )

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        motions, count = self.scene.motions, len(ids)
        shares = motions.probabilities.cumsum()
        clip_ids = shares.searchsorted(rng.random(count) * shares[-1], side="right")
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
        headings = rng.uniform(-np.pi, np.pi, count) * self.settings.enable_rand_rot_reset
        self.reference.restart(ids, clip_ids, times, headings)
        self._hand.restart(ids)
        return self.reference.state.pose[ids], self.reference.state.velocity[ids]

    def anneal(self, progress: float) -> None:
        share = self.settings.helping_share
        if share and self.mode == "train":
            self._hand.ceiling = min(max(2 * (1 - progress / share), 0.0), 1.0)

    def root_wrenches(self, state: Kinematics) -> Array | None:
        return self._hand.wrenches(state) if self._hand.ceiling else None

    def steps_to_finish(self, ids: Array) -> Array:
        motions, clip_ids = self.scene.motions, self.reference.clip_ids[ids]
        hold = self.settings.hold_end_frame if self.mode == "train" else 0.0
        seconds = motions.seconds[clip_ids] + hold - self.reference.times[ids]
        steps = np.maximum(np.ceil(seconds / self.reference.step_seconds - 1e-6), 1)
        return np.where(motions.loops[clip_ids], np.inf, steps)

    def observe(self, state: Kinematics, ids: Array) -> Array:
        return self._observe(self.reference, state, ids)

    def targets(self, actions: Array) -> Array:
        return self._actions.targets(self.reference, actions)

    def advance(self, state: Kinematics, fallen: Array) -> Verdict:
        settings, reference = self.settings, self.reference
        reference.advance(state.pose, settings.sync_char_root_pos, settings.sync_char_root_rot)
        wanted = reference.state
        terms = self._reward(state, wanted)
        terms |= {name: term(state, wanted) for name, (_, term) in self._extra_terms.items()}
        weights = np.array([self._weights[name] for name in terms])
        rewards = weights @ np.array(list(terms.values())) / weights.sum()

        cosine = np.abs(np.einsum("ni,ni->n", state.pose[:, 3:7], wanted.pose[:, 3:7]))
        angles = 2 * np.arccos(np.minimum(cosine, 1.0))
        failed = fallen | (settings.enable_root_rot_fail & (angles > np.pi / 2))
        if self.mode == "train":
            speeds = np.linalg.norm(state.com[:, 3:] - wanted.com[:, 3:], axis=1)
            spins = np.linalg.norm(state.spin - wanted.spin, axis=1)
            rewards *= 1 - settings.balance_weight * (1 - reward.balance(speeds, angles, spins))
            rises = np.abs(state.pose[:, 1] - wanted.pose[:, 1])
            failed |= angles > (settings.stray_angle or np.inf)
            failed |= rises > (settings.stray_distance or np.inf)
            spreads = self.scene.motions.com_velocity_spreads[reference.clip_ids]
            failed |= speeds > (settings.stray_speed or np.inf) + spreads
            moments = zip(reference.clip_ids[failed], reference.times[failed], strict=True)
            self._failures.extend(moments)
            if self._hand.ceiling:
                self._hand.learn(failed)
        metrics = {f"reward_{name}": values for name, values in terms.items()}
        metrics["joint_error_cm"] = 100 * reward.joint_error(state, wanted)
        return Verdict(rewards, failed, metrics)

    def _before_a_failure(self, rng: np.random.Generator) -> tuple[int, float]:
        clip_id, time = self._failures[rng.integers(len(self._failures))]
        time -= rng.uniform(*_RUN_UP)
        seconds, loops = self.scene.motions.seconds[clip_id], self.scene.motions.loops[clip_id]
        return clip_id, time % seconds if loops else min(max(time, 0.0), seconds)
