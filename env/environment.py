"""A batch of simulated characters at a task."""

import time

import numpy as np

from env import terrain
from env.character import kinematics
from env.character.kinematics import Kinematics
from env.engines import make_engine
from env.mdp.pushes import RandomPushes
from env.scene import Mode, Scene
from env.spec import Array, Done, Step, VecEnv
from env.tasks import make_task

TEST_SECONDS = 20.0
_START_CLEARANCE = 1e-3  # m


class CharacterEnv(VecEnv):
    """Joins an engine to a task, and adds falls, time limits and pushes."""

    def __init__(
        self, scene: Scene, num_envs: int, mode: Mode = "train", seed: int | None = None
    ) -> None:
        self.scene, self.num_envs, self.mode = scene, num_envs, mode
        self.test_seconds = TEST_SECONDS  # of a clip that loops
        self.rng = np.random.default_rng(seed)
        self.task = make_task(scene, num_envs, mode)
        self.spec = self.task.spec
        self.engine = make_engine(scene.character, scene.physics, num_envs)
        if self.task.prop:
            self.engine.set_prop(self.task.prop)
        self._everyone = np.arange(num_envs)
        self.state = self._place(self._everyone, *self.engine.read())  # the latest
        self.levelled = self._level(self._everyone, self.state)  # the same, as the task sees it
        self._steps_to_limit, self._steps_to_finish = np.zeros(num_envs), np.zeros(num_envs)
        self._annealed = 0.0  # how far the time limits are toward their end values
        is_pushed = scene.episode.enable_rand_perturbs and mode != "test"
        self._pushes = RandomPushes(scene.episode, self.engine) if is_pushed else None

    def reset(
        self, ids: Array | None = None, start_time: float | None = None, spread: float = 0.0
    ) -> Array:
        """As `VecEnv.reset`; `start_time` is seconds into the clip, and random if unset.

        `spread` is the deviation of noise on each angle, in radians, and on each velocity.
        """
        ids = self._everyone if ids is None else np.asarray(ids)
        pose, velocity = self.task.start(ids, self.rng, start_time)
        if spread:
            turns, speeds = self.rng.normal(0.0, spread, (2, *velocity.shape))
            turns[:, :3] = 0.0
            pose = kinematics.displace(self.scene.character, pose, turns)
            velocity = velocity + speeds
        if self.scene.physics.is_uneven and self.mode != "play":  # which keeps to one ground
            drawn = terrain.draw(self.scene.physics, len(ids), self.rng, self.mode == "train")
            self.engine.grounds[ids] = self.task.grounds[ids] = drawn
        lowest = self._place(ids, pose, velocity).clearances.min(axis=1)
        pose[:, 1] += np.maximum(_START_CLEARANCE - lowest, 0.0)
        if variation := self.task.variation(ids, self.rng):
            self.engine.vary(ids, variation)
        self.engine.write(ids, pose, velocity)
        self.state[ids] = state = self._place(ids, pose, velocity)
        if self.levelled is not self.state:
            self.levelled[ids] = state = self._level(ids, state)

        self._steps_to_finish[ids] = finish = self.task.steps_to_finish(ids)
        limits = np.ceil(self._time_limits(len(ids)) * self.scene.physics.control_rate - 1e-6)
        if self.mode == "test":
            limits[np.isfinite(finish)] = np.inf  # a clip that ends is scored to its end
        self._steps_to_limit[ids] = limits
        if self.task.prop:
            self.engine.write_props(self.task.props)
        if self._pushes:
            self._pushes.restart(ids, self.rng)
        return self.task.observe(state, ids).astype(np.float32)

    def step(self, actions: Array) -> Step:
        targets = self.task.targets(self.task.with_reflexes(actions, self.levelled))
        if self._pushes:
            self._pushes.apply(self.rng)
        if (wrenches := self.task.root_wrenches(self.levelled)) is not None:
            self.engine.apply_root_wrenches(wrenches)
        if self.task.prop:
            self.engine.write_props(self.task.props)
        started = time.perf_counter()
        self.engine.step(targets)
        engine_seconds = time.perf_counter() - started

        self.state = self._place(self._everyone, *self.engine.read())
        self.levelled = state = self._level(self._everyone, self.state)
        if self.task.prop:
            self.task.props = self.engine.read_props()
        fallen = np.vecdot(self.engine.touched, self.task.fall_bodies())  # on booleans: any of them
        outcome = self.task.advance(state, fallen)
        rewards = np.where(outcome.failed, 0.0, outcome.rewards)
        rewards[self.engine.blown] = np.nan

        self._steps_to_limit -= 1
        self._steps_to_finish -= 1
        self._steps_to_finish[outcome.succeeded & ~outcome.failed] = 0
        done = np.full(self.num_envs, Done.RUNNING)
        done[self._steps_to_limit <= 0] = Done.TIMED_OUT
        done[self._steps_to_finish <= 0] = Done.SUCCEEDED
        if self.scene.episode.enable_fall_end or self.mode != "train":
            done[outcome.failed] = Done.FAILED
        done[self.engine.blown] = Done.FAILED
        return Step(
            self.task.observe(state, self._everyone).astype(np.float32),
            rewards,
            done,
            np.minimum(self._steps_to_limit, self._steps_to_finish),
            outcome.metrics,
            engine_seconds,
            self.task.observe_groups(state, self._everyone),
        )

    def observe_groups(self, ids: Array) -> dict[str, Array]:
        return self.task.observe_groups(self.levelled[ids], ids) if self.spec.groups else {}

    def moments(self) -> Array | None:
        return self.task.moments()

    def anneal(self, samples: int, progress: float = 1.0) -> None:
        self.task.anneal(progress)
        span = self.scene.episode.anneal_samples
        self._annealed = min(samples / span, 1.0) ** 4 if span > 0 else 0.0

    @property
    def uneven_ground(self) -> Array | None:
        """The first character's, as a row of `env.terrain`; None if it is flat."""
        return self.engine.grounds[0].copy() if self.scene.physics.is_uneven else None

    def close(self) -> None:
        self.engine.close()

    def _place(self, ids: Array, pose: Array, velocity: Array) -> Kinematics:
        if self.scene.physics.is_uneven:
            return terrain.place(self.scene.character, self.engine.grounds[ids], pose, velocity)
        return kinematics.forward(self.scene.character, pose, velocity)

    def _level(self, ids: Array, state: Kinematics) -> Kinematics:
        is_uneven = self.scene.physics.is_uneven
        return terrain.levelled(self.engine.grounds[ids], state) if is_uneven else state

    def _time_limits(self, count: int) -> Array:
        """(count,) seconds."""
        if self.mode != "train":
            return np.full(count, self.test_seconds if self.mode == "test" else np.inf)
        episode = self.scene.episode
        shortest, longest, mean = (
            start + ((end or start) - start) * self._annealed
            for start, end in (
                (episode.time_lim_min, episode.time_end_lim_min),
                (episode.time_lim_max, episode.time_end_lim_max),
                (episode.time_lim_exp, episode.time_end_lim_exp),
            )
        )
        if episode.timer_type == "exp":
            return np.minimum(shortest + self.rng.exponential(mean, count), longest)
        return self.rng.uniform(min(shortest, longest), longest, count)
