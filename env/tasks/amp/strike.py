"""AMP's `strike_amp`: walk up to a target, and hit it."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field, model_validator

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.character.roles import roles
from env.math import rotation
from env.scene import Mode, Scene
from env.settings import BodyIds
from env.spec import Array, InputError, Names
from env.tasks.amp.steering import Target, TargetSettings, directions
from env.tasks.base import StepOutcome

_SHOWN_SHARE = 0.3
_ONWARD = 1.5  # times the near distance, past the end of a clip with no strike
_BLOW_SECONDS = 0.1  # after a hit, at which a commanded character's clock stops: it strikes on


class StrikeSettings(TargetSettings):
    target_min: tuple[float, float, float] = (-0.5, 1.2, 0.6)
    """A near target's least angle from +X, height and distance; radians and metres."""
    target_max: tuple[float, float, float] = (0.5, 1.4, 1.1)
    """The largest."""
    tar_far_prob: float = Field(0.4, ge=0, le=1)
    """Chance that the target is at any angle instead, and up to --max_target_dist away."""
    target_radius: float = Field(0.2, gt=0)
    """A striking body's centre must come within this many metres."""
    hit_tar_speed: float = Field(1.5, gt=0)
    """It must then move at this many m/s, along the way from the root to the target."""
    target_hit_reset_time: float = Field(2.0, gt=0)
    """Seconds after a hit at which the episode has succeeded."""
    tar_near_dist: float = Field(1.4, gt=0)
    """Within this many metres the reward is for striking, and beyond them for walking up."""
    tar_reward_scale: float = Field(2.0, ge=0)
    """Part of that is exp(-this * the striking body's squared distance)."""
    init_hit_prob: float = Field(0.0, ge=0, le=1)
    """Training only: chance that an episode starts with its target already hit."""
    strike_bodies: BodyIds = ()
    """Bodies that may strike. Unset: the end effectors that are not feet."""
    fail_tar_contact_bodies: BodyIds = ()
    """Bodies whose centre in the target fails the episode."""

    @model_validator(mode="after")
    def _target_is_in_order(self) -> StrikeSettings:
        if any(low > high for low, high in zip(self.target_min, self.target_max, strict=True)):
            raise ValueError("--target_min is above --target_max")
        return self


class Strike(Target):
    """The goal is the target in the heading frame, from the ground under the root, and the share
    of `target_hit_reset_time` since the hit. An episode has one target."""

    Settings = StrikeSettings
    settings: StrikeSettings
    defaults: ClassVar[dict[str, Any]] = Target.defaults | {"enable_min_tar_vel": True}
    goal_size = 4
    per_character: Names = "since_hit", "_is_new"

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        character, settings = scene.character, self.settings
        for key in ("strike_bodies", "fail_tar_contact_bodies"):
            scene.check_bodies(key, getattr(settings, key))
        hands = np.setdiff1d(character.end_effectors, roles(character).feet)
        self._strikers = list(settings.strike_bodies or hands)
        if not self._strikers:
            raise InputError("the character has no hands; name --strike_bodies")
        self.since_hit = np.full(num_envs, -np.inf)  # s
        self._is_new = np.ones(num_envs, bool)  # the target is
        # Of episodes whose target is where their clip is about to strike, or to go. Hardly any
        # others would be hit by chance, and so the jab would be forgotten before it ever paid.
        self.shown_share = _SHOWN_SHARE * (mode == "train")
        self._blows = [self._find_blow(index) for index in range(len(scene.clips))]

    @property
    def is_hit(self) -> Array:
        return self.since_hit >= 0

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        self.since_hit[ids] = -np.inf  # a commanded target stays, and is to be hit again
        return super().start(ids, rng, time)

    def send_to(self, point: Array) -> None:
        height = (self.settings.target_min[1] + self.settings.target_max[1]) / 2
        self.points[:], self.since_hit[:] = (point[0], height, point[2]), -np.inf

    def _goal(self, state: Kinematics, ids: Array) -> Array:
        ways = self.points[ids] - state.pose[:, :3] * (1.0, 0.0, 1.0)
        if self.is_commanded:
            ways[:, ::2] = self.aim(state, ids)[1][:, None] * _unit(ways)[:, ::2]
        ways = rotation.rotate(rotation.about_y(-rotation.heading(state.pose[:, 3:7])), ways)
        shares = self.since_hit[ids] / self.settings.target_hit_reset_time
        return np.column_stack([ways, shares.clip(0, 1)])

    def _change_goals(self, ids: Array, roots: Array, is_first: bool) -> None:
        if not is_first:
            return
        settings, rng, count = self.settings, self._rng, len(ids)
        angles, heights, distances = rng.uniform(
            settings.target_min, settings.target_max, (count, 3)
        ).T
        is_far, least = rng.random(count) < settings.tar_far_prob, settings.target_min[2]
        angles[is_far] = rng.uniform(-np.pi, np.pi, count)[is_far]
        distances[is_far] = rng.uniform(least, max(settings.max_target_dist, least), count)[is_far]
        self.points[ids] = roots + distances[:, None] * directions(angles)
        self.points[ids, 1], self._is_new[ids] = heights, True
        is_hit = rng.random(count) < settings.init_hit_prob * (self.mode == "train")
        since = rng.uniform(0, settings.target_hit_reset_time, count)
        self.since_hit[ids] = np.where(is_hit, since, -np.inf)
        for env in ids[rng.random(count) < self.shown_share]:
            self._place_as_shown(env)

    def _find_blow(self, clip: int) -> tuple[float, int] | None:
        """When a clip strikes farthest at a target's height, and with which body."""
        settings, motions = self.settings, self.scene.motions
        times = self.scene.clips[clip].times
        state = kinematics.forward(
            self.scene.character, *motions.sample(np.full(len(times), clip), times)
        )
        ways = state.body_positions[:, self._strikers] - state.pose[:, None, :3] * (1.0, 0.0, 1.0)
        speeds = np.vecdot(state.body_velocities[:, self._strikers], _unit(ways))
        misses = ways[..., 1] - ways[..., 1].clip(settings.target_min[1], settings.target_max[1])
        is_blow = (speeds >= settings.hit_tar_speed) & (np.abs(misses) < settings.target_radius)
        reaches = np.hypot(ways[..., 0], ways[..., 2]) * is_blow
        frame, striker = np.unravel_index(reaches.argmax(), reaches.shape)
        return (float(times[frame]), self._strikers[striker]) if is_blow.any() else None

    def _place_as_shown(self, env: int) -> None:
        reference, ids = self.reference, np.array([env])
        clip, now = reference.clip_ids[env], reference.times[env]
        if blow := self._blows[clip]:
            late = now - blow[0]
            self.points[env] = reference.at(ids, -late).body_positions[0, blow[1]]
            self.since_hit[env] = late if late >= 0 else -np.inf
        else:
            end = reference.at(ids, self.scene.motions.seconds[clip] - now).pose[0]
            onward = _ONWARD * self.settings.tar_near_dist * directions(rotation.heading(end[3:7]))
            self.points[env, ::2], self.since_hit[env] = (end[:3] + onward)[::2], -np.inf

    def _score(
        self, state: Kinematics, outcome: StepOutcome, travel: Array, expired: Array
    ) -> StepOutcome:
        settings, distances = self.settings, self.aim(state, self.reference.everyone)[1]
        squares = np.square(state.body_positions - self.points[:, None]).sum(axis=2)
        is_inside = squares < settings.target_radius**2
        toward = _unit(self.points - state.pose[:, :3])[:, None]
        speeds = (
            np.vecdot(state.body_velocities[:, self._strikers], toward) / settings.hit_tar_speed
        )
        hits = (is_inside[:, self._strikers] & (speeds >= 1)).any(axis=1) & ~self.is_hit
        self.since_hit += self.reference.step_seconds
        self.since_hit[hits] = 0.0
        if self.is_commanded:  # a policy has learned nothing of what follows its episodes' end
            self.since_hit[:] = np.minimum(self.since_hit, _BLOW_SECONDS)

        nearness = np.exp(-settings.tar_reward_scale * squares[:, self._strikers])
        near = 0.3 + 0.3 * (0.2 * nearness + 0.8 * speeds.clip(0, 1) ** 2).max(axis=1)
        gaps = distances - settings.tar_near_dist
        pace = self._pace(state, travel)
        far = 0.21 * np.exp(-settings.pos_reward_scale * gaps**2) + 0.09 * pace
        if self.mode == "train":  # else too little of it is for walking up
            far += settings.steering_weight * (0.3 * pace - far)
        rewards = np.where(self.is_hit, 1.0, np.where(gaps < 0, near, far))

        is_foul = distances > (settings.tar_fail_dist or np.inf)
        is_foul |= is_inside[:, list(settings.fail_tar_contact_bodies)].any(axis=1)
        failed = outcome.failed | (is_foul & (not self.is_commanded))
        counts = {"targets_ended": 1.0 * self._is_new, "targets_reached": 1.0 * hits}
        self._is_new[:] = False
        is_over = (self.since_hit >= settings.target_hit_reset_time) & (not self.is_commanded)
        metrics = outcome.metrics | counts
        return replace(outcome, rewards=rewards, failed=failed, metrics=metrics, succeeded=is_over)


def _unit(ways: Array) -> Array:
    """(..., 3) along the floor."""
    return directions(rotation.bearing(ways))
