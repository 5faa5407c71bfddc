"""The Python API. Keyword arguments are the command line's keys, and `None` leaves one unset."""

from __future__ import annotations

import math
import time
import typing
from collections.abc import Collection, MutableMapping
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeVar

from env.character_env import TASKS, CharacterEnv
from env.scene import Mode, Scene
from env.spec import InputError
from env.tasks import reward
from env.tasks.base import Task
from kinemimic import cli
from kinemimic.config import deepmimic_keys, scenes
from kinemimic.config.agent_file import load_agent
from kinemimic.config.settings import SCENE_GROUPS, LaunchSettings, SeedSettings
from kinemimic.config.words import Arguments
from kinemimic.training import launch
from learning.distributed import transport

if TYPE_CHECKING:  # these import torch, which an environment does not need
    from kinemimic.config.policies import Policy
    from kinemimic.evaluation.scoring import Evaluation
    from kinemimic.training.run import TrainingResult
    from learning.algorithms.base import Algorithm

Entry = TypeVar("Entry")
_SCENE_KEYS = {"arg_file", *(key for group in SCENE_GROUPS for key in group.model_fields)}
_BUILT_IN = frozenset(
    {*reward.WEIGHTS, *TASKS, "kin_char", "ppo", "amp", "awr", "cacla", "reinforce"}
)


def make_env(num_envs: int = 1, mode: Mode = "train", **keys: Any) -> CharacterEnv:
    """A batch of characters, as the trainer steps it. With `model_files`, that policy's own."""
    arguments = _arguments(keys, _SCENE_KEYS)
    seed = arguments.build(SeedSettings).rand_seed
    return open_env(_scene(arguments), num_envs, mode, seed)


def train(**keys: Any) -> TrainingResult:
    """Run `kinemimic train`. Under mpiexec every rank must call this, and all get its result."""
    started = time.monotonic()
    from kinemimic.training import run

    try:
        with launch.agreeing_on_input():
            arguments = _arguments(keys, cli.keys_read_by("train") - {"quiet", "train_agents"})
            wanted, ranks = arguments.build(LaunchSettings).num_workers, transport.launcher_size()
            launch.refuse_unlinked_tasks(wanted)
            if wanted not in (None, "auto", ranks):
                raise InputError(
                    f"num_workers is {wanted}, but a script cannot start ranks; "
                    f"run it as: mpiexec -n {wanted} python SCRIPT.py"
                )
        return transport.connect().broadcast(run.train(arguments, started))
    except (launch.SharedInputError, transport.LauncherMismatchError):
        raise
    except BaseException:
        launch.end_other_ranks()  # were the caller to catch this, they would wait for ever
        raise


def load_policy(path: str | PathLike[str], **keys: Any) -> Policy:
    """A policy file, a run's folder or a DeepMimic checkpoint. `keys` change its scene."""
    from kinemimic.config import policies

    return policies.load_policy(_arguments({**keys, "model_files": path}, _SCENE_KEYS))


def evaluate(policy: Policy, episodes: int = 32, rand_seed: int = 0) -> Evaluation:
    """The scores that `kinemimic eval` gives."""
    from kinemimic.evaluation import scoring

    if episodes < 1:
        raise InputError(f"episodes is {episodes}, but must be at least 1")
    return scoring.evaluate(policy, episodes, rand_seed)


def register_reward(name: str, term: reward.RewardTerm, weight: float) -> None:
    """Offer `extra_rewards=[name]`: `term(state, reference)` gives (envs,) values in [0, 1].

    The training reward becomes the weighted mean of all terms; DeepMimic's five weigh 1 together.
    """
    if not 0 < weight < math.inf:
        raise InputError(f"the weight of {name} is {weight}, but must be above 0")
    _register(reward.EXTRA_TERMS, name, (weight, term))


def register_task(name: str, task: type[Task]) -> None:
    """Offer `scene=name`. A policy trained on it loads only where it is registered."""
    _register(TASKS, name, _subclass(task, Task))


def register_algorithm(name: str, algorithm: type[Algorithm]) -> None:
    """Offer `algorithm=name`."""
    from learning.algorithms import ALGORITHMS, Algorithm

    _register(ALGORITHMS, name, _subclass(algorithm, Algorithm))


def make_scene(keys: dict[str, Any]) -> Scene:
    return _scene(_arguments(keys, _SCENE_KEYS))


def open_env(scene: Scene, num_envs: int, mode: Mode, seed: int | None) -> CharacterEnv:
    if mode not in typing.get_args(Mode):
        raise InputError(f"mode is {mode!r}; the choices are: {', '.join(typing.get_args(Mode))}")
    if num_envs < 1:
        raise InputError(f"num_envs is {num_envs}, but must be at least 1")
    return CharacterEnv(scene, num_envs, mode, seed)


def _scene(arguments: Arguments) -> Scene:
    if "model_files" in arguments:
        from kinemimic.config import policies

        return policies.load_policy(arguments).scene
    scene = scenes.build_scene(arguments, None, load_agent(arguments))
    scene = scenes.on_an_installed_engine(scene, arguments)
    scenes.check_trainable(scene)
    return scene


def _arguments(keywords: dict[str, Any], read: Collection[str]) -> Arguments:
    """An arg file may hold any command's keys; the keywords, only those `read`."""
    arguments = Arguments.from_keywords(keywords)
    deepmimic_keys.screen(arguments)
    from_file = [key for key in arguments.given if not arguments.on_command_line(key)]
    arguments.without(from_file).reject_unknown({*read, *deepmimic_keys.IDLE_KEYS})
    arguments.reject_unknown(cli.known_keys())
    deepmimic_keys.announce_idle(arguments, read)
    return arguments


def _subclass(given: Entry, base: type) -> Entry:
    if not (isinstance(given, type) and issubclass(given, base)):
        raise TypeError(f"expected a subclass of kinemimic.{base.__name__}, got {given!r}")
    return given


def _register(registry: MutableMapping[str, Entry], name: str, entry: Entry) -> None:
    """A name of the user's may be registered again, as when a notebook's cell is rerun."""
    if name in _BUILT_IN or not name.isidentifier():
        raise InputError(f"{name!r} cannot be registered: give one word that is not built in")
    registry[name] = entry
