"""Pushes in training, which grow as fast as the policy learns to take them."""

import numpy as np

from env.math import rotation
from env.motion.reference import Reference
from env.spec import Array

PUSH_SECONDS = 0.2
# Each part of a cycle, and sector of direction in the clip's axes, has its own size of push.
_PARTS, _SECTORS = 6, 8
_FIRST_SIZE, _LEAST_SIZE, _MOST_SIZE = 0.6, 0.4, 5.0  # m/s that a push adds
_WEAKEST = 0.4  # share of its size
_FOCUS = 3  # the power of a moment's weakness by which it is preferred
_TOLERATED_FALLS = 0.25  # a size settles where this share of pushes end in a fall
_RATE, _MOST_RATE = 30.0, 0.4  # over the number of characters, since fewer see fewer pushes
_FIRST_GAPS, _GAPS = (0.0, 1.0), (2.0, 3.5)  # s
_RECOVERY_SECONDS = 2.0
_KNOCK = np.array([1.2, 0.0, 1.2, 1.5, 1.5, 1.5])  # m/s, then rad/s: deviations on each axis


def knocks(count: int, rng: np.random.Generator) -> Array:
    """(count, 6) changes of a root's velocity and spin, which mostly end in a fall."""
    return rng.normal(0, _KNOCK, (count, 6))


class Shoves:
    def __init__(self, reference: Reference, strength: float) -> None:
        self._reference, count = reference, len(reference.everyone)
        self._mass, self._most = reference.character.links["mass"].sum(), strength * _MOST_SIZE
        self.sizes = np.full((_PARTS, _SECTORS), min(_FIRST_SIZE, self._most))
        self.share = 1.0  # of episodes
        self._rate = min(_RATE / count, _MOST_RATE)
        self._waits, self._since = np.zeros(count), np.full(count, np.inf)  # s
        self._cells, self._wrenches = np.zeros(count, int), np.zeros((count, 6))

    @property
    def is_recovering(self) -> Array:
        """(envs,)"""
        return self._since < _RECOVERY_SECONDS

    @property
    def has_pushed(self) -> Array:
        """(envs,) in this episode."""
        return np.isfinite(self._since)

    def restart(self, ids: Array, rng: np.random.Generator) -> None:
        is_pushed = rng.random(len(ids)) < self.share
        self._waits[ids] = np.where(is_pushed, rng.uniform(*_FIRST_GAPS, len(ids)), np.inf)
        self._since[ids] = np.inf

    def wrenches(self, rng: np.random.Generator) -> Array:
        """(envs, 6) on each root during the coming step."""
        step = self._reference.step_seconds
        self._waits -= step
        if (due := np.flatnonzero(self._waits <= 0)).size:
            places = rng.uniform(0, _SECTORS, len(due))
            parts = np.minimum(self._reference.phases(due) * _PARTS, _PARTS - 1)
            cells = parts.astype(int) * _SECTORS + places.astype(int)
            # The weakest moments and directions get most of the practice. The others draw again.
            weakest = self.sizes.min(axis=0)
            chances = (weakest / self.sizes) ** _FOCUS * (weakest.min() / weakest)
            is_taken = rng.random(len(due)) < chances.flat[cells]
            due, places, cells = due[is_taken], places[is_taken], cells[is_taken]
            self._waits[due], self._since[due] = rng.uniform(*_GAPS, len(due)), 0.0
            self._cells[due] = cells
            sizes = self.sizes.flat[cells] * rng.uniform(_WEAKEST, 1.0, len(due))
            turns = rotation.about_y((places - 0.5) * (2 * np.pi / _SECTORS))
            turns = rotation.multiply(self._reference.turns[due], turns)
            ways = rotation.rotate(turns, np.array([1.0, 0.0, 0.0]))
            self._wrenches[due, :3] = ways * sizes[:, None] * (self._mass / PUSH_SECONDS)
        return self._wrenches * ((PUSH_SECONDS - self._since) / step).clip(0, 1)[:, None]

    def learn(self, failed: Array) -> None:
        """Take note of a step, in which the (envs,) `failed` fell."""
        was_recovering = self.is_recovering
        self._since += self._reference.step_seconds
        is_decided = was_recovering & (failed | ~self.is_recovering)
        changes = self._rate * (_TOLERATED_FALLS - failed[is_decided])
        np.multiply.at(self.sizes.reshape(-1), self._cells[is_decided], np.exp(changes))
        self.sizes = np.minimum(np.maximum(self.sizes, _LEAST_SIZE), self._most)
