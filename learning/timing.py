"""Where a rank's time goes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

PHASES = ("simulate", "observe", "infer", "batch", "update", "test", "wait", "other")


class PhaseTimer:
    """Books every moment to one phase: the innermost open one, or `other`."""

    def __init__(self) -> None:
        self._seconds = dict.fromkeys(PHASES, 0.0)
        self._current, self._since = "other", time.perf_counter()

    @contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        outer = self._switch(phase)
        try:
            yield
        finally:
            self._switch(outer)

    def rebook(self, seconds: float, source: str, target: str) -> None:
        """Move time that was measured elsewhere."""
        self._seconds[source] -= seconds
        self._seconds[target] += seconds

    def take(self) -> dict[str, float]:
        """Seconds by phase since the last call."""
        self._switch(self._current)
        seconds, self._seconds = self._seconds, dict.fromkeys(PHASES, 0.0)
        return seconds

    def _switch(self, phase: str) -> str:
        now = time.perf_counter()
        self._seconds[self._current] += now - self._since
        previous, self._current, self._since = self._current, phase, now
        return previous
