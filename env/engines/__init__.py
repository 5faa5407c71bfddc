"""Physics engines behind one batched interface. Only this package imports a simulator."""

from __future__ import annotations

import importlib.util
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
    if physics.engine == "simd":
        from env.engines.simd.engine import SimdEngine

        return SimdEngine(character, physics, state)
    if character.robot:
        from env.engines.mujoco_robot import MujocoRobotEngine

        return MujocoRobotEngine(character, physics, state, character.robot)
    if physics.engine == "mujoco":
        from env.engines.mujoco import MujocoEngine

        return MujocoEngine(character, physics, state)
    from env.engines.bullet import CHARACTERS_PER_WORLD, BulletEngine
    from env.engines.sharded import ShardedEngine

    if len(state.blown) > CHARACTERS_PER_WORLD:
        return ShardedEngine(BulletEngine, CHARACTERS_PER_WORLD, character, physics, state)
    return BulletEngine(character, physics, state)
