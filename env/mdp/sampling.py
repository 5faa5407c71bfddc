"""Where in a library training's episodes start: most often where they sometimes fail."""

import numpy as np

from env.motion.clips import Motions
from env.spec import Array

_SLOT_SECONDS = 1.0
_LEAD_IN = 0.3  # s before a clip that count as its first frame, where every performance begins
_MEMORY = 0.1  # the weight of an episode in its slot's rate of failure
_MASTERED, _IMPOSSIBLE = 0.05, 0.01  # what keeps such slots in the draw


class Curriculum:
    """A slot is drawn most where about a third of its episodes fail, so training works outward from
    what it can do. Long clips get more draws than short ones, but fewer to a second."""

    def __init__(self, motions: Motions, num_envs: int, copies: int = 1) -> None:
        """The clips are so many sets of variants, which share their slots."""
        self._seconds = motions.seconds.reshape(copies, -1)
        seconds = self._seconds[0]
        leads = np.where(motions.loops[: len(seconds)], 0.0, _LEAD_IN)
        counts = np.ceil((seconds + leads) / _SLOT_SECONDS).astype(int)
        # The rest are by slot.
        self._clips = clips = np.repeat(np.arange(len(counts)), counts)
        self._lengths = ((seconds + leads) / counts)[clips]
        places = np.arange(len(clips)) - (counts.cumsum() - counts)[clips]
        self._starts = places * self._lengths - leads[clips]
        self._priors = motions.probabilities[clips] * (np.sqrt(seconds) / counts)[clips]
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
        shares = (self._priors * ((_MASTERED + rates) * (1 - rates) ** 2 + _IMPOSSIBLE)).cumsum()
        slots = shares.searchsorted(rng.random(len(ids)) * shares[-1], side="right")
        self._slots[ids], self._failed[ids] = slots, False
        times = self._starts[slots] + rng.random(len(ids)) * self._lengths[slots]
        clips, copies = self._clips[slots], rng.integers(len(self._seconds), size=len(ids))
        times *= self._seconds[copies, clips] / self._seconds[0, clips]
        return copies * self._seconds.shape[1] + clips, times.clip(0)
