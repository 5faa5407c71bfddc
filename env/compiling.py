"""How kernels are compiled and cached."""

import functools
import hashlib
import pickle
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event, serialize
from numba.extending import register_jitable

from env.spec import log

Function = TypeVar("Function", bound=Callable[..., Any])

# Division by zero gives NaN, as in NumPy. Without Numba's runtime nothing can be allocated, and a
# view of an array costs no reference count.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "fastmath": {"contract"}}

_ROOT = Path(__file__).parent.parent
_REGISTERED: set[Callable[..., Any]] = set()
_IMPORT = re.compile(r"^from (env[\w.]*) import (\([^)]*|.*)", re.MULTILINE)


class _CheckedResults(caching.CompileResultCacheImpl):
    """Compressed, for the sake of zlib's checksum: damaged machine code would crash the process."""

    def reduce(self, result: Any) -> bytes:
        return zlib.compress(serialize.dumps(super().reduce(result)), 1)

    def rebuild(self, context: Any, payload: bytes) -> Any:
        return super().rebuild(context, pickle.loads(zlib.decompress(payload)))


class _Cache(caching.FunctionCache):
    """Numba's, but a torn file or a full disk costs only a compilation."""

    _impl_class = _CheckedResults

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except Exception:  # a damaged pickle may raise anything
            try:
                self.flush()
            except OSError:
                self.disable()
            return None

    def save_overload(self, signature: Any, result: Any) -> None:
        try:
            super().save_overload(signature, result)
        except OSError as error:
            _say_uncached(error.strerror)


@functools.cache  # said once
def _say_uncached(cause: str) -> None:
    log.warning("Kernels cannot be kept (%s); NUMBA_CACHE_DIR can name another folder", cause)


def cached(dispatcher: Function) -> Function:
    """For a function under `numba.njit`: kept on disk, if there is a folder to write in."""
    with suppress(RuntimeError):
        cast(Any, dispatcher)._cache = _Cache(cast(Any, dispatcher).py_func)
    return dispatcher


def _can_cache() -> bool:
    try:
        _Cache(_can_cache)
    except RuntimeError:
        return False
    return True


@functools.cache
def _source(module: str) -> str:
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    return path.read_text(encoding="utf-8") if path.is_file() else ""


@functools.cache
def _digest(*modules: str) -> str:
    """Of modules, and of all that they import from `env`. Numba's cache watches only a kernel's own
    file, and would keep the old code of what it calls."""
    found = list(modules)
    for each in found:
        for package, names in re.findall(_IMPORT, _source(each)):
            named = [package, *(f"{package}.{name}" for name in re.findall(r"\w+", names))]
            found += [name for name in named if name not in found and _source(name)]
    return hashlib.sha256("".join(map(_source, found)).encode()).hexdigest()[:8]


def kernel(function: Function, *callees: str) -> Function:
    """For a function that Python calls: compiled on first use, and cached on disk. `callees` are
    modules that it calls into without importing them."""
    function.__qualname__ += f"_kernel_{_digest(function.__module__, *callees)}"  # names its files
    return cached(cast(Function, numba.njit(**_OPTIONS)(function)))


def stage(function: Function, forceinline: bool = False) -> Function:
    """For a large function that kernels call. Called from Python, it is not compiled."""
    if function not in _REGISTERED:
        _REGISTERED.add(register_jitable(forceinline=forceinline, **_OPTIONS)(function))
    return function


def inline(function: Function) -> Function:
    """For a small one."""
    return stage(function, forceinline=True)


class _Notice(event.Listener):
    """Numba sends this event only where its cache has missed."""

    is_said = False

    def on_start(self, started: event.Event) -> None:
        if not self.is_said and "_kernel_" in started.data["dispatcher"].__qualname__:
            self.is_said = True
            log.info(
                "Compiling kernels for this machine, which takes up to a minute and is done %s",
                "once"
                if _can_cache()
                else "each time, until NUMBA_CACHE_DIR names a writable folder",
            )

    def on_end(self, ended: event.Event) -> None:
        """Numba requires it."""


event.register("numba:compile", _Notice())
