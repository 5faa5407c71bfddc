"""AMP's tasks with a goal: keep a heading, or reach a target, in the style of the clips."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np
from pydantic import Field, model_validator

from env.character.kinematics import Kinematics
from env.math import rotation
from env.scene import Mode, Scene
from env.spec import Array, Names
from env.tasks.amp.style import Style, StyleSettings
from env.tasks.base import StepOutcome

_LEAD = 1.0  # m, from a character to the marker of its heading


class SteeringSettings(StyleSettings):
    rand_target_time_min: float | None = Field(None, gt=0)
    """Least seconds between changes of goal. Unset: 0.2 (heading), 1 (target), 50 (dribble)."""
    rand_target_time_max: float | None = Field(None, gt=0)
    """The longest. Unset: 0.5 (heading), 5 (target), 100 (dribble)."""
    tar_speed: float = Field(1.0, gt=0)
    """The wanted speed, in m/s."""
    enable_min_tar_vel: bool = False
    """Going faster than wanted loses no reward."""
    steering_weight: float = Field(0.7, ge=0, le=1)
    """Training only: share of the reward for speed that goes to facing and holding course."""

    @model_validator(mode="after")
    def _times_are_in_order(self) -> SteeringSettings:
        self.check_order(("rand_target_time_min", "rand_target_time_max"))
        return self


class Steering(Style):
    """The goal is a direction (x, z) in the heading frame, and a speed or a distance.

    Headings are angles about Y, as `rotation.heading` gives them.
    """

    settings: SteeringSettings
    goal_size = 3
    per_character: Names = "speeds", "_seconds_left"
    goal_seconds: tuple[float, float]  # DeepMimic's range of the time between changes

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        self.is_commanded = False  # the caller sets the goals, and they last
        self.speeds = np.full(num_envs, self.settings.tar_speed)  # wanted, m/s
        self._seconds_left = np.zeros(num_envs)
        self._rng = np.random.default_rng(0)

    @property
    def roots(self) -> Array:
        """(envs, 3) where the characters are."""
        return self._earlier.pose[:, :3]

    @abstractmethod
    def aim(self, state: Kinematics, ids: Array) -> tuple[Array, Array]:
        """(ids,) the wanted heading, and the goal's last number."""

    @abstractmethod
    def markers(self, state: Kinematics) -> Array:
        """(envs, 3) where to draw each goal."""

    @abstractmethod
    def send_to(self, point: Array) -> None:
        """Make a (3,) point of the floor everyone's goal."""

    @abstractmethod
    def _change_goals(self, ids: Array, roots: Array, is_first: bool) -> None:
        """Draw new goals for characters whose roots are at (ids, 3) `roots`."""

    @abstractmethod
    def _score(
        self, state: Kinematics, outcome: StepOutcome, travel: Array, expired: Array
    ) -> StepOutcome:
        """DeepMimic's reward. `travel` is (envs, 2) m/s: toward the goal, and to its side."""

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        pose, velocity = super().start(ids, rng, time)
        self._rng = rng
        if not self.is_commanded:
            self._renew(ids, pose[:, :3], is_first=True)
        return pose, velocity

    def observe(self, state: Kinematics, ids: Array) -> Array:
        return np.hstack([super().observe(state, ids), self._goal(state, ids)])

    def _goal(self, state: Kinematics, ids: Array) -> Array:
        headings, amounts = self.aim(state, ids)
        turns = headings - rotation.heading(state.pose[:, 3:7])
        return np.column_stack([np.cos(turns), -np.sin(turns), amounts])

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        step_seconds = self.reference.step_seconds
        velocities = (state.com[:, :3] - self._earlier.com[:, :3]) / step_seconds
        headings = self.aim(state, self.reference.everyone)[0]
        travel = rotation.rotate(rotation.about_y(-headings), velocities)[:, ::2]
        self._seconds_left -= step_seconds
        expired = (self._seconds_left <= 0) & (not self.is_commanded)
        outcome = self._score(state, super().advance(state, fallen), travel, expired)
        if expired.any():
            self._renew(np.flatnonzero(expired), state.pose[expired, :3], is_first=False)
        return outcome

    def _shaped(self, rewards: Array, state: Kinematics, travel: Array) -> Array:
        """DeepMimic's rewards are 0 until a turn is half done, and hardly notice 20 degrees."""
        if self.mode != "train":
            return rewards
        headings = self.aim(state, self.reference.everyone)[0]
        turns = np.abs(rotation.wrap_angle(headings - rotation.heading(state.pose[:, 3:7])))
        misses = (travel[:, 0] - self.speeds) ** 2 + travel[:, 1] ** 2
        steering = 0.5 * (1 - turns / np.pi) ** 2 + 0.5 * np.exp(-2 * misses / self.speeds**2)
        return rewards + self.settings.steering_weight * (steering - rewards)

    def _shortfalls(self, travel: Array) -> Array:
        shortfalls = self.speeds - travel[:, 0]
        return np.maximum(shortfalls, 0.0) if self.settings.enable_min_tar_vel else shortfalls

    def _renew(self, ids: Array, roots: Array, is_first: bool) -> None:
        shortest = self.settings.rand_target_time_min or self.goal_seconds[0]
        longest = self.settings.rand_target_time_max or self.goal_seconds[1]
        self._seconds_left[ids] = self._rng.uniform(min(shortest, longest), longest, len(ids))
        self._change_goals(ids, roots, is_first)


class HeadingSettings(SteeringSettings):
    tar_speed_min: float | None = Field(None, gt=0)
    """The lowest speed that is drawn. Unset: --tar_speed."""
    tar_speed_max: float | None = Field(None, gt=0)
    """The highest. Unset: --tar_speed."""
    max_heading_turn_rate: float = Field(0.15, ge=0)
    """Deviation of a change of heading, in radians."""
    sharp_turn_prob: float = Field(0.025, ge=0, le=1)
    """Chance that a change is to any heading at all."""
    speed_change_prob: float = Field(0.1, ge=0, le=1)
    """Chance that a change draws a new speed."""
    vel_reward_scale: float = Field(1.0, ge=0)
    """The reward is exp(-this * the speed's squared error)."""

    @property
    def speed_range(self) -> tuple[float, float]:
        return self.tar_speed_min or self.tar_speed, self.tar_speed_max or self.tar_speed

    @model_validator(mode="after")
    def _speeds_are_in_order(self) -> HeadingSettings:
        if self.speed_range[0] > self.speed_range[1]:
            raise ValueError("--tar_speed_min is above --tar_speed_max; unset, each is --tar_speed")
        return self


class Heading(Steering):
    """Travel in a wandering direction, at a given speed."""

    Settings = HeadingSettings
    settings: HeadingSettings
    goal_seconds = (0.2, 0.5)
    per_character: Names = ("headings",)

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        self.headings = np.zeros(num_envs)  # wanted

    def aim(self, state: Kinematics, ids: Array) -> tuple[Array, Array]:
        return self.headings[ids], self.speeds[ids]

    def markers(self, state: Kinematics) -> Array:
        return state.com[:, :3] * (1.0, 0.0, 1.0) + _LEAD * directions(self.headings)

    def send_to(self, point: Array) -> None:
        self.headings[:] = rotation.bearing(point - self.roots)

    def _change_goals(self, ids: Array, roots: Array, is_first: bool) -> None:
        settings, rng, count = self.settings, self._rng, len(ids)
        turns = np.where(
            rng.random(count) < settings.sharp_turn_prob,
            rng.uniform(-np.pi, np.pi, count),
            rng.normal(0.0, settings.max_heading_turn_rate, count),
        )
        self.headings[ids] = 0.0 if is_first else self.headings[ids] + turns
        changed = ids[is_first | (rng.random(count) < settings.speed_change_prob)]
        self.speeds[changed] = rng.uniform(*settings.speed_range, len(changed))

    def _score(
        self, state: Kinematics, outcome: StepOutcome, travel: Array, expired: Array
    ) -> StepOutcome:
        rewards = np.exp(-self.settings.vel_reward_scale * self._shortfalls(travel) ** 2)
        rewards *= travel[:, 0] > 0
        errors = np.degrees(np.abs(np.arctan2(travel[:, 1], travel[:, 0])))
        metrics = outcome.metrics | {"heading_error_degrees": errors}
        return replace(outcome, rewards=self._shaped(rewards, state, travel), metrics=metrics)


class TargetSettings(SteeringSettings):
    max_target_dist: float = Field(3.0, gt=0)
    """A new target is up to this many metres away."""
    target_succ_dist: float = Field(0.5, gt=0)
    """A target is reached within this many metres."""
    tar_fail_dist: float | None = Field(None, gt=0)
    """An episode fails this many metres from its target."""
    pos_reward_scale: float = Field(1.0, ge=0)
    """0.6 of the reward is exp(-this * the squared distance)."""


class Target(Steering):
    """Go to a point, which moves now and then."""

    Settings = TargetSettings
    settings: TargetSettings
    goal_seconds = (1.0, 5.0)
    per_character: Names = "points", "_was_reached"

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        self.points = np.zeros((num_envs, 3))  # on the ground
        self._was_reached = np.zeros(num_envs, bool)

    def aim(self, state: Kinematics, ids: Array) -> tuple[Array, Array]:
        ways = self.points[ids] - state.pose[:, :3]
        distances = np.hypot(ways[:, 0], ways[:, 2])
        if self.is_commanded:  # a user's target may be farther than any in training
            distances = np.minimum(distances, self.settings.max_target_dist)
        return rotation.bearing(ways), distances

    def markers(self, state: Kinematics) -> Array:
        return self.points.copy()

    def send_to(self, point: Array) -> None:
        self.points[:] = point[0], 0.0, point[2]

    def _pace(self, state: Kinematics, travel: Array) -> Array:
        pace = np.exp(-4 * (self._shortfalls(travel) / self.speeds) ** 2) * (travel[:, 0] >= 0)
        return self._shaped(pace, state, travel)

    def _change_goals(self, ids: Array, roots: Array, is_first: bool) -> None:
        distances = self._rng.uniform(0.0, self.settings.max_target_dist, (len(ids), 1))
        ways = directions(self._rng.uniform(-np.pi, np.pi, len(ids)))
        self.points[ids] = roots * (1.0, 0.0, 1.0) + distances * ways
        self._was_reached[ids] = False

    def _score(
        self, state: Kinematics, outcome: StepOutcome, travel: Array, expired: Array
    ) -> StepOutcome:
        settings, distances = self.settings, self.aim(state, self.reference.everyone)[1]
        is_there = distances < settings.target_succ_dist
        nearness = np.exp(-settings.pos_reward_scale * distances**2)
        rewards = 0.6 * nearness + 0.4 * np.where(is_there, 1.0, self._pace(state, travel))
        failed = outcome.failed | (distances > (settings.tar_fail_dist or np.inf))
        self._was_reached |= is_there
        ended = expired | failed  # a target that the time limit cuts short counts neither way
        counts = {"targets_ended": 1.0 * ended, "targets_reached": 1.0 * ended * self._was_reached}
        return replace(outcome, rewards=rewards, failed=failed, metrics=outcome.metrics | counts)


def directions(headings: Array) -> Array:
    """(n, 3) unit vectors."""
    return rotation.rotate(rotation.about_y(headings), np.array([1.0, 0.0, 0.0]))
