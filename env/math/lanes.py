"""`Lanes`: a Numba type that holds one float32 for each character of a block, in one register.

Its arithmetic reads like a scalar's, and plain numbers are broadcast. A lane cannot branch: compute
both sides and choose with `where_less`. Memory is (rows, WIDTH) arrays, and a row is one `Lanes`.
LLVM lowers the vectors to whatever the processor has: SSE, AVX, AVX-512 or NEON.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, models, register_model, type_callable

from env.spec import Array

# Those that Numba compiles for. They are in its cache's key, so a cached kernel has this width.
_NAMED = cast(Any, config).CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _NAMED is None else _NAMED
WIDTH = 16 if "+avx512f" in _FEATURES.split(",") else 8

Lanes = Any  # in annotations: Python never holds one
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_ESTIMATE = ("afn", "arcp", "contract", "ninf", "nsz", "reassoc")  # fast, but NaN stays NaN
_CACHE_LINE = 64  # bytes


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"lanes{WIDTH}")


_LANES = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's, typed as a kernel calls it: without the typing context."""
    return cast(Callable[..., Any], extending.intrinsic(typer))


def zeros(*shape: int) -> Array:
    """(*shape, WIDTH) float32, placed so that no row straddles two cache lines."""
    size = math.prod(shape) * WIDTH
    raw = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -raw.ctypes.data % _CACHE_LINE // 4
    return raw[start : start + size].reshape(*shape, WIDTH)


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    vectors = []
    for kind, value in zip(signature.args, values, strict=True):
        if kind != _LANES:
            single = context.cast(builder, value, kind, types.float32)
            first = builder.insert_element(_VECTOR(None), single, ir.IntType(32)(0))
            value = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), WIDTH)(None))
        vectors.append(value)
    return vectors


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` takes LLVM's builder, then each argument as a vector."""
    return lambda context, builder, signature, values: emit(
        builder, *_as_vectors(context, builder, signature, values)
    )


def _call(builder: Any, name: str, vector: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f32")
    return builder.call(function, [vector], fastmath=flags)


def _define_operator(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    # `contract` lets a multiplication fuse with an addition. NaN keeps its meaning.
    lowering = _lowering(lambda ir, a, b: getattr(ir, instruction)(a, b, flags=["contract"]))
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *kinds)(lowering)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define_operator(getattr(operator, _name), _instruction)
    _define_operator(getattr(operator, f"i{_name}"), _instruction)
type_callable(operator.neg)(lambda _: lambda a: _LANES if a == _LANES else None)
lower_builtin(operator.neg, LanesType)(_lowering(lambda builder, a: builder.fneg(a)))


@intrinsic
def broadcast(_: Any, a: Any) -> Any:
    return _LANES(a), _lowering(lambda builder, a: a)


@intrinsic
def sqrt(_: Any, a: Any) -> Any:
    return _LANES(a), _lowering(lambda builder, a: _call(builder, "sqrt", a))


@intrinsic
def inverse_sqrt(_: Any, a: Any) -> Any:
    """Of a positive number. It may be the processor's estimate, refined to a few last bits."""

    def emit(builder: Any, a: Any) -> Any:
        root = _call(builder, "sqrt", a, _ESTIMATE)
        return builder.fdiv(_VECTOR([1.0] * WIDTH), root, flags=_ESTIMATE)

    return _LANES(a), _lowering(emit)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _LANES(a), _lowering(lambda builder, a: _call(builder, "fabs", a))


@intrinsic
def rounded(_: Any, a: Any) -> Any:
    return _LANES(a), _lowering(lambda builder, a: _call(builder, "rint", a))


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b; `otherwise` in the rest, and so where either is NaN."""

    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return _LANES(a, b, then, otherwise), _lowering(emit)


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), _lowering(emit)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    data = context.make_array(signature.args[0])(context, builder, values[0]).data
    return builder.gep(builder.bitcast(data, _VECTOR.as_pointer()), [values[1]])


def _holds_rows(kind: Any) -> bool:
    return isinstance(kind, types.Array) and (kind.dtype, kind.layout) == (types.float32, "C")


@intrinsic
def load(_: Any, rows: Any, row: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_VECTOR)

    return (_LANES(rows, types.intp), lower) if _holds_rows(rows) else None


@intrinsic
def store(_: Any, rows: Any, row: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, signature, values), align=4)
        return context.get_dummy_value()

    return (types.none(rows, types.intp, _LANES), lower) if _holds_rows(rows) else None
