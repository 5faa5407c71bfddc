"""AMP's `heading_amp_getup`: keep a heading, and get up after a fall."""

from dataclasses import replace

import numpy as np
from pydantic import Field

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.mdp.pushes import toppling
from env.scene import Mode, Scene
from env.settings import BodyIds
from env.spec import Array, Fixed, InputError, Names
from env.tasks.amp.steering import Heading, HeadingSettings
from env.tasks.base import StepOutcome
from env.tasks.transitions import find_skills

_RISEN, _TOPPLED = 0.85, 0.5  # shares of `getup_height_head`


class GetUpSettings(HeadingSettings):
    getup_motion_ids: Fixed[BodyIds] = ()
    """The dataset's get-ups, counted from 0. Unset: the clips that start lying and end standing."""
    head_id: int | None = Field(None, ge=0)
    """The head's body. Unset: the highest, at rest."""
    getup_height_root: float = Field(0.5, gt=0)
    """While getting up, 0.2 of the reward is the root's height over this, up to 1."""
    getup_height_head: float = Field(1.3, gt=0)
    """The rest is the head's height over this."""
    recover_episode_prob: float = Field(0.2, ge=0, le=1)
    """Training only: the chance that the episode after a fall goes on from where it fell."""
    knock_down_prob: float = Field(0.25, ge=0, le=1)
    """Training only: the chance that an episode starts with a knock, after which its first fall
    does not end it. A good policy no longer falls by itself."""


def _find_get_ups(scene: Scene, settings: GetUpSettings) -> Array:
    """(clips,) bool."""
    if not (ids := settings.getup_motion_ids):
        return np.array([skill.is_get_up for skill in find_skills(scene)])
    if max(ids) > (last := len(scene.clips) - 1):
        raise InputError(f"--getup_motion_ids {max(ids)}: the clips are 0 to {last}")
    return np.isin(np.arange(len(scene.clips)), ids)


def falls_in_force(scene: Scene) -> Array:
    """(clips, bodies) `Scene.fall_bodies_by_clip`, less the contacts that this task allows."""
    if not isinstance(scene.task, GetUpSettings):
        return scene.fall_bodies_by_clip
    return scene.fall_bodies_by_clip & ~_find_get_ups(scene, scene.task)[:, None]


class HeadingGetUp(Heading):
    """After a fall, contact is allowed for as long as the longest get-up. The goal ends with the
    share of that time which is left."""

    Settings = GetUpSettings
    settings: GetUpSettings
    goal_size = 4
    per_character: Names = "since_fall", "_has_failed", "_is_knocked", "has_toppled", "_has_risen"

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        character, self._is_get_up = scene.character, _find_get_ups(scene, self.settings)
        if self._is_get_up.all() or not self._is_get_up.any():
            raise InputError(
                "--scene heading_amp_getup needs a dataset with both a get-up and a gait; name "
                "the get-ups with --getup_motion_ids"
            )
        rest = kinematics.forward(character, character.rest_pose()[None]).body_positions[0]
        self.head = self.settings.head_id
        if self.head is None:
            self.head = int(rest[:, 1].argmax())
        scene.check_bodies("head_id", [self.head])
        self._falls = scene.fall_bodies_by_clip[~self._is_get_up].all(axis=0)
        self._allowed = scene.motions.seconds[self._is_get_up].max()
        self.since_fall = np.full(num_envs, np.inf)  # s
        self._has_failed, self._is_knocked = np.zeros((2, num_envs), bool)
        # Whether each went down in the last step, even while contact was allowed.
        self.has_toppled, self._has_risen = np.zeros((2, num_envs), bool)

    @property
    def is_getting_up(self) -> Array:
        return self.since_fall < self._allowed

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        last, settings, reference = self._earlier[ids], self.settings, self.reference
        pose, velocity = super().start(ids, rng, time)
        is_get_up = self._is_get_up[reference.clip_ids[ids]]
        self.since_fall[ids] = np.where(is_get_up, reference.times[ids], np.inf)
        self._has_risen[ids] = ~is_get_up
        if self.mode == "train":
            chances = settings.recover_episode_prob, settings.knock_down_prob
            goes_on, is_knocked = (rng.random((len(ids), 2)) < chances).T
            goes_on &= self._has_failed[ids] & np.isfinite(last.com).all(axis=1)
            self._is_knocked[ids] = is_knocked = is_knocked & ~goes_on
            velocity[is_knocked, :6] += toppling(int(is_knocked.sum()), rng)
            last.pose[:, :3:2] = 0.0
            pose[goes_on], velocity[goes_on] = last.pose[goes_on], last.velocity[goes_on]
            self.since_fall[ids[goes_on]] = 0.0
            self._earlier[ids] = kinematics.forward(self.scene.character, pose, velocity)
        return pose, velocity

    def fall_bodies(self) -> Array:
        return self._falls & ~self.is_getting_up[:, None]

    def _goal(self, state: Kinematics, ids: Array) -> Array:
        left = np.maximum(1 - self.since_fall[ids] / self._allowed, 0.0)
        return np.column_stack([super()._goal(state, ids), left])

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        is_spared = fallen & (self._is_knocked | (self.mode != "train"))
        self.since_fall += self.reference.step_seconds
        self.since_fall[is_spared], self._is_knocked[is_spared] = 0.0, False
        self._has_failed = fallen & ~is_spared
        outcome, settings = super().advance(state, self._has_failed), self.settings
        root = (state.pose[:, 1] / settings.getup_height_root).clip(0, 1)
        head = (state.body_positions[:, self.head, 1] / settings.getup_height_head).clip(0, 1)
        self.has_toppled = self._has_risen & (head < _TOPPLED)
        self._has_risen = (self._has_risen & ~self.has_toppled) | (head > _RISEN)
        rewards = np.where(self.is_getting_up, 0.2 * root + 0.8 * head, outcome.rewards)
        return replace(outcome, rewards=rewards)
