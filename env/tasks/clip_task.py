"""What the tasks that start on a clip share: a reference, observations and an action."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

import numpy as np

from env.character import kinematics
from env.character.kinematics import Kinematics
from env.mdp import randomization, tracked
from env.mdp.actions import ACTIONS
from env.mdp.layouts import terms_of
from env.mdp.terms import observed_size, observing
from env.motion.reference import Reference
from env.program import Step
from env.scene import Mode, Scene
from env.spec import Array, EnvSpec, Names, choose
from env.tasks.base import Task

_TRIED_STATES = 32


class ClipTask(Task):
    """Its hooks run compiled terms on the engine's own state, or on another that they are given."""

    per_character: Names = ("reference",)

    def __init__(
        self,
        scene: Scene,
        num_envs: int,
        mode: Mode,
        critic_observations: Sequence[str] = (),
        hides_state: bool = False,
        is_noisy: bool = False,
    ) -> None:
        """If noise or delay `hides_state` from the policy, the group `state` has it."""
        super().__init__(scene, num_envs, mode)
        settings, context = self.settings, self.context
        self.reference: Reference = context["tracked"]
        self.observations = terms_of(settings.observation_layout.split("+"), "observation_layout")
        self.observations += ["height_scan"] * settings.observe_ground
        self.critic_observations = terms_of(critic_observations, "critic_observations")
        self.action = choose(ACTIONS, settings.action_layout, "action_layout")
        mean, std, low, high = self.action.ranges(scene.character)
        context.values["actions"] = context.batch(len(mean))
        self._placing: list[Step] = [*tracked.placing(context, context["reference"])]
        self._actions = [call for term in self.action.terms for call in context.bind(term)]
        self._acting = context.program(self._placing + self._actions)
        self._advancing = context.program(context.bind(tracked.advance_clock))
        self._counting = context.program(context.bind(tracked.count_to_finish), context["chosen"])
        self._bind_observations(hides_state, is_noisy)
        self.spec = EnvSpec(
            settings.observation_layout,
            self._columns["policy"].shape[1],
            settings.action_layout,
            *(mean, std, low, high),
            exogenous=self._find_exogenous(),
        )

    @property
    def hold_seconds(self) -> float:
        """Of the last frame of a clip that ends."""
        return float(self.context["hold"][0])

    @hold_seconds.setter
    def hold_seconds(self, seconds: float) -> None:
        self.context["hold"][0] = seconds

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        """Reference state initialization: on a random clip, at a random time."""
        clip_ids = self.scene.motions.draw(len(ids), rng)
        times = rng.random(len(ids)) * self.scene.motions.seconds[clip_ids]
        if time is not None:
            times[:] = time
        return self._start_at(ids, clip_ids, times, rng)

    def steps_to_finish(self, ids: Array) -> Array:
        self._choose(ids)
        self._counting.run()
        return np.array(self.context["steps_to_finish"][ids])

    def fall_bodies(self) -> Array:
        return self.scene.fall_bodies_by_clip[self.reference.clip_ids]

    def observe(self, state: Kinematics, ids: Array) -> Array:
        with self._showing(state, ids):
            self._observing.run()
        return np.ascontiguousarray(self._columns["policy"][ids])

    def observe_groups(self, state: Kinematics, ids: Array) -> dict[str, Array]:
        if self._groups:
            with self._showing(state, ids):
                self._observing_groups.run()
        groups = list(self._columns.items())[1:]
        return {name: np.ascontiguousarray(columns[ids]) for name, columns in groups}

    def targets(self, actions: Array) -> Array:
        self.context["actions"][:] = self._checked(actions)
        self._acting.run()
        return np.array(self.context.state.targets, float, order="C")

    def _checked(self, actions: Array) -> Array:
        return kinematics.checked(np.asarray(actions), *self.context["actions"].shape)

    def _choose(self, ids: Array) -> None:
        self.context["chosen"][:] = False
        self.context["chosen"][ids] = True

    def _showing(self, state: Kinematics, ids: Array) -> AbstractContextManager[None]:
        self._choose(ids)
        is_own = state is self.context.current
        return nullcontext() if is_own else self.context.state.showing(ids, state)

    def _bind_observations(self, hides_state: bool, is_noisy: bool) -> None:
        """`seen` has the policy's observation and then each group, as a row of experience does."""
        context, truth = self.context, self.observations + self.critic_observations
        lists = {"policy": self.observations, "critic": self.critic_observations}
        lists["state"] = [*truth, "pending_targets"] * hides_state
        sizes = {name: observed_size(context, names) for name, names in lists.items() if names}
        context.values["seen"] = seen = context.batch(sum(sizes.values()))
        parts = np.split(seen, np.cumsum(list(sizes.values()))[:-1], axis=1)
        self._columns = dict(zip(sizes, parts, strict=True))
        sensed, sensing = randomization.sensing(context) if is_noisy else (context["state"], [])
        self._observations = [*sensing, *observing(context, self.observations, parts[0], sensed)]
        self._groups = [
            step
            for name, columns in list(self._columns.items())[1:]
            for step in observing(context, lists[name], columns, context["state"])
        ]
        self._observing, self._observing_groups = (
            context.program(self._placing + steps, context["chosen"])
            for steps in (self._observations, self._groups)
        )

    def _find_exogenous(self) -> tuple[int, ...]:
        """The numbers of the true state that are the same whatever the character's own."""
        context, first, rng = self.context, np.arange(1), np.random.default_rng(0)
        names, character = self.observations + self.critic_observations, self.scene.character
        out, seen = context.batch(observed_size(context, names)), []
        steps = self._placing + observing(context, names, out, context["state"])
        program = context.program(steps, context["chosen"])
        turns, speeds = rng.normal(0.0, 1.0, (2, _TRIED_STATES, character.dof_count))
        poses = kinematics.displace(
            character, self.reference.at(first).pose[[0] * len(turns)], turns
        )
        states = kinematics.forward(character, poses, speeds)
        for index in range(_TRIED_STATES):
            with self._showing(states[index : index + 1], first):
                program.run()
            seen.append(out[0].copy())
        return tuple(np.flatnonzero((np.array(seen) == seen[0]).all(axis=0)).tolist())

    def _advance_reference(self, state: Kinematics) -> None:
        with self._showing(state, self.reference.everyone):
            self._advancing.run()

    def _start_at(
        self, ids: Array, clip_ids: Array, times: Array, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        headings = rng.uniform(-np.pi, np.pi, len(ids)) * self.settings.enable_rand_rot_reset
        self.reference.restart(ids, clip_ids, times, headings)
        start = self.reference.at(ids)
        return start.pose, start.velocity
