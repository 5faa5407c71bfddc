"""Signals that ask a run to save, or to save and stop. Handlers only take note."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPPING = frozenset({"SIGTERM", "SIGINT"})
SAVING = frozenset({"SIGUSR1"})
_received: set[str] = set()


@contextmanager
def noted(names: frozenset[str] = STOPPING | SAVING) -> Iterator[None]:
    """Note the signals while the block runs. A second Ctrl-C interrupts as usual."""
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [signal.Signals[name] for name in names if is_main and hasattr(signal, name)]
    previous = [signal.signal(number, _note) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
        _received.clear()


def stop_requested() -> bool:
    return not STOPPING.isdisjoint(_received)


def take() -> frozenset[str]:
    """The signals received. A request to save is given once; one to stop stands."""
    names = frozenset(_received)
    _received.difference_update(names - STOPPING)
    return names


def _note(number: int, frame: object) -> None:
    name = signal.Signals(number).name
    if name == "SIGINT" and name in _received:
        raise KeyboardInterrupt
    _received.add(name)
