"""What terms are given. A term is a function, and each of its parameters' names asks for something:
an array of the `State`, a key of the scene, or what some module chose to `provide` or `remember`.
"""

import inspect
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from env.character.kinematics import Kinematics
from env.character.model import REVOLUTE
from env.character.roles import roles
from env.engines.state import State
from env.math import lanes
from env.program import Call, Program, Step
from env.scene import Mode, Scene
from env.spec import Array

Provider = Callable[["Context"], Any]
_PROVIDERS: dict[str, Provider] = {}
_REMEMBERED: set[str] = set()


class Computed(NamedTuple):
    """A value that these calls bring up to date. They run before its first reader in a list."""

    value: Any
    calls: list[Call]


def provide(**providers: Provider) -> None:
    """Each is made once for an environment, when a term first asks for it."""
    assert not providers.keys() & _PROVIDERS.keys()
    _PROVIDERS.update(providers)


def remember(**providers: Provider) -> None:
    """Likewise for (envs, ...) arrays that last from step to step, and so belong in a snapshot."""
    provide(**providers)
    _REMEMBERED.update(providers)


class Context:
    per_character = "state", "remembered"

    def __init__(self, scene: Scene, count: int, mode: Mode) -> None:
        self.scene, self.count, self.mode = scene, count, mode
        self.character, self.step_seconds = scene.character, 1 / scene.physics.control_rate
        self.state = State(scene.character, scene.physics, count)
        self.current: Kinematics | None = None  # the last copy of the state that a task was handed
        self.values: dict[str, Any] = vars(self.state) | {"state": self.state.characters}

    def __getitem__(self, name: str) -> Any:
        if name not in self.values and name in _PROVIDERS:
            self.values[name] = _PROVIDERS[name](self)
        elif name not in self.values:  # a limit that is unset is infinite
            episode = self.scene.episode
            key = getattr(episode if hasattr(episode, name) else self.scene.task, name)
            self.values[name] = math.inf if key is None else float(key)
        value = self.values[name]
        return value.value if isinstance(value, Computed) else value

    def batch(self, *shape: int, fill: float = 0.0) -> Array:
        """(envs, *shape) float32, which a block can index."""
        made = lanes.batch(self.count, *shape)
        made[:] = fill
        return made

    @property
    def remembered(self) -> dict[str, Array]:
        return {name: self[name] for name in sorted(_REMEMBERED)}

    def bind(self, term: Callable[..., Any], into: Array | None = None, **given: Any) -> list[Call]:
        """The term's call, after those of what it reads. `given` has values in place of ours."""
        if isinstance(term, partial):
            return self.bind(term.func, into, **term.keywords | given)
        calls, arguments = list[Call](), []
        for name in list(inspect.signature(term).parameters)[1:]:
            arguments.append(given[name] if name in given else self[name])
            if name not in given and isinstance(self.values[name], Computed):
                calls += self.values[name].calls
        return [*calls, Call(term, *arguments, into=into)]

    def program(self, steps: Iterable[Step], where: Array | None = None) -> Program:
        return Program(self.count, only(where, steps))


def only(where: Array | None, steps: Iterable[Step]) -> list[Step]:
    """Each once, and if (envs,) flags are given, only `where` they are set."""
    return [
        step.only(where) if isinstance(step, Call) and where is not None else step
        for step in dict.fromkeys(steps)
    ]


provide(
    step_seconds=lambda c: c.step_seconds,
    links=lambda c: c.character.links,
    mass=lambda c: float(c.character.links["mass"].sum()),
    rest=lambda c: c.character.rest_pose(),
    ends=lambda c: c.character.end_effectors,
    hinges=lambda c: c["links"]["pose_start"][c["links"]["kind"] == REVOLUTE],  # in a pose
    feet=lambda c: roles(c.character).feet,
    roles=lambda c: roles(c.character),
    dofs=lambda c: c.batch(c.character.dof_count),  # scratch
    progress=lambda c: np.ones(1),  # of the phase's schedules, from 0 to 1. A trainer sets it.
    chosen=lambda c: np.zeros(c.count, bool),  # the characters that start, or are observed
    failed=lambda c: np.zeros(c.count, bool),  # in this step
)
remember(seeds=lambda c: np.random.SeedSequence(0).generate_state(c.count, np.uint64))
