"""An engine by itself, with no task."""

from env import engines
from env.engines.state import State


def make_engine(character, physics, count):
    return engines.make_engine(character, physics, State(character, physics, count))


def apply_force(engine, env, body, force):
    """Throughout the next step."""
    engine.state.wrenches[env, body, :3] += force
