"""Programs: lists of compiled functions, which run block by block with no Python in between.

Each function is compiled and cached by itself, and called through its address. So a new list
compiles nothing. A function's first parameter is `n`, a block of characters, or `env`, in which
case it is called for each of them.
"""

import functools
import hashlib
import inspect
import struct
from collections.abc import Callable, Iterable
from itertools import groupby
from types import FunctionType
from typing import Any, NoReturn

import numba
import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from env.compiling import inline, kernel
from env.math.lanes import WIDTH, LanesType, block, intrinsic, members
from env.spec import Array

_SIGNATURE = types.intp(types.intp, types.intp, types.intp)  # a block's ends; the arguments
_NOWHERE = np.zeros(0, bool)
_ENTRIES: list[Any] = []  # which keeps their machine code alive
# Each copy of an entry has its own: the function that it calls, and its arguments' type.
_FUNCTION: Any = None
_ARGUMENTS: Any = None


class Call:
    """A function with its arguments: numbers, arrays and tuples of those. Arrays are shared."""

    def __init__(
        self,
        function: Callable[..., Any],
        *arguments: Any,
        into: Array | None = None,
        where: Array = _NOWHERE,
    ) -> None:
        """The lanes that it returns are stored `into` that array; a truth is or-ed into it.
        It is left out where none of a block's (envs,) flags `where` is set."""
        self._function = function
        self._parts = where, _NOWHERE if into is None else into, arguments
        kind, packed = _pack(self._parts)
        self._packed = np.frombuffer(packed, np.uint8)
        self.addresses = _compiled(function, kind), self._packed.ctypes.data

    def only(self, where: Array) -> "Call":
        _, into, arguments = self._parts
        return Call(self._function, *arguments, into=into, where=where)

    def __reduce__(self) -> NoReturn:
        raise TypeError("an environment cannot be copied or pickled; use its snapshot and restore")


Step = Call | Callable[[], None]  # a Python function is called once, for all the characters


class Program:
    def __init__(self, count: int, steps: Iterable[Step]) -> None:
        self._count, self.steps = count, list(steps)
        self._parts: list[Any] = []
        for is_compiled, run in groupby(self.steps, lambda step: isinstance(step, Call)):
            each: list[Any] = list(run)
            self._parts += [np.array([call.addresses for call in each])] if is_compiled else each

    def run(self, repeats: int = 1) -> int:
        """Gives what its last call counts. Only a program with no Python in it can repeat."""
        assert repeats == 1 or len(self._parts) == 1
        result = 0
        for part in self._parts:
            result = part() if callable(part) else _run(part, self._count, repeats)
        return result


@kernel
def _run(addresses: Array, count: int, repeats: int) -> int:
    """A block takes all its turns while its data is in the cache."""
    result = 0
    for first in range(0, count, WIDTH):
        for _ in range(repeats):
            for i in range(len(addresses)):
                result = _invoke(addresses[i, 0], first, min(first + WIDTH, count), addresses[i, 1])
    return result


def _pack(value: Any) -> tuple[Any, bytes]:
    """Its type's description, and its bytes as Numba lays them out. Every field is 8 bytes wide."""
    if isinstance(value, tuple):
        kinds, parts = zip(*map(_pack, value), strict=True) if value else ((), ())
        return (type(value), *kinds), b"".join(parts)
    if isinstance(value, np.ndarray):
        # NumPy also calls a single column of a `lanes.batch` contiguous.
        is_dense = value.flags.c_contiguous and value.strides[0] >= value.strides[-1]
        kind = np.ndarray, value.dtype, value.ndim, "C" if is_dense else "A"
        words = 0, 0, value.size, value.itemsize, value.ctypes.data, *value.shape, *value.strides
        return kind, struct.pack(f"{len(words)}q", *words)
    if isinstance(value, float):
        return (float,), struct.pack("d", value)
    return (int,), struct.pack("q", value)


def _numba_type(kind: type, *parts: Any) -> Any:
    """These are slow to make and to hash, so a description stands for one until it is needed."""
    if kind is np.ndarray:
        return types.Array(numba.from_dtype(parts[0]), *parts[1:])
    if issubclass(kind, tuple):
        return types.BaseTuple.from_types([_numba_type(*each) for each in parts], kind)
    return types.float64 if kind is float else types.int64


@functools.cache
def _compiled(function: Any, description: Any) -> int:
    """The address of an entry that calls `function` with packed arguments."""
    arguments = _numba_type(*description)
    is_scalar = next(iter(inspect.signature(function).parameters)) == "env"
    own = {"_FUNCTION": inline(function), "_ARGUMENTS": arguments}
    entry = FunctionType((_for_each if is_scalar else _for_block).__code__, globals() | own)
    digest = hashlib.sha256(str(arguments).encode()).hexdigest()[:8]
    entry.__qualname__ = f"{function.__module__}.{function.__name__}_{digest}"
    compiled: Any = kernel(entry, function.__module__)
    compiled.compile(_SIGNATURE)
    _ENTRIES.append(compiled)
    wrapper: Any = types.CompileResultWAP(compiled.overloads[_SIGNATURE.args])  # its C function
    return int(wrapper.address)


def _for_block(first: int, end: int, address: int) -> int:
    (where, into, arguments), n = _unpack(address, _ARGUMENTS), block(first, end)
    is_wanted = len(where) == 0
    for env in range(first, min(end, len(where))):
        is_wanted |= where[env]
    return _keep(_FUNCTION(n, *arguments), into, n) if is_wanted else 0


def _for_each(first: int, end: int, address: int) -> int:
    (where, into, arguments), count = _unpack(address, _ARGUMENTS), 0
    for env in members(block(first, end)):
        if len(where) == 0 or where[env]:
            count = _keep(_FUNCTION(env, *arguments), into, env)
    return count


def _keep(result: Any, into: Array, n: Any) -> int:
    raise NotImplementedError("only kernels call this")


@extending.overload(_keep, strict=False, jit_options={"forceinline": True})
def _keep_by_type(result: Any, into: Any, n: Any) -> Callable[..., int]:
    def store(result: Any, into: Any, n: Any) -> int:
        into[n] = result
        return 0

    def flag(result: Any, into: Any, n: Any) -> int:
        into[n] |= result
        return 0

    if isinstance(result, types.Integer):
        return lambda result, into, n: result
    if isinstance(result, LanesType | types.Boolean):
        return store if isinstance(result, LanesType) else flag
    return lambda result, into, n: 0


@intrinsic
def _unpack(_: Any, address: Any, kind: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointer = context.get_data_type(signature.return_type).as_pointer()
        return context.unpack_value(
            builder, signature.return_type, builder.inttoptr(values[0], pointer), 1
        )

    return kind.instance_type(address, kind), lower


@intrinsic
def _invoke(_: Any, function: Any, first: Any, end: Any, arguments: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(cgutils.intp_t, [cgutils.intp_t] * 3)
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), values[1:])

    return types.intp(*[types.intp] * 4), lower
