"""Pushes and thrown boxes that someone aims at a character, or alike at its copies."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from env.environment import CharacterEnv
from env.math import rotation
from env.mdp.pushes import PUSH_SECONDS
from env.spec import Array
from learning.rollout import Rollout

BEARINGS = {"front": 0.0, "left": np.pi / 2, "back": np.pi, "right": -np.pi / 2}
_THROW_DISTANCE = 2.5  # m


class TimedPush(NamedTuple):
    """A push or a throw, at a set time."""

    time: float  # s
    is_box: bool
    body: int
    bearing: float
    size: float  # N, or m/s


class Pushes:
    """A bearing is where from: radians to the left of the character's front."""

    def __init__(self, env: CharacterEnv, pushes: Sequence[TimedPush] = ()) -> None:
        self._env, self._timed = env, pushes
        self.last_push = 0, np.zeros(3)  # a body, and the force on the first character's
        self.since_push = np.inf  # s

    def push(self, body: int, bearing: float, newtons: float) -> None:
        """For `PUSH_SECONDS`."""
        forces = -newtons * self._toward(bearing)
        self.last_push, self.since_push = (body, forces[0]), 0.0
        self._env.push(np.arange(len(forces)), body, forces, PUSH_SECONDS)

    def throw_box(self, body: int, bearing: float, speed: float) -> None:
        """At where a body is going to be, closing in at `speed` m/s."""
        state, outward = self._env.state, self._toward(bearing)
        start = state.body_positions[:, body] + _THROW_DISTANCE * outward
        start[:, 1] = start[:, 1].clip(0.2)  # clear of the floor
        flight = _THROW_DISTANCE / speed
        travel = state.com[:, 3:] * (1.0, 0.0, 1.0)
        lob = -0.5 * flight * np.array(self._env.scene.physics.gravity)
        self._env.engine.throw_box(start, travel - speed * outward + lob)

    def __call__(self, rollout: Rollout) -> None:
        """As an event."""
        for push in self._timed:
            if round(push.time * self._env.scene.physics.control_rate) == rollout.steps:
                (self.throw_box if push.is_box else self.push)(push.body, push.bearing, push.size)
        self.since_push += 1 / self._env.scene.physics.control_rate

    def _toward(self, bearing: float) -> Array:
        angle = rotation.heading(self._env.state.pose[:, 3:7]) + bearing
        return np.column_stack([np.cos(angle), 0.0 * angle, -np.sin(angle)])
