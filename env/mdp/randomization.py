"""A world that is never quite the model: varied physics, late actions, and shoves."""

import numpy as np

from env.character.model import Character
from env.engines.base import Variation
from env.spec import Array

# At strength 1. Each is half the width of a uniform draw.
_MASS, _LINK_MASS, _GAIN = 0.12, 0.1, 0.15  # shares: of the whole body, and of each link or joint
_FRICTION = 0.3, 1.3  # the range, which also takes in the scene's own
_DELAY = -0.005, 0.025  # s; a draw past either end of a control step stays there
_SHOVE = np.array([0.5, 0.2, 0.5])  # m/s, given in one control step
_SHOVE_GAPS = 1.0, 3.0  # s


class Randomization:
    def __init__(self, character: Character, friction: float, num_envs: int, step: float) -> None:
        self._mass, self._joints = character.links["mass"].sum(), len(character.joints)
        self._friction, self._step_seconds = friction, step
        self.strength = 1.0
        # Each one's share of a step that still has the last targets, its mass factor and friction.
        self.drawn = np.tile([0.0, 1.0, friction], (num_envs, 1))
        self._waits = np.zeros(num_envs)  # s until the next shove

    def draw(self, ids: Array, rng: np.random.Generator) -> Variation:
        count, strength = len(ids), self.strength
        whole = 1 + strength * rng.uniform(-_MASS, _MASS, count)
        mass, kp, kd = 1 + strength * rng.uniform(-1, 1, (3, count, self._joints)) * np.reshape(
            (_LINK_MASS, _GAIN, _GAIN), (3, 1, 1)
        )
        least, most = min(0.75 * self._friction, _FRICTION[0]), max(self._friction, _FRICTION[1])
        friction = self._friction + min(strength, 1) * (
            rng.uniform(least, most, count) - self._friction
        )
        delay = (strength * rng.uniform(*_DELAY, count) / self._step_seconds).clip(0, 1)
        self.drawn[ids] = np.column_stack([delay, whole, friction])
        self._waits[ids] = rng.uniform(0, _SHOVE_GAPS[1], count)
        return Variation(whole[:, None] * mass, kp, kd, friction)

    def delayed(self, targets: Array, last: Array) -> Array:
        """The mean over the step of (envs, hinges) targets that arrive late."""
        return targets + self.drawn[:, :1] * (last - targets)

    def shove(self, wrenches: Array, rng: np.random.Generator) -> None:
        """Add to the (envs, 6) wrenches on the roots, for the coming step."""
        self._waits -= self._step_seconds
        due = np.flatnonzero(self._waits <= 0)
        self._waits[due] = rng.uniform(*_SHOVE_GAPS, len(due))
        change = self.strength * _SHOVE * rng.uniform(-1, 1, (len(due), 3))
        wrenches[due, :3] += self._mass * change / self._step_seconds
