"""The Python API. Keyword arguments are the command line's keys, and `None` leaves one unset."""

from __future__ import annotations

import math
import typing
from collections.abc import Callable, Collection, MutableMapping
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

from env.character.kinematics import Kinematics
from env.environment import CharacterEnv
from env.mdp.layouts import LAYOUTS
from env.mdp.rewards import SCORED
from env.mdp.terms import EVENTS, OBSERVATIONS, REWARDS, Event, Python, Reward
from env.scene import Mode, Scene
from env.settings import TaskSettings
from env.spec import Array, InputError, Settings
from env.tasks import TASKS
from env.tasks.base import Task
from kinemimic.commands import every_group
from kinemimic.commands import train as train_command
from kinemimic.config import layers, scenes
from kinemimic.config.agent_file import load_agent
from kinemimic.config.keys import announce_unread, choices, fields_of
from kinemimic.config.resolve import Groups, resolve
from kinemimic.config.settings import (
    SCENE_GROUPS,
    TRAIN_GROUPS,
    LaunchSettings,
    SeedSettings,
)
from kinemimic.config.values import Config
from kinemimic.config.words import from_keywords
from kinemimic.training import launch
from kinemimic.training.checks import check_trainable
from learning.distributed import transport
from learning.settings import AgentSettings

if TYPE_CHECKING:  # these import torch, which an environment does not need
    from kinemimic.evaluation.scoring import Evaluation
    from kinemimic.policy.policy import Policy
    from kinemimic.training.run import TrainingResult
    from learning.algorithms.base import Algorithm

Entry = TypeVar("Entry")
Term = Callable[[Kinematics, Kinematics], Array]  # of the simulated and the reference states
_ALGORITHMS = (
    "first_order",
    "ppo",
    "amp",
    "amp_first_order",
    "awr",
    "cacla",
    "reinforce",
    "world_model",
)
_BUILT_IN = frozenset({*SCORED, *TASKS, "kin_char", *_ALGORITHMS})
_OBSERVED, _EVENTS = frozenset(OBSERVATIONS), frozenset(EVENTS)


def make_env(num_envs: int = 1, mode: Mode = "train", **keys: Any) -> CharacterEnv:
    """A batch of characters, as the trainer steps it. With `model_files`, that policy's own."""
    config = _resolve(keys)
    seed = config.build(SeedSettings).rand_seed
    return open_env(_scene(config, mode), num_envs, mode, seed)


def train(**keys: Any) -> TrainingResult:
    """Run `kinemimic train`. Under mpiexec every rank must call this, and all get its result."""
    try:
        with launch.agreeing_on_input():
            config = _resolve(keys, TRAIN_GROUPS)
            wanted, ranks = config.build(LaunchSettings).num_workers, transport.launcher_size()
            launch.refuse_unlinked_tasks(wanted)
            if wanted not in (None, "auto", ranks):
                raise InputError(
                    f"num_workers is {wanted}, but a script cannot start ranks; "
                    f"run it as: mpiexec -n {wanted} python SCRIPT.py"
                )
        return transport.connect().broadcast(train_command.train(config))
    except (launch.SharedInputError, transport.LauncherMismatchError):
        raise
    except BaseException:
        launch.end_other_ranks()  # were the caller to catch this, they would wait for ever
        raise


def load_policy(path: str | PathLike[str], **keys: Any) -> Policy:
    """A policy file, a run's folder or a DeepMimic checkpoint. `keys` change its scene."""
    from kinemimic.config import policies

    return policies.load_policy(_resolve({**keys, "model_files": path}))


def evaluate(policy: Policy, episodes: int = 32, rand_seed: int = 0) -> Evaluation:
    """The scores that `kinemimic eval` gives."""
    from kinemimic.evaluation import scoring

    if episodes < 1:
        raise InputError(f"episodes is {episodes}, but must be at least 1")
    return scoring.evaluate(policy, episodes, rand_seed)


def register_reward(name: str, term: Term, weight: float) -> None:
    """Offer `rewards=["+name"]`: `term(state, reference)` gives (envs,) values in [0, 1].

    The training reward becomes the weighted mean of all terms; DeepMimic's five weigh 1 together.
    """
    if not 0 < weight < math.inf:
        raise InputError(f"the weight of {name} is {weight}, but must be above 0")
    _register(REWARDS, name, Reward(Python(name, term), weight))


def register_observation(name: str, term: Term) -> None:
    """Offer `observation_layout="+name"`: `term(state, reference)` gives (envs, size) values.

    A policy that observes it loads only where it is registered.
    """
    _register(OBSERVATIONS, name, Python(name, term), {*LAYOUTS, *_OBSERVED})


def register_event(name: str, event: Callable[[CharacterEnv], None]) -> None:
    """Offer `events=["+name"]`: `event(env)` is called before each step of training."""
    _register(EVENTS, name, Event(before_step=[Python(name, event)]), _EVENTS)


def register_task(name: str, task: type[Task]) -> None:
    """Offer `scene=name`. A policy trained on it loads only where it is registered."""
    _register(TASKS, name, _checked(name, task, Task, TaskSettings))


def register_algorithm(name: str, algorithm: type[Algorithm]) -> None:
    """Offer `algorithm=name`."""
    from learning.algorithms import ALGORITHMS, Algorithm

    _register(ALGORITHMS, name, _checked(name, algorithm, Algorithm, AgentSettings))


def make_scene(keys: dict[str, Any], mode: Mode = "train") -> Scene:
    return _scene(_resolve(keys), mode)


def open_env(scene: Scene, num_envs: int, mode: Mode, seed: int | None) -> CharacterEnv:
    if mode not in typing.get_args(Mode):
        raise InputError(f"mode is {mode!r}; the choices are: {', '.join(typing.get_args(Mode))}")
    if num_envs < 1:
        raise InputError(f"num_envs is {num_envs}, but must be at least 1")
    return CharacterEnv(scene, num_envs, mode, seed)


def _scene(config: Config, mode: Mode) -> Scene:
    if "model_files" not in config:
        scene, _ = layers.merge(config, agent=load_agent(config))
    else:
        from kinemimic.config import policies, starts

        if mode != "train" or "motion_file" not in config:
            return policies.load_policy(config).scene
        start, config, file, stored = starts.as_a_start(config)  # as a run on those clips
        scene, _ = layers.merge(config, stored, file)
        policies.refuse_misfits(start, policies.find_misfits(start, scene), config)
    announce_unread(config, scene.task)
    scene = scenes.on_an_installed_engine(scene, config)
    check_trainable(scene)
    return scene


def _resolve(keys: dict[str, Any], groups: Groups = SCENE_GROUPS) -> Config:
    """An arg file may hold any command's keys; the keywords, only those of `groups`."""
    return resolve(from_keywords(keys), groups, every_group)


def _checked(name: str, given: Any, base: type, group: type[Settings]) -> Any:
    """A user's task or algorithm, whose keys are to join those of `group`."""
    if not (isinstance(given, type) and issubclass(given, base)):
        raise TypeError(f"expected a subclass of kinemimic.{base.__name__}, got {given!r}")
    own, others = given.Settings, choices(group)  # type: ignore[attr-defined]
    if not (isinstance(own, type) and issubclass(own, group)):
        raise TypeError(f"{given.__name__}.Settings must be a subclass of {base.__name__}.Settings")
    taken = fields_of([each for each in every_group() if each is not group])
    for key, field in own.model_fields.items():
        rivals = [each.model_fields.get(key, field) for n, each in others.items() if n != name]
        if key in taken or any(each.annotation != field.annotation for each in rivals):
            raise InputError(f"{name} cannot have the key {key}, which has another meaning")
    return given


def _register(
    registry: MutableMapping[str, Entry],
    name: str,
    entry: Entry,
    taken: Collection[str] = _BUILT_IN,
) -> None:
    """A name of the user's may be registered again, as when a notebook's cell is rerun."""
    if name in taken or not name.isidentifier():
        raise InputError(f"{name!r} cannot be registered: give one word that is not built in")
    registry[name] = entry
