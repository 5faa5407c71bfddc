"""The interface of a task."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

import numpy as np

from env import terrain
from env.character.kinematics import Kinematics
from env.character.model import Body
from env.engines.base import PROP_SIZE, Variation
from env.scene import Mode, Scene
from env.settings import TaskSettings
from env.spec import Array, EnvSpec, InputError

Choice = TypeVar("Choice")


@dataclass(frozen=True)
class StepOutcome:
    """What one step came to. Every array is (envs,)."""

    rewards: Array  # in [0, 1]; the environment zeroes a fallen character's
    failed: Array  # a fall, or a failure of the task's own
    metrics: dict[str, Array] = field(default_factory=dict)  # `reward_*` are the reward's terms
    succeeded: Array | bool = False  # the task is done, which ends the episode


class Task(ABC):
    """What the character is to do. The environment owns the engine, falls, timers and pushes."""

    Settings: ClassVar[type[TaskSettings]] = TaskSettings  # its keys; subclass it for more
    spec: EnvSpec
    defaults: ClassVar[dict[str, Any]] = {}  # by key, where they differ from the usual ones
    prop: Body | None = None  # a loose body beside each character

    def __init__(self, scene: Scene, num_envs: int, mode: Mode) -> None:
        self.scene, self.num_envs, self.mode = scene, num_envs, mode
        self.settings: Any = scene.task  # its `Settings`
        # The environment keeps these up to date. Every `state` has its ground's level taken off.
        self.grounds = terrain.as_given(scene.physics, num_envs)
        self.props = np.zeros((num_envs, PROP_SIZE))  # a task may also change these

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

    def with_reflexes(self, actions: Array, state: Kinematics) -> Array:
        """The `actions` that `targets` is given, where the body adds some of its own."""
        return actions

    def observe_groups(self, state: Kinematics, ids: Array) -> dict[str, Array]:
        """As `observe`, by name, what networks other than the policy may read."""
        return {}

    def moments(self) -> Array | None:
        """As `VecEnv.moments`."""
        return None

    def fall_bodies(self) -> Array:
        """(joints,) or (envs, joints): whether the body's contact with the ground is a fall."""
        return self.scene.fall_bodies

    def variation(self, ids: Array, rng: np.random.Generator) -> Variation | None:
        """The physics of episodes just begun, if it is not the scene's."""
        return None

    def anneal(self, progress: float) -> None:  # noqa: B027
        """Hear the share of the training budget spent. Only a trainer calls this."""

    def root_wrenches(self, state: Kinematics) -> Array | None:
        """(envs, 6) a force and a torque on each root during the next step, if there is any."""
        return None

    def steps_to_finish(self, ids: Array) -> Array:
        """(ids,) steps after which episodes just begun have succeeded; infinite if never."""
        return np.full(len(ids), np.inf)


def choose(choices: Mapping[str, Choice], name: str, key: str) -> Choice:
    if name not in choices:
        raise InputError(f"--{key} {name} is not supported; the choices are: {', '.join(choices)}")
    return choices[name]
