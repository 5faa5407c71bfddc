"""A batch of simulated characters at a task."""

import time
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from env import terrain
from env.character import kinematics
from env.character.kinematics import Kinematics, States
from env.engines import make_engine
from env.mdp import episodes, pushes, rollout, terms
from env.mdp.context import only
from env.program import Call, Program
from env.scene import Mode, Scene
from env.spec import Array, Perceptron, Step, Totals, Trajectory, VecEnv
from env.tasks import make_task

TEST_SECONDS = 20.0
_LIMP_KP, _LIMP_KD = 0.08, 0.12  # of a joint's own
Snapshot = dict[str, Array]  # a row of each for every character that it is of


class CharacterEnv(VecEnv):
    """Joins an engine to a task, and adds falls, time limits and DeepMimic's random pushes."""

    per_character = "task", "engine"

    def __init__(
        self, scene: Scene, num_envs: int, mode: Mode = "train", seed: int | None = None
    ) -> None:
        self.scene, self.num_envs, self.mode = scene, num_envs, mode
        self.test_seconds = TEST_SECONDS  # of a clip that loops
        self.task = make_task(scene, num_envs, mode)
        self.spec, self.context = self.task.spec, self.task.context
        context, episode = self.context, scene.episode
        context.values["environment"] = self
        self.rng = np.random.default_rng(seed)
        self.engine = make_engine(scene.character, scene.physics, context.state)
        if self.task.prop:
            self.engine.set_prop(self.task.prop)
        self._everyone = np.arange(num_envs)
        self._annealed = 0.0  # how far the time limits are toward their end values
        self._above_terrain: Kinematics | None = None
        self._limp_pose: Array | None = None
        is_pushed = episode.enable_rand_perturbs and episode.perturb_time_min is not None
        events = [(pushes.PERTURBS, 1.0)] * (is_pushed and mode != "test")
        beginning = episodes.beginning(context) + terms.hooks(context, events, "on_start")
        self._beginning = context.program(beginning, context["chosen"])
        self._perturbing = context.program(terms.hooks(context, events, "before_step"))
        self._ending = context.program(episodes.ending(context))
        context.state.write(self._everyone, *context.state.read())

    @property
    def rng(self) -> np.random.Generator:
        return self._rng

    @rng.setter
    def rng(self, rng: np.random.Generator) -> None:
        """Also seeds each character's own generator, without drawing from this one."""
        if rng is not vars(self).get("_rng"):
            self._rng, seeds = rng, self.context["seeds"]
            seeds[:] = rng.spawn(1)[0].integers(2**64, size=len(seeds), dtype=np.uint64)

    @property
    def above_terrain(self) -> Kinematics:
        """The latest state as the task sees it: with heights above the terrain."""
        if self._above_terrain is None:
            self._above_terrain = self.context.state.kinematics()
        self.context.current = self._above_terrain
        return self._above_terrain

    @property
    def state(self) -> Kinematics:
        """The latest state, in the world."""
        if not self.scene.physics.is_uneven:
            return self.above_terrain
        return self.above_terrain[self._everyone].move(self.context.state.origins * (0.0, 1.0, 0.0))

    def reset(
        self, ids: Array | None = None, start_time: float | None = None, spread: float = 0.0
    ) -> Array:
        """As `VecEnv.reset`; `start_time` is seconds into the clip, and random if unset.

        `spread` is the deviation of noise on each angle, in radians, and on each velocity.
        """
        context, ids = self.context, self._everyone[slice(None) if ids is None else ids]
        pose, velocity = self.task.start(ids, self.rng, start_time)
        if spread:
            turns, speeds = self.rng.normal(0.0, spread, (2, *velocity.shape))
            turns[:, :3] = 0.0
            pose = kinematics.displace(self.scene.character, pose, turns)
            velocity = velocity + speeds
        if self.scene.physics.is_uneven and self.mode == "test":  # a seed names a score's tiles
            places = self.rng.integers(terrain.PLACES, size=(len(ids), 2))
            context.state.grounds[ids, terrain.PLACE :] = places
        context.state.put(ids, pose, velocity)
        context["steps_to_finish"][ids] = self.task.steps_to_finish(ids)
        context["time_limits"][:], context["chosen"][:] = self._time_limits(), False
        context["chosen"][ids] = True
        self._beginning.run()
        return self._observe_anew(ids)

    def step(self, actions: Array) -> Step:
        context, task, shared = self.context, self.task, self.context.state
        shared.targets[:] = kinematics.checked(task.targets(actions), *shared.targets.shape)
        if self._limp_pose is not None:
            shared.targets[:] = self._limp_pose
        task.before_step()
        self._perturbing.run()
        started = time.perf_counter()
        self.engine.step()
        engine_seconds, self._above_terrain = time.perf_counter() - started, None
        state = self.above_terrain
        fallen = np.vecdot(shared.touched, task.fall_bodies())  # on booleans: any of them
        outcome = task.advance(state, fallen)
        for name in "rewards", "failed", "succeeded":
            context[name][:] = getattr(outcome, name)
        self._ending.run()
        return Step(
            task.observe(state, self._everyone).astype(np.float32),
            context["rewards"].copy(),
            context["done"].copy(),
            np.minimum(context["steps_to_limit"], context["steps_to_finish"]),
            outcome.metrics,
            engine_seconds,
            task.observe_groups(state, self._everyone),
        )

    def push(self, ids: Array | int, body: int, force: Array, seconds: float) -> None:
        """From the next step on, with newtons along world axes at a body's centre. It replaces any
        push that the body is still under."""
        self.context.state.pushes[ids, body, :3] = force
        self.context.state.pushes[ids, body, 3] = seconds

    def set_velocities(self, velocities: Array) -> Array:
        """To (dofs,) or (envs, dofs). Returns the observations."""
        state = self.context.state
        state.write(self._everyone, state.read()[0], velocities)
        return self._observe_anew(self._everyone)

    def go_limp(self) -> None:
        """From now on no action counts. Each joint keeps a weak spring to its default pose, as its
        ligaments would, since a ball joint has no limits."""
        self.engine.scale_gains(_LIMP_KP, _LIMP_KD)
        self._limp_pose = self.scene.character.default_pose()

    @cached_property
    def can_roll_out(self) -> bool:  # type: ignore[override]
        loop, kind = self.task.loop, type(self)
        is_own = kind.step is CharacterEnv.step and kind.reset is CharacterEnv.reset
        steps = [*loop.act, *loop.judge, *loop.observe, *self.engine.program.steps] if loop else []
        return is_own and bool(steps) and all(isinstance(step, Call) for step in steps)

    def roll_out(self, policy: Perceptron, trajectory: Trajectory) -> Totals:
        context, loop, (count, steps) = self.context, self.task.loop, trajectory.done.shape
        assert loop and self.can_roll_out and count == self.num_envs
        turns, sums = np.zeros(count, int), np.zeros(len(loop.metric_names))
        context["time_limits"][:], context["succeeded"][:] = self._time_limits(), False
        parts = (
            ("infer", rollout.acting(context, policy, trajectory, turns)),
            ("observe", loop.act + self._perturbing.steps),
            ("simulate", self.engine.program.steps),
            ("observe", loop.judge + self._ending.steps + loop.observe_judged),
            ("batch", rollout.recording(context, trajectory, turns, sums)),
            ("observe", self._restarting),
        )
        # The first step is timed part by part, which gives the shares of the whole.
        started, shares = time.perf_counter(), defaultdict[str, float](float)
        Program(count, loop.observe).run()
        for name, calls in parts:
            program, before = Program(count, calls), time.perf_counter()
            program.run()
            shares[name] += time.perf_counter() - before
        Program(count, [call for _, calls in parts for call in calls]).run(steps - 1)
        scale, self._above_terrain = (time.perf_counter() - started) / sum(shares.values()), None
        seconds = {name: scale * share for name, share in shares.items()}
        return Totals(dict(zip(loop.metric_names, sums.tolist(), strict=True)), seconds)

    def snapshot(self, ids: Array | None = None) -> Snapshot:
        """All that the characters `ids` (default: all) need to go on from here."""
        ids = self._everyone if ids is None else self._everyone[ids]
        return {name: array[ids] for name, array in _arrays(self)}

    def restore(self, snapshot: Snapshot, ids: Array | None = None) -> Array:
        """Put it into as many characters, which may be others; or one character's into many.
        Returns their observations."""
        ids, arrays = self._everyone if ids is None else self._everyone[ids], dict(_arrays(self))
        theirs, ours = ({k: x.shape[1:] for k, x in each.items()} for each in (snapshot, arrays))
        if theirs != ours or not {len(x) for x in snapshot.values()} <= {1, len(ids)}:
            raise ValueError("the snapshot is of another scene, or of another number of characters")
        for name, array in arrays.items():
            array[ids] = snapshot[name]
        self.engine.restored(ids)
        return self._observe_anew(ids)

    def observe_groups(self, ids: Array) -> dict[str, Array]:
        return self.task.observe_groups(self._of(ids), ids) if self.spec.groups else {}

    def motion_times(self) -> Array | None:
        return self.task.motion_times()

    def anneal(self, samples: int, progress: float = 1.0) -> None:
        self.task.anneal(progress)
        span = self.scene.episode.anneal_samples
        self._annealed = min(samples / span, 1.0) ** 4 if span > 0 else 0.0

    @property
    def uneven_ground(self) -> Array | None:
        """The first character's, as a row of `env.terrain`; None if it is flat."""
        return self.context.state.grounds[0].copy() if self.scene.physics.is_uneven else None

    def close(self) -> None:
        self.engine.close()

    @cached_property
    def _restarting(self) -> list[Any]:
        assert self.task.loop
        observing = only(self.context["chosen"], self.task.loop.observe)
        return self.task.loop.start + self._beginning.steps + observing

    def _observe_anew(self, ids: Array) -> Array:
        """After their state has been written."""
        self._above_terrain = None
        return self.task.observe(self._of(ids), ids).astype(np.float32)

    def _of(self, ids: Array) -> Kinematics:
        self.context.current = self.context.state.kinematics(ids)
        return self.context.current

    def _time_limits(self) -> list[float]:
        """Seconds: the shortest, the longest, and the mean of an exponential draw."""
        if self.mode != "train":
            return [self.test_seconds if self.mode == "test" else np.inf] * 2 + [0.0]
        episode = self.scene.episode
        return [
            start + ((end or start) - start) * self._annealed
            for start, end in (
                (episode.time_lim_min, episode.time_end_lim_min),
                (episode.time_lim_max, episode.time_end_lim_max),
                (episode.time_lim_exp, episode.time_end_lim_exp),
            )
        ]


def _arrays(owner: Any, path: str = "") -> Iterator[tuple[str, Array]]:
    """Those that its classes list as `per_character`, and theirs in turn, by their paths."""
    if isinstance(owner, np.ndarray):
        yield path[:-1], owner
    elif isinstance(owner, dict | States):
        for name, part in (owner if isinstance(owner, dict) else owner._asdict()).items():
            yield from _arrays(part, f"{path}{name}.")
    for kind in type(owner).__mro__:
        for name in vars(kind).get("per_character", ()):
            yield from _arrays(getattr(owner, name), f"{path}{name}.")
