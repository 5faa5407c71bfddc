"""Physics engines behind one batched interface. Only this package imports a simulator."""

from __future__ import annotations

import importlib.util
from typing import TYPE_CHECKING

from env.settings import EngineName, PhysicsSettings
from env.spec import InputError

if TYPE_CHECKING:
    from env.character import Character
    from env.engines.base import Engine


def is_installed(name: EngineName) -> bool:
    return importlib.util.find_spec(name) is not None


def require(name: EngineName) -> None:
    if not is_installed(name):
        raise InputError(
            f'the {name} engine is not installed; in a clone, run: pip install ".[{name}]"'
        )


def make_engine(character: Character, physics: PhysicsSettings, num_envs: int) -> Engine:
    require(physics.engine)
    if physics.engine == "mujoco":
        from env.engines.mujoco import MujocoEngine

        return MujocoEngine(character, physics, num_envs)
    from env.engines.bullet import CHARACTERS_PER_WORLD, BulletEngine
    from env.engines.sharded import ShardedEngine

    if num_envs > CHARACTERS_PER_WORLD:
        return ShardedEngine(BulletEngine, CHARACTERS_PER_WORLD, character, physics, num_envs)
    return BulletEngine(character, physics, num_envs)
