"""The kinds of term, each with its table of names, and how a list of names becomes calls.

Built-in terms are compiled, for every engine. A user's is a Python function on `Kinematics`.
"""

import inspect
import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from env.character.kinematics import States
from env.compiling import inline
from env.math import lanes
from env.mdp.context import Context
from env.program import Program, Step
from env.spec import Array, InputError, choose

Function = TypeVar("Function", bound=Callable[..., Any])
Term = TypeVar("Term")
_MOST_PER_JOINT = 256  # numbers that a built-in observation may write


class Python(NamedTuple):
    """A user's term. It is called once for the whole batch, between the compiled ones."""

    name: str
    function: Callable[..., Any]

    def values(self, context: Context, of: States, shape: tuple[int, ...] | None) -> Array:
        """What it makes of the simulated and the reference states: (envs, size) if no `shape`."""
        state, reference = context.state.kinematics(of=of), context["tracked"].state
        values = np.asarray(self.function(state, reference))
        is_table = values.ndim == 2 and len(values) == context.count
        if values.dtype.kind not in "biuf" or not (values.shape == shape if shape else is_table):
            given = f"the shape {values.shape}" if values.dtype.kind in "biuf" else "no numbers"
            each = "one number" if shape and len(shape) == 1 else "a row of one size"
            raise InputError(
                f"the term {self.name} gave {given}, but must give {each} for each character: "
                f"{shape or f'({context.count}, size)'}"
            )
        return values

    def storing(self, context: Context, of: States, into: Array) -> Step:
        def store() -> None:
            into[:] = self.values(context, of, into.shape)

        return store


class Reward(NamedTuple):
    """One with a weight joins the weighted mean. The others then change that `reward`, in turn."""

    function: Callable[..., Any] | Python
    weight: float | None = None


class Event(NamedTuple):
    """What it does as an episode starts, before the engine's step, and once that is judged."""

    on_start: Sequence[Callable[..., Any]] = ()
    before_step: Sequence[Callable[..., Any] | Python] = ()
    after_step: Sequence[Callable[..., Any]] = ()


OBSERVATIONS: dict[str, Callable[..., int] | Python] = {}  # each fills `out`, and gives its size
REWARDS: dict[str, Reward] = {}
TERMINATIONS: dict[str, Callable[..., bool]] = {}
EVENTS: dict[str, Event] = {}
START_SAMPLERS: dict[str, Event] = {}


def observation(function: Function) -> Function:
    OBSERVATIONS[function.__name__] = function
    return inline(function)  # so that another can call it


def reward(weight: float | None = None) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        REWARDS[function.__name__] = Reward(function, weight)
        return function

    return register


def termination(function: Function) -> Function:
    TERMINATIONS[function.__name__] = function
    return function


def listed(
    entries: Iterable[str], table: Mapping[str, Term], key: str
) -> Iterator[tuple[str, Term, float | None]]:
    """Each entry is `name` or `name=number`. A number of 0 leaves the term out."""
    for name, text in dict(entry.partition("=")[::2] for entry in entries).items():
        term = choose(table, name, key)
        try:
            number = float(text) if text else None
        except ValueError:
            number = math.nan
        if number is not None and not 0 <= number < math.inf:
            raise InputError(f"--{key} {name}={text}: expected a number, of at least 0")
        if number and not _takes_a_number(term):
            raise InputError(f"--{key} {name}={text}: it takes no number but 0, which removes it")
        if number != 0:
            yield name, term, number


def _takes_a_number(term: Any) -> bool:
    if isinstance(term, Event):
        compiled = [each for hook in term for each in hook if not isinstance(each, Python)]
        return any("strength" in inspect.signature(each).parameters for each in compiled)
    return isinstance(term, Reward) and term.weight is not None


def observing(context: Context, names: Sequence[str], out: Array, of: States) -> list[Step]:
    """What fills (envs, `observed_size`) `out`, from the states `of` the characters."""
    steps, at = list[Step](), 0
    for name in names:
        term, columns = OBSERVATIONS[name], out[:, at : (at := at + observed_size(context, [name]))]
        if isinstance(term, Python):
            steps.append(term.storing(context, of, columns))
        else:
            steps += context.bind(term, out=columns, state=of)
    return steps


def observed_size(context: Context, names: Sequence[str]) -> int:
    """Each is tried once, on the first character."""
    for name in names:
        if (key := f"size of {name}") in context.values:
            continue
        if isinstance(term := OBSERVATIONS[name], Python):
            context.values[key] = term.values(context, context["state"], None).shape[1]
        else:
            room = lanes.batch(1, _MOST_PER_JOINT * len(context.character.joints))
            context.values[key] = Program(1, context.bind(term, out=room)).run()
    return sum(context.values[f"size of {name}"] for name in names)


def hooks(context: Context, events: Iterable[tuple[Event, float]], name: str) -> list[Step]:
    """One of the hooks of each event, at its strength. A user's is given the environment."""
    steps = list[Step]()
    for event, strength in events:
        for term in getattr(event, name):
            if isinstance(term, Python):
                steps.append(lambda call=term.function: call(context["environment"]))  # type: ignore[misc]
            else:
                steps += context.bind(term, strength=strength)
    return steps
