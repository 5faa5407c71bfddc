"""How kernels are compiled and cached."""

import hashlib
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.extending import register_jitable

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives NaN, as in NumPy. Without Numba's runtime nothing can be allocated, and a
# view of an array costs no reference count.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}}

# Numba's cache watches only a kernel's own file, and would keep the old code of what it calls.
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def _can_cache() -> bool:
    try:
        numba.njit(cache=True)(_can_cache)  # compiles nothing, but looks for a folder to write in
    except RuntimeError:
        return False
    return True


CAN_CACHE = _can_cache()


def kernel(function: Function) -> Function:
    """For a function that Python calls: compiled on first use, and cached on disk."""
    function.__qualname__ += f"_{_DIGEST}"  # which names its files in the cache
    return cast(Function, numba.njit(cache=CAN_CACHE, **_OPTIONS)(function))


def stage(function: Function) -> Function:
    """For a large function that kernels call. Called from Python, it is not compiled."""
    return register_jitable(**_OPTIONS)(function)


def inline(function: Function) -> Function:
    """For a small one."""
    return register_jitable(forceinline=True, **_OPTIONS)(function)


class _Notice(event.Listener):
    """Numba sends this event only where its cache has missed."""

    is_said = False

    def on_start(self, started: event.Event) -> None:
        if not self.is_said and started.data["dispatcher"].__qualname__.endswith(_DIGEST):
            self.is_said = True
            logging.getLogger("kinemimic").info(
                "Compiling kernels for this machine, which takes up to a minute and is done %s",
                "once" if CAN_CACHE else "each time, until NUMBA_CACHE_DIR names a writable folder",
            )

    def on_end(self, ended: event.Event) -> None:
        """Numba requires it."""


event.register("numba:compile", _Notice())
