"""AMP's tasks with a goal: keep a heading, or reach a target, in the style of the clips."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import replace

import numpy as np

from env import rotation
from env.kinematics import Kinematics
from env.scene import Mode, Scene
from env.spec import Array
from env.tasks.base import StepOutcome
from env.tasks.style import Style

_LEAD = 1.0  # m, from a character to the marker of its heading


class Steering(Style):
    """The goal is a direction (x, z) in the heading frame, and a speed or a distance.

    Headings are angles about Y, as `rotation.heading` gives them.
    """

    goal_size = 3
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
    def _change_goals(self, ids: Array, roots: Array, is_first: bool) -> None:
        """Draw new goals for characters whose roots are at (ids, 3) `roots`."""

    @abstractmethod
    def _judge(
        self, state: Kinematics, verdict: StepOutcome, travel: Array, expired: Array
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
        headings, amounts = self.aim(state, ids)
        turns = headings - rotation.heading(state.pose[:, 3:7])
        return np.column_stack(
            [super().observe(state, ids), np.cos(turns), -np.sin(turns), amounts]
        )

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        step_seconds = self.reference.step_seconds
        velocities = (state.com[:, :3] - self._earlier.com[:, :3]) / step_seconds
        headings = self.aim(state, self.reference.everyone)[0]
        travel = rotation.rotate(rotation.about_y(-headings), velocities)[:, ::2]
        self._seconds_left -= step_seconds
        expired = (self._seconds_left <= 0) & (not self.is_commanded)
        verdict = self._judge(state, super().advance(state, fallen), travel, expired)
        if expired.any():
            self._renew(np.flatnonzero(expired), state.pose[expired, :3], is_first=False)
        return verdict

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


class Heading(Steering):
    """Travel in a wandering direction, at a given speed."""

    goal_seconds = (0.2, 0.5)

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        super().__init__(scene, num_envs, mode)
        self.headings = np.zeros(num_envs)  # wanted

    def aim(self, state: Kinematics, ids: Array) -> tuple[Array, Array]:
        return self.headings[ids], self.speeds[ids]

    def markers(self, state: Kinematics) -> Array:
        return state.com[:, :3] * (1.0, 0.0, 1.0) + _LEAD * _directions(self.headings)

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

    def _judge(
        self, state: Kinematics, verdict: StepOutcome, travel: Array, expired: Array
    ) -> StepOutcome:
        rewards = np.exp(-self.settings.vel_reward_scale * self._shortfalls(travel) ** 2)
        rewards *= travel[:, 0] > 0
        errors = np.degrees(np.abs(np.arctan2(travel[:, 1], travel[:, 0])))
        metrics = verdict.metrics | {"heading_error_degrees": errors}
        return replace(verdict, rewards=self._shaped(rewards, state, travel), metrics=metrics)


class Target(Steering):
    """Go to a point, which moves now and then."""

    goal_seconds = (1.0, 5.0)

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

    def _change_goals(self, ids: Array, roots: Array, is_first: bool) -> None:
        distances = self._rng.uniform(0.0, self.settings.max_target_dist, (len(ids), 1))
        directions = _directions(self._rng.uniform(-np.pi, np.pi, len(ids)))
        self.points[ids] = roots * (1.0, 0.0, 1.0) + distances * directions
        self._was_reached[ids] = False

    def _judge(
        self, state: Kinematics, verdict: StepOutcome, travel: Array, expired: Array
    ) -> StepOutcome:
        settings, distances = self.settings, self.aim(state, self.reference.everyone)[1]
        is_there = distances < settings.target_succ_dist
        nearness = np.exp(-settings.pos_reward_scale * distances**2)
        pace = np.exp(-4 * (self._shortfalls(travel) / self.speeds) ** 2) * (travel[:, 0] >= 0)
        rewards = 0.6 * nearness + 0.4 * np.where(is_there, 1.0, self._shaped(pace, state, travel))
        failed = verdict.failed | (distances > (settings.tar_fail_dist or np.inf))
        self._was_reached |= is_there
        ended = expired | failed  # a target that the time limit cuts short counts neither way
        counts = {"targets_ended": 1.0 * ended, "targets_reached": 1.0 * ended * self._was_reached}
        return replace(verdict, rewards=rewards, failed=failed, metrics=verdict.metrics | counts)


def _directions(headings: Array) -> Array:
    """(n, 3) unit vectors."""
    return rotation.rotate(rotation.about_y(headings), np.array([1.0, 0.0, 0.0]))
