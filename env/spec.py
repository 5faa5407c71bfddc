"""The contract between environments and learners: all that `learning` knows of them."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Annotated, Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Array = NDArray[Any]
Names = tuple[str, ...]
log = logging.getLogger("kinemimic")  # notices and progress, from every layer

Value = TypeVar("Value")
# The type of a key that a resumed run must keep: its weights or best score depend on it.
Fixed = Annotated[Value, "fixed"]


class InputError(ValueError):
    """A user's file or setting is wrong. The message names the cause and the remedy."""


class RunError(RuntimeError):
    """A run cannot go on, for a cause that the message explains without a traceback."""


def choose(choices: Mapping[str, Value], name: str, key: str) -> Value:
    if name not in choices:
        raise InputError(f"--{key} {name} is not supported; the choices are: {', '.join(choices)}")
    return choices[name]


class Settings(BaseModel):
    """A frozen group of validated keys. A field's docstring is its line in `--help`."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        protected_namespaces=(),
        defer_build=True,
    )

    def check_order(self, *ranges: tuple[str, str]) -> None:
        """For a validator: each pair of keys is a lower and an upper bound, where both are set."""
        for low, high in ranges:
            bounds = getattr(self, low), getattr(self, high)
            if None not in bounds and bounds[0] > bounds[1]:
                raise ValueError(f"--{low} ({bounds[0]}) is above --{high} ({bounds[1]})")


class Done(IntEnum):
    """How a step left its episode."""

    RUNNING = 0
    FAILED = 1
    SUCCEEDED = 2
    TIMED_OUT = 3


@dataclass(frozen=True)
class ObservationGroup:
    """Numbers that are observed beside the policy's own, for other networks to read.

    The critic reads the group `critic`, where there is one. The group `state` is the true state:
    the observation and any group `critic`, without noise, then whatever else decides the next step.
    Without it, those two are the state.
    """

    size: int
    # (count, size) of the reference motion. Offset-scale is fitted to these, else to experience.
    sample: Callable[[int, np.random.Generator], Array] | None = None


@dataclass(frozen=True)
class EnvSpec:
    """What a policy must match. Layout names are stored with every policy."""

    observation_layout: str
    observation_size: int
    action_layout: str
    action_mean: Array  # (actions,) action = mean + std * network output
    action_std: Array  # (actions,)
    action_low: Array  # (actions,) advisory: environments accept actions past the bounds
    action_high: Array  # (actions,)
    goal_size: int = 0  # of the numbers that end an observation
    groups: Mapping[str, ObservationGroup] = field(default_factory=dict)
    has_task_reward: bool = True  # else rewards only report progress, and teach nothing
    exogenous: tuple[int, ...] = ()  # the numbers of the true state that no action can change

    @property
    def action_size(self) -> int:
        return len(self.action_mean)

    @property
    def state_size(self) -> int:
        sizes = {name: group.size for name, group in self.groups.items()}
        return sizes.get("state", self.observation_size + sizes.get("critic", 0))

    @property
    def endogenous(self) -> Array:
        """The other numbers of the true state, in order."""
        return np.setdiff1d(np.arange(self.state_size), self.exogenous)


@dataclass(frozen=True)
class Step:
    """One control step of every environment in a batch.

    An environment whose simulation blew up reports `FAILED` with a NaN reward.
    """

    observations: Array  # (envs, observations) float32; at an episode's end, its real last state
    rewards: Array  # (envs,) in [0, 1]
    done: Array  # (envs,) values of `Done`
    steps_left: Array  # (envs,) steps that the episode could still last, were it not to fail
    metrics: dict[str, Array] = field(default_factory=dict)  # each (envs,)
    engine_seconds: float = 0.0  # the part of the call spent in the physics engine
    groups: dict[str, Array] = field(default_factory=dict)  # (envs, size), as `observations`
    demonstration: Array | None = None  # (envs, actions) of a teacher in the agent's place


class Perceptron(NamedTuple):
    """A policy's mean action, for an environment to compute itself."""

    offset: Array  # (observations,) its input is (observation + offset) * scale
    scale: Array
    layers: Sequence[tuple[Array, Array]]  # (outputs, inputs) weights and (outputs,) biases
    activation: str  # after all but the last: relu, leaky_relu (of slope 0.1), elu or silu


class Trajectory(NamedTuple):
    """Room for some steps of every environment.

    A step's first row is what it met and did. Its second is what it led to, and is filled only at
    the end of an episode or of the steps. A row starts with the observation and then the groups.
    """

    rows: Array  # (envs, steps, 2, width) float32
    done: Array  # (envs, steps) values of `Done`
    action: int  # the first of its columns. They hold noise, to which the mean action is added.
    reward: int  # its column


class Totals(NamedTuple):
    """Over a trajectory."""

    metrics: dict[str, float]
    seconds: dict[str, float]  # of "simulate", "observe", "infer" and "batch"


class VecEnv(ABC):
    """A batch of environments that step together and never reset by themselves."""

    spec: EnvSpec
    num_envs: int
    rng: np.random.Generator  # the source of all randomness; assign a new one to reseed
    can_roll_out = False

    @abstractmethod
    def reset(self, ids: Array | None = None) -> Array:
        """Start new episodes in `ids` (default: all) and return their observations."""

    @abstractmethod
    def step(self, actions: Array) -> Step:
        """Apply (envs, actions) for one control step."""

    def roll_out(self, policy: Perceptron, trajectory: Trajectory) -> Totals:
        """If it `can_roll_out`: act, step and start ended episodes again, all in compiled code."""
        raise NotImplementedError

    def observe_groups(self, ids: Array) -> dict[str, Array]:
        """(ids, size) of each of the spec's groups, as things stand."""
        return {}

    def motion_times(self) -> Array | None:
        """(envs, 2) the clip that each follows, and the seconds into it, if they follow any."""
        return None

    def anneal(self, samples: int, progress: float = 1.0) -> None:  # noqa: B027
        """Hear the run's samples and the share of its budget spent, for schedules of its own."""

    def close(self) -> None:  # noqa: B027
        """Free the simulator."""
