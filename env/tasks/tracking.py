"""The task of tracking a clip. It holds lists of terms, and knows nothing of what they do."""

from dataclasses import replace
from functools import cached_property, lru_cache, partial
from inspect import isfunction
from typing import Any, ClassVar

import numpy as np

from env.character.kinematics import Kinematics
from env.mdp import (  # noqa: F401
    assistive_force,
    foot_slip,
    metrics,
    rewards,
    sampling,
    terminations,
    terms,
    tracked,
    wear,
)
from env.mdp.context import only
from env.mdp.robot_layouts import WITH_ESTIMATOR
from env.mdp.terms import EVENTS, REWARDS, START_SAMPLERS, TERMINATIONS, Python, Reward, listed
from env.motion.augmentation import augmented
from env.program import Call, Program, Step
from env.scene import Mode, Scene
from env.spec import Array, InputError, Names, choose
from env.tasks.base import Loop, StepOutcome, Task
from env.tasks.clip_task import ClipTask
from env.tasks.sequencer import Sequencer, skill_graph
from env.tasks.tracking_settings import TrackingSettings

# A subclass that overrides one of these has work to do in Python.
_HOOKS = [name for name, each in vars(Task).items() if isfunction(each) and name != "__init__"]


@lru_cache(maxsize=1)
def _augmented(scene: Scene) -> tuple[Scene, int]:
    """With so many copies of each clip."""
    sets = augmented(scene.character, scene.clips, scene.has_leads)
    return replace(scene, clips=sum(sets, ())), len(sets)


class Tracking(ClipTask):
    """Starts on the reference, and rewards staying on it.

    Training has the lists that its keys name. A score has DeepMimic's reward, and none of the rest.
    """

    Settings = TrackingSettings
    settings: TrackingSettings
    per_character: Names = ("sequencer",)
    score_metrics: ClassVar[tuple[Any, ...]] = ()

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        keys, is_training, graph, copies = scene.task, mode == "train", None, 1
        assert isinstance(keys, TrackingSettings)
        if keys.change_seconds and mode != "test":
            graph = skill_graph(scene, is_training)
        elif keys.library and is_training:
            scene, copies = _augmented(scene)
        # A stored policy plays where the terms that only trained it are not registered.
        named = {e.partition("=")[0] for e in keys.events if not e.endswith("=0")}
        self.events = list(listed(keys.events if is_training else (), EVENTS, "events"))
        super().__init__(
            graph.scene if graph else scene,
            num_envs,
            mode,
            keys.critic_observations,
            hides_state=bool(named & {"sensor_noise", "action_delay"}),
            is_noisy=is_training and "sensor_noise" in named and keys.randomization > 0,
        )
        context = self.context
        context.values |= {"copies": copies, "events": [name for name, *_ in self.events]}
        self.rewards = list(
            listed(keys.rewards if is_training else rewards.SCORED, REWARDS, "rewards")
        )
        self.rewards += listed(keys.extra_rewards if is_training else (), REWARDS, "extra_rewards")
        names = keys.terminations if is_training else ()
        self.terminations = [term for _, term, _ in listed(names, TERMINATIONS, "terminations")]
        self.start_sampler = choose(START_SAMPLERS, keys.start_sampler, "start_sampler")
        self.sequencer = Sequencer(graph, context, is_training) if graph else None
        self.hold_seconds = keys.hold_end_frame if mode != "test" else 0.0
        if graph:  # there is always something to do next
            self.hold_seconds = np.inf
        self._bind()
        size = self.observe(self.reference.state, self.reference.everyone).shape[1]
        if size != self.spec.observation_size:  # a subclass observes more
            self.spec = replace(self.spec, observation_size=size, exogenous=())

    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        sequencer, is_drawn = self.sequencer, self.mode == "train" and time is None
        self._choose(ids)
        if is_drawn:
            self._drawing.run()
        elif sequencer and self.mode != "train":
            first = np.full(len(ids), sequencer.acts[0].clip if sequencer.acts else 0)
            self._start_at(ids, first, np.full(len(ids), time or 0.0), rng)
        else:
            super().start(ids, rng, time)
        self._starting.run()
        pose, velocity = self.context.state.read(ids)
        if sequencer:
            sequencer.restart(ids, pose, velocity, rng, may_topple=is_drawn)
        return pose, velocity

    def targets(self, actions: Array) -> Array:
        if self.sequencer and self.mode == "play":
            actions = self.sequencer.steadied(self._checked(actions))
        return super().targets(actions)

    def before_step(self) -> None:
        self._before_step.run()

    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        context = self.context
        context["failed"][:] = fallen
        with self._showing(state, self.reference.everyone):
            self._judging.run()
        failed, figures = context["failed"].copy(), np.array(context["figures"].T, float)
        if self.sequencer:
            self.sequencer.advance(state.pose, failed)
        named = dict(zip(self.metric_names, figures, strict=True))
        return StepOutcome(context["rewards"].copy(), failed, named)

    def motion_times(self) -> Array:
        return np.column_stack([self.reference.clip_ids, self.reference.times])

    def shaped(self, scores: Array) -> Array:
        """(envs,) the last step's rewards under the shaping that has no schedule or memory."""
        self.context["reward"][:] = scores
        self._shaping.run()
        return np.array(self.context["reward"], float)

    @cached_property
    def loop(self) -> Loop | None:
        own = all(getattr(type(self), name) is getattr(Tracking, name) for name in _HOOKS)
        if self.sequencer or not own:
            return None
        context = self.context
        observing = self._placing + only(None, self._observations + self._groups)
        return Loop(
            [*self._actions, *self._before_step.steps[len(self._placing) :]],
            [*context.bind(terminations.fall), *self._judging.steps],
            [*self._drawing.steps, *self._starting.steps, *self._counting.steps],
            observing,
            observing[len(self._placing) :],
            self.metric_names,
        )

    @cached_property
    def _shaping(self) -> Program:
        own = [REWARDS[name] for name in ("balance", "limbs") if name in self.settings.rewards]
        return self.context.program(self._shape(own))

    def _bind(self) -> None:
        context, chosen, failed = self.context, self.context["chosen"], self.context["failed"]
        events = [(event, strength or 1.0) for _, event, strength in self.events]
        sampler = [(self.start_sampler, 1.0)] * (self.mode == "train")
        hooks = partial(terms.hooks, context)
        self._drawing = context.program(hooks(sampler, "on_start"), chosen)
        starting = context.bind(sampling.take_reference_state) + hooks(events, "on_start")
        self._starting = context.program(starting, chosen)
        before = hooks(events, "before_step")
        self._before_step = context.program(self._placing * bool(before) + before)
        judging = [*context.bind(tracked.advance_clock), *self._placing, *self._score()]
        for term in terminations.turned_over, *self.terminations:
            judging += context.bind(term, failed)
        self._judging = context.program(judging + hooks(events + sampler, "after_step"))

    def _score(self) -> list[Step]:
        """What fills `figures`, a column for each of `metric_names`, and then `rewards`."""
        context, steps = self.context, list[Step]()
        weighted = {name: (term, w or term.weight) for name, term, w in self.rewards if term.weight}
        if not weighted:
            raise InputError("--rewards needs a term that has a weight, such as pose")
        more = metrics.joint_error_cm, *self.score_metrics * (self.mode != "train")
        self.metric_names = [f"reward_{name}" for name in weighted] + [m.__name__ for m in more]
        context.values["figures"] = figures = context.batch(len(self.metric_names))
        functions = [term.function for term, _ in weighted.values()] + list(more)
        for function, column in zip(functions, figures.T, strict=True):
            if isinstance(function, Python):
                steps.append(function.storing(context, context["state"], column))
            else:
                steps += context.bind(function, column)
        weights = np.array([weight for _, weight in weighted.values()])
        steps.append(
            Call(rewards.weighted_mean, figures, weights / weights.sum(), into=context["reward"])
        )
        shaping = self._shape([term for _, term, _ in self.rewards if not term.weight])
        return steps + shaping + context.bind(rewards.pay)

    def _shape(self, shaping: list[Reward]) -> list[Step]:
        context = self.context
        functions = [term.function for term in shaping if not isinstance(term.function, Python)]
        return [call for each in functions for call in context.bind(each, context["reward"])]


class RobotTracking(Tracking):
    """With a robot's lists: the policy sees what sensors give, and the critic the truth."""

    score_metrics = metrics.joint_error_rad, metrics.speed_product, metrics.speed_square
    defaults: ClassVar[dict[str, Any]] = {
        "observation_layout": WITH_ESTIMATOR,
        "action_layout": "robot_clipped",
        "critic_observations": (
            *("sensed_errors", "estimated_errors", "foot_clearances"),
            *("drawn_physics", "drawn_centre"),
        ),
        "rewards": (
            *(*rewards.SCORED, "balance", "limbs", "path", "foot_slip"),
            *("hinge_angles", "joint_limits", "motor_limits", "impacts", "self_contact"),
        ),
        "events": (
            *("start_offset", "assistive_force", "warm_up"),
            *("physics", "joint_damping", "centre_of_mass", "encoder_offsets", "action_delay=2"),
            *("sensor_noise", "estimator_noise", "root_pushes", "turning_pushes"),
        ),
    }


Imitate = Tracking  # as the Python API names it
