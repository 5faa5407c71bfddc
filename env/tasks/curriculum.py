"""Where in a library training's episodes start: most often where they sometimes fail."""

import numpy as np

from env.motion import Motions
from env.spec import Array

_SLOT_SECONDS = 1.0
_LEAD_IN = 0.3  # s before a clip that count as its first frame, where every performance begins
_MEMORY = 0.1  # the weight of an episode in its slot's rate of failure
_LEAST = 0.2  # the draws of a slot that always or never fails, over those of one that does by half


class Curriculum:
    """A slot's draws follow the variance of its outcome, so an impossible one gets as few as one
    that is mastered. Long clips get more draws than short ones, but fewer to a second."""

    def __init__(self, motions: Motions, num_envs: int) -> None:
        leads = np.where(motions.loops, 0.0, _LEAD_IN)
        counts = np.ceil((motions.seconds + leads) / _SLOT_SECONDS).astype(int)
        # The rest are by slot.
        self._clips = clips = np.repeat(np.arange(len(counts)), counts)
        self._lengths = ((motions.seconds + leads) / counts)[clips]
        places = np.arange(len(clips)) - (counts.cumsum() - counts)[clips]
        self._starts = places * self._lengths - leads[clips]
        self._priors = (motions.probabilities * np.sqrt(motions.seconds) / counts)[clips]
        self._failure_rates = np.full(len(clips), 0.5)
        self._slots = np.full(num_envs, -1)  # in which each episode started, if it was drawn here
        self._failed = np.zeros(num_envs, bool)

    def note(self, failed: Array) -> None:
        """(envs,) after each step."""
        self._failed |= failed

    def draw(self, ids: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """The clips and times of the next episodes of `ids`, whose last ones have ended."""
        ended, rates = ids[self._slots[ids] >= 0], self._failure_rates
        rates[self._slots[ended]] += _MEMORY * (self._failed[ended] - rates[self._slots[ended]])
        shares = (self._priors * (_LEAST + (1 - _LEAST) * 4 * rates * (1 - rates))).cumsum()
        slots = shares.searchsorted(rng.random(len(ids)) * shares[-1], side="right")
        self._slots[ids], self._failed[ids] = slots, False
        times = self._starts[slots] + rng.random(len(ids)) * self._lengths[slots]
        return self._clips[slots], times.clip(0)
