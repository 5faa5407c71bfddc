"""The interface of a task."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from env.character.kinematics import Kinematics
from env.character.model import Body
from env.mdp import episodes  # noqa: F401  # Tasks read what it provides, with no environment too.
from env.mdp.context import Context
from env.program import Step
from env.scene import Mode, Scene
from env.settings import TaskSettings
from env.spec import Array, EnvSpec, Names


@dataclass(frozen=True)
class StepOutcome:
    """What one step came to. Every array is (envs,)."""

    rewards: Array  # in [0, 1]; the environment zeroes a fallen character's
    failed: Array  # a fall, or a failure of the task's own
    metrics: dict[str, Array] = field(default_factory=dict)  # `reward_*` are the reward's terms
    succeeded: Array | bool = False  # the task is done, which ends the episode


class Loop(NamedTuple):
    act: list[Step]  # from the actions to the targets and wrenches
    judge: list[Step]  # from the engine's step to `rewards`, `failed` and the metrics
    start: list[Step]  # of those that are chosen
    observe: list[Step]
    observe_judged: list[Step]  # the same, less what judging has done
    metric_names: list[str]


class Task(ABC):
    """What the character is to do. The environment owns the engine, falls, timers and pushes."""

    Settings: ClassVar[type[TaskSettings]] = TaskSettings  # its keys; subclass it for more
    spec: EnvSpec
    defaults: ClassVar[dict[str, Any]] = {}  # by key, where they differ from the usual ones
    prop: Body | None = None  # a loose body beside each character
    per_character: Names = ("context",)  # a snapshot has these attributes

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        self.scene, self.num_envs, self.mode = scene, num_envs, mode
        self.settings: Any = scene.task  # its `Settings`
        self.context = Context(scene, num_envs, mode)
        # These are the engine's own. Every `state` has its ground's level taken off.
        self.grounds, self.props = self.context.state.grounds, self.context.state.props

    @abstractmethod
    def start(
        self, ids: Array, rng: np.random.Generator, time: float | None = None
    ) -> tuple[Array, Array]:
        """Begin episodes, at `time` in the clip if given; return their poses and velocities."""

    @abstractmethod
    def observe(self, state: Kinematics, ids: Array) -> Array:
        """(ids, observations), given the `state` of just those characters."""

    @abstractmethod
    def targets(self, actions: Array) -> Array:
        """(envs, pose) the PD targets for the next step."""

    @abstractmethod
    def advance(self, state: Kinematics, fallen: Array) -> StepOutcome:
        """Move on by one control step, and score the `state` that it led to."""

    def observe_groups(self, state: Kinematics, ids: Array) -> dict[str, Array]:
        """As `observe`, by name, what networks other than the policy may read."""
        return {}

    def motion_times(self) -> Array | None:
        """As `VecEnv.motion_times`."""
        return None

    def fall_bodies(self) -> Array:
        """(joints,) or (envs, joints): whether the body's contact with the ground is a fall."""
        return self.scene.fall_bodies

    def anneal(self, progress: float) -> None:
        """Hear the share of the training budget spent. Only a trainer calls this."""
        self.context["progress"][0] = progress

    def before_step(self) -> None:  # noqa: B027
        """Hear that the targets are set, and that the engine is about to step."""

    @property
    def loop(self) -> Loop | None:
        """Its hooks as lists of calls, if they do nothing but run those."""
        return None

    def steps_to_finish(self, ids: Array) -> Array:
        """(ids,) steps after which episodes just begun have succeeded; infinite if never."""
        return np.full(len(ids), np.inf)
