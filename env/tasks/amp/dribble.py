"""AMP's `dribble_amp`: bring a ball to a target."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from pydantic import Field, model_validator

from env.character.kinematics import Kinematics
from env.character.model import Body
from env.math import rotation
from env.scene import Mode, Scene
from env.spec import Array, Fixed, InputError, Names
from env.tasks.amp.steering import Target, TargetSettings, directions
from env.tasks.base import StepOutcome

_BALL_KILOGRAMS = 0.43
_DAMPING = 0.4  # the share of its velocity and spin that the ball loses in a second
_BALL_FEATURES = 15
_WITH_THE_BALL = 2.0  # m
# Training's aids, since a chance touch of the ball is as likely to cost as to pay.
_RUN_UP = 0.9  # m behind the ball, for which a character heads that is not yet lined up
_LINED_UP_SHARE, _LINED_UP_TURN = 0.4, 0.4  # of episodes; rad, a deviation
_LINED_UP_GAPS = (0.5, 1.2)  # m from the root to the ball's surface


class DribbleSettings(TargetSettings):
    ball_radius: Fixed[float] = Field(0.2, ge=0.02, le=2)
    """In metres."""
    min_tar_obj_dist: float = Field(0.5, gt=0)
    """The ball is placed at least this many metres from the root."""
    max_tar_obj_dist: float = Field(10.0, gt=0)
    """And at most this many. An episode fails with the ball twice as far away."""
    rand_tar_obj_time_min: float = Field(100.0, gt=0)
    """Shortest time until the ball is placed anew, in seconds."""
    rand_tar_obj_time_max: float = Field(200.0, gt=0)
    """The longest."""

    @model_validator(mode="after")
    def _ball_is_in_order(self) -> DribbleSettings:
        self.check_order(
            ("min_tar_obj_dist", "max_tar_obj_dist"),
            ("rand_tar_obj_time_min", "rand_tar_obj_time_max"),
        )
        return self


class Dribble(Target):
    """The policy also sees the ball. The goal is the way from the ball to the target."""

    Settings = DribbleSettings
    settings: DribbleSettings
    goal_seconds = (50.0, 100.0)
    per_character: Names = "_ball_seconds", "_last_balls", "_is_new"

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        if scene.physics.is_uneven:
            raise InputError("--scene dribble_amp needs flat ground")
        size = 2 * self.settings.ball_radius, 0.0, 0.0
        self.prop = Body(shape="sphere", size=size, mass=_BALL_KILOGRAMS)
        self.props[:, 3] = 1.0
        self.spec = replace(self.spec, observation_size=self.spec.observation_size + _BALL_FEATURES)
        self._ball_seconds, self._last_balls = np.zeros(num_envs), np.zeros((num_envs, 3))
        self._is_new = np.ones(num_envs, bool)  # the target is

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        self._place_balls(ids, np.zeros((len(ids), 3)), rng)  # where every episode starts
        pose, velocity = super().start(ids, rng, time)
        if self.mode == "train":
            is_lined_up = rng.random(len(ids)) < _LINED_UP_SHARE
            self._line_up(ids[is_lined_up], pose[is_lined_up], rng)
        return pose, velocity

    def _line_up(self, ids: Array, pose: Array, rng: np.random.Generator) -> None:
        """The ball goes just ahead of the character, and its target on beyond that."""
        lengths = np.linalg.norm((self.points[ids] - self.props[ids, :3])[:, ::2], axis=1)
        headings = rotation.heading(pose[:, 3:7])
        gaps = self.settings.ball_radius + rng.uniform(*_LINED_UP_GAPS, (len(ids), 1))
        places = pose[:, :3] * (1.0, 0.0, 1.0) + gaps * directions(headings)
        onward = directions(rng.normal(headings, _LINED_UP_TURN))
        self.points[ids] = places + lengths[:, None] * onward
        self._rest_balls(ids, places)

    def aim(self, state: Kinematics, ids: Array) -> tuple[Array, Array]:
        """At the ball. Training aims behind it, until the target is beyond it."""
        ways = self.props[ids, :3] - state.pose[:, :3]
        if self.mode == "train":
            onward = rotation.bearing(self.points[ids] - self.props[ids, :3])
            turns = np.abs(rotation.wrap_angle(onward - rotation.bearing(ways)))
            ways -= _RUN_UP * np.minimum(turns, 1.0)[:, None] * directions(onward)
        return rotation.bearing(ways), np.hypot(ways[:, 0], ways[:, 2])

    def _goal(self, state: Kinematics, ids: Array) -> Array:
        balls, headings = self.props[ids], rotation.heading(state.pose[:, 3:7])
        axes = rotation.rotate(balls[:, None, 3:7], np.eye(3)[[1, 0]])
        place = balls[:, None, :3] - state.pose[:, None, :3] * (1.0, 0.0, 1.0)
        vectors = np.hstack([place, axes, balls[:, 7:].reshape(-1, 2, 3)])
        seen = rotation.rotate(rotation.about_y(-headings[:, None]), vectors)
        ways = self.points[ids] - balls[:, :3]
        turns, distances = rotation.bearing(ways) - headings, np.hypot(ways[:, 0], ways[:, 2])
        if self.is_commanded:
            distances = np.minimum(distances, self.settings.max_target_dist)
        return np.column_stack(
            [seen.reshape(-1, _BALL_FEATURES), np.cos(turns), -np.sin(turns), distances]
        )

    def _place_balls(self, ids: Array, roots: Array, rng: np.random.Generator) -> None:
        settings, count = self.settings, len(ids)
        distances = rng.uniform(settings.min_tar_obj_dist, settings.max_tar_obj_dist, (count, 1))
        self._rest_balls(ids, roots + distances * directions(rng.uniform(-np.pi, np.pi, count)))
        self._ball_seconds[ids] = rng.uniform(
            settings.rand_tar_obj_time_min, settings.rand_tar_obj_time_max, count
        )

    def _rest_balls(self, ids: Array, places: Array) -> None:
        """Still, on the ground under (balls, 3) `places`."""
        self.props[ids] = 0.0
        self.props[ids, :3], self.props[ids, 3] = places, 1.0
        self.props[ids, 1] = self.settings.ball_radius
        self._last_balls[ids] = self.props[ids, :3]

    def _change_goals(self, ids: Array, roots: Array, is_first: bool) -> None:
        least, rng = self.settings.ball_radius, self._rng
        distances = rng.uniform(least, max(self.settings.max_target_dist, least), (len(ids), 1))
        ways = distances * directions(rng.uniform(-np.pi, np.pi, len(ids)))
        self.points[ids], self._is_new[ids] = self.props[ids, :3] * (1.0, 0.0, 1.0) + ways, True

    def _score(
        self, state: Kinematics, outcome: StepOutcome, travel: Array, expired: Array
    ) -> StepOutcome:
        settings, step, balls = self.settings, self.reference.step_seconds, self.props[:, :3]
        reach = np.linalg.norm((balls - state.com[:, :3])[:, ::2], axis=1)
        ways = self.points - balls
        left, left_flat = np.linalg.norm(ways, axis=1), np.hypot(ways[:, 0], ways[:, 2])
        rolls = np.vecdot(balls - self._last_balls, directions(rotation.bearing(ways))) / step
        own, ball = (np.maximum(self.speeds - speed, 0.0) for speed in (travel[:, 0], rolls))
        rewards = 0.1 * self._shaped(np.exp(-1.5 * own**2), state, travel)
        rewards += 0.1 * np.exp(-0.5 * reach**2) + 0.3 * np.exp(-(ball**2))
        rewards += 0.5 * np.exp(-0.5 * left)
        rewards[(left < settings.target_succ_dist) & (reach < _WITH_THE_BALL)] = 1.0

        is_there = (left_flat < settings.target_succ_dist) & (not self.is_commanded)
        is_lost = (left > 2 * settings.max_target_dist) | (reach > 2 * settings.max_tar_obj_dist)
        failed = outcome.failed | (is_lost & (not self.is_commanded))
        counts = {"targets_ended": 1.0 * self._is_new, "targets_reached": 1.0 * is_there}
        self._is_new[:], self._last_balls[:] = False, balls
        self.props[:, 7:] *= (1 - _DAMPING) ** step
        self._ball_seconds -= step
        if (due := np.flatnonzero(self._ball_seconds <= 0)).size:
            self._place_balls(due, state.pose[due, :3], self._rng)
        metrics = outcome.metrics | counts
        return replace(outcome, rewards=rewards, failed=failed, metrics=metrics, succeeded=is_there)
