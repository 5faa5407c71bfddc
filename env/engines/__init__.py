"""Physics engines behind one batched interface."""

from __future__ import annotations

import importlib.util
import math
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

from env.settings import EngineName, PhysicsSettings
from env.spec import InputError

if TYPE_CHECKING:
    from env.character.model import Character
    from env.engines.base import Engine
    from env.engines.state import State

HOW_TO_GET_PYBULLET = (  # the one engine that may be absent
    'in a clone, run: pip install ".[pybullet]", which needs a C++ compiler, or: '
    "conda install -c conda-forge pybullet"
)


_CORES = ContextVar("cores", default=1)
_LEAST_SHARD = 4  # characters; fewer are not worth a process


@contextmanager
def on_cores(count: int) -> Iterator[None]:
    """PyBullet and MuJoCo engines that are made within share their characters among so many."""
    token = _CORES.set(count)
    try:
        yield
    finally:
        _CORES.reset(token)


def is_installed(name: EngineName) -> bool:
    return name == "simd" or importlib.util.find_spec(name) is not None


def require(name: EngineName) -> None:
    if not is_installed(name):
        raise InputError(f"the {name} engine is not installed; {HOW_TO_GET_PYBULLET}")


def obstacle(character: Character, physics: PhysicsSettings) -> str | None:
    """Why the engine cannot simulate this character, if it cannot."""
    if character.robot and physics.engine == "pybullet":
        return "the pybullet engine does not run robots"
    if physics.engine != "simd":
        return None
    from env.engines.base import colliding_pairs
    from env.engines.simd import model

    robot, pairs = character.robot, colliding_pairs(character, physics)
    part = (robot.beyond_simd or None) if robot else model.obstacle(character, pairs)
    return part and f"the simd engine cannot represent this character: {part}"


def check(character: Character, physics: PhysicsSettings) -> None:
    require(physics.engine)
    if reason := obstacle(character, physics):
        remedy = "use mujoco" if character.robot else "make it a capsule, or use pybullet or mujoco"
        raise InputError(f"{reason}; {remedy}")


def make_engine(character: Character, physics: PhysicsSettings, state: State) -> Engine:
    check(character, physics)
    count = len(state.blown)
    cores = max(min(_CORES.get(), count // _LEAST_SHARD), 1)
    if physics.engine == "simd":
        from env.engines.simd.engine import SimdEngine

        return SimdEngine(character, physics, state)
    if character.robot:
        from env.engines.mujoco_robot import MujocoRobotEngine

        return MujocoRobotEngine(character, physics, state, character.robot, cores)
    if physics.engine == "mujoco":
        from env.engines.mujoco import MujocoEngine

        return MujocoEngine(character, physics, state, cores)
    from env.engines.bullet import CHARACTERS_PER_WORLD, BulletEngine
    from env.engines.sharded import ShardedEngine

    # PyBullet holds Python's lock, so it needs processes. Only Linux forks them safely.
    forks = cores > 1 and sys.platform == "linux"
    size = min(math.ceil(count / cores) if forks else count, CHARACTERS_PER_WORLD)
    if count > size:
        return ShardedEngine(BulletEngine, size, character, physics, state, forks)
    return BulletEngine(character, physics, state)
