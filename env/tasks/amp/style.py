"""The task of moving as the clips do, with no reference to follow: AMP's `imitate_amp`."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.math import rotation
from env.scene import Mode, Scene
from env.settings import TaskSettings
from env.spec import Array, Fixed, Names, ObservationGroup
from env.tasks.amp.motion_features import MotionFeatures
from env.tasks.amp.time_warp import TimeWarp
from env.tasks.base import StepOutcome
from env.tasks.clip_task import ClipTask

_WARP_SECONDS = 20.0  # the length of a test
_ERROR_SCALE = 5.0  # 1/m


class StyleSettings(TaskSettings):
    enable_amp_obs_local_root: Fixed[bool] = True
    """The discriminator sees the root in its heading frame, not in world axes."""


class Style(ClipTask):
    """Starts on a clip, and observes each step's motion as the group `style`.

    Its own reward only scores the result: it falls with the time-warped error from that clip.
    """

    Settings = StyleSettings
    settings: StyleSettings
    defaults: ClassVar[dict[str, Any]] = {
        "observation_layout": "body",
        "action_layout": "absolute",
        "time_lim_min": 10.0,  # long enough to turn round, or to reach a target
        "time_lim_max": 10.0,
    }
    goal_size = 0
    per_character: Names = "_earlier", "_motion", "_warp"

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        step_seconds, character = self.reference.step_seconds, scene.character
        local_root = self.settings.enable_amp_obs_local_root
        self._features = MotionFeatures(scene.motions, step_seconds, local_root)
        self._earlier = self.reference.at(self.reference.everyone)  # the state before this step
        self._warp = None
        if mode != "train" or not self.goal_size:
            window = max(round(_WARP_SECONDS / step_seconds), 1)
            self._warp = TimeWarp(num_envs, len(character.joints), window)
        self._motion = self._features(self._earlier, self._earlier)  # of the last step
        self.spec = replace(
            self.spec,
            observation_size=self.spec.observation_size + self.goal_size,
            goal_size=self.goal_size,
            groups={"style": ObservationGroup(self._motion.shape[1], self._features.sample)},
            has_task_reward=self.goal_size > 0,
        )
        if self.settings.action_layout == "absolute":  # an untrained policy holds the mean pose
            poses = np.concatenate([clip.poses for clip in scene.clips])
            self.spec = replace(self.spec, action_mean=self.actions_for(poses).mean(axis=0))

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        start = super().start(ids, rng, time)
        self._motion[ids] = 0.0  # there has been no step
        self._earlier[ids] = self.reference.at(ids)
        if self._warp:
            self._warp.restart(ids)
        return start

    def observe_groups(self, state: Kinematics, ids: Array) -> dict[str, Array]:
        return {"style": self._motion[ids]}

    def steps_to_finish(self, ids: Array) -> Array:
        """A clip's end ends only the scoring or playing of that clip."""
        is_endless = self.mode == "train" or self.goal_size
        return np.full(len(ids), np.inf) if is_endless else super().steps_to_finish(ids)

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        self._advance_reference(state)
        self._motion = self._features(self._earlier, state)
        self._earlier = state[self.reference.everyone]
        rewards, metrics = np.zeros(self.num_envs), {}
        if self._warp:
            growth, errors = self._warp.add(self._shape(state), self._shape(self.reference.state))
            rewards, metrics = np.exp(-_ERROR_SCALE * errors), {"warped_error_cm": 100 * growth}
        return StepOutcome(rewards, fallen, metrics)

    def actions_for(self, targets: Array) -> Array:
        """(n, actions) that give these (n, pose) PD targets, in a layout of rotation vectors."""
        character = self.scene.character
        rest = np.tile(character.rest_pose(), (len(targets), 1))
        return kinematics.difference(character, rest, targets)[:, 6:]

    def _shape(self, state: Kinematics) -> Array:
        """(envs, joints, 3) from the root, which itself stands for its height."""
        points = state.joint_positions - state.pose[:, None, :3]
        points[:, 0, 1] = state.pose[:, 1]
        if not (self.goal_size or self.settings.enable_amp_obs_local_root):
            return points
        return rotation.rotate(
            rotation.about_y(-rotation.heading(state.pose[:, None, 3:7])), points
        )
