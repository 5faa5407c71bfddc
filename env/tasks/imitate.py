"""The task of tracking a clip."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from env.kinematics import Kinematics
from env.scene import Mode, Scene
from env.spec import Array, Fixed
from env.tasks import reward
from env.tasks.base import StepOutcome, choose
from env.tasks.clip_task import ClipTask
from env.tasks.training_aids import AidSettings, TrainingAids, shape


class ImitateSettings(AidSettings):
    enable_root_rot_fail: Fixed[bool] = False
    """A root more than 90 degrees from the reference's counts as a fall."""
    hold_end_frame: float = Field(0.0, ge=0)
    """Seconds for which training holds the last frame of a clip that does not loop."""
    extra_rewards: tuple[str, ...] = ()
    """Training only: names of reward terms that you registered."""


class Imitate(ClipTask):
    """Starts on the reference at a random time, and rewards staying on it."""

    Settings = ImitateSettings
    settings: ImitateSettings

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        settings, is_training = self.settings, mode == "train"
        self.aids = TrainingAids(settings, self.reference) if is_training else None
        self._hold_seconds = settings.hold_end_frame if is_training else 0.0
        self._reward = reward.ImitationReward(scene.character)
        self._extra_terms = {
            name: choose(reward.EXTRA_TERMS, name, "extra_rewards")
            for name in (settings.extra_rewards if is_training else ())
        }
        self._weights = reward.WEIGHTS | {name: term[0] for name, term in self._extra_terms.items()}
        size = self.observe(self.reference.state, self.reference.everyone).shape[1]
        self.spec = replace(self.spec, observation_size=size)  # a subclass may observe more

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        if self.aids is None or time is not None:
            return super().start(ids, rng, time)
        clip_ids = self.scene.motions.draw(len(ids), rng)
        times = self.aids.move_starts(clip_ids, rng.random(len(ids)), rng)
        return self._start_at(ids, clip_ids, times, rng)

    def anneal(self, progress: float) -> None:
        if self.aids:
            self.aids.anneal(progress)

    def root_wrenches(self, state: Kinematics) -> Array | None:
        return self.aids.root_wrenches(state) if self.aids else None

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        wanted = self._advance_reference(state)
        terms = self._reward(state, wanted)
        terms |= {name: term(state, wanted) for name, (_, term) in self._extra_terms.items()}
        weights = np.array([self._weights[name] for name in terms])
        rewards = weights @ np.array(list(terms.values())) / weights.sum()
        errors = reward.Errors.between(state, wanted)
        failed = fallen | (self.settings.enable_root_rot_fail & (errors.angle > np.pi / 2))
        metrics = {f"reward_{name}": values for name, values in terms.items()}
        metrics["joint_error_cm"] = 100 * errors.joints
        if self.aids:
            rewards = shape(self.settings, rewards, errors)
            failed = self.aids.terminate(failed, errors)
        return StepOutcome(rewards, failed, metrics)
