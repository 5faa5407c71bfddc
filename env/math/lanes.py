"""`Lanes`: a Numba type that holds one float32 for each character of a block, in one register.

Its arithmetic reads like a scalar's, and plain numbers are broadcast. A lane cannot branch: compute
both sides and choose with `where_less`. LLVM lowers the vectors to whatever the processor has: SSE,
AVX, AVX-512 or NEON.

Kernels index an array from `batch` by a character, which gives numbers, or by a `block` of them,
which gives lanes. So one function serves a character in float64 and a block in float32.
"""

import math
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils, codegen, config
from numba.core.typeconv import Conversion
from numba.extending import lower_builtin, lower_cast, models, register_model, type_callable
from numba.np.arrayobj import populate_array

from env.compiling import inline
from env.spec import Array

# Those that Numba compiles for. They are in its cache's key, so a cached kernel has this width.
_NAMED = cast(Any, config).CPU_FEATURES
_FEATURES = codegen.get_host_cpu_features() if _NAMED is None else _NAMED
WIDTH = 16 if "+avx512f" in _FEATURES.split(",") else 8

# In annotations: Python never holds either.
Lanes = Any
Index = int  # a character, or a block of them

_VECTOR, _INTEGERS = ir.VectorType(ir.FloatType(), WIDTH), ir.VectorType(ir.IntType(32), WIDTH)
_ESTIMATE = ("afn", "arcp", "contract", "ninf", "nsz", "reassoc")  # fast, but NaN stays NaN
_CACHE_LINE = 64  # bytes
# Polynomials, exact to float32: in x^2 up to x = 1, and in x up to 0.35.
ATAN_OVER_X = tuple(
    np.polynomial.Chebyshev.interpolate(lambda s: np.arctan(s**0.5) / s**0.5, 9, (0, 1))
    .convert(kind=np.polynomial.Polynomial)
    .coef[::-1]
    .tolist()
)
_EXP = tuple(1 / math.factorial(n) for n in range(7, -1, -1))


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(f"lanes{WIDTH}")

    def can_convert_from(self, context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number) else None


class BlockType(types.Type):
    def __init__(self) -> None:
        super().__init__("block")


_LANES, _BLOCK = LanesType(), BlockType()
register_model(LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(BlockType)(  # its first character, and the one past its last
    lambda manager, kind: models.PrimitiveModel(manager, kind, ir.ArrayType(cgutils.intp_t, 2))
)


def intrinsic(typer: Callable[..., Any]) -> Callable[..., Any]:
    """Numba's, typed as a kernel calls it: without the typing context."""
    return cast(Callable[..., Any], extending.intrinsic(typer))


def _aligned(size: int) -> Array:
    raw = np.zeros(size + _CACHE_LINE // 4, np.float32)
    start = -raw.ctypes.data % _CACHE_LINE // 4
    return raw[start : start + size]


def zeros(*shape: int) -> Array:
    """(*shape, WIDTH) float32 for one block to work in. `load` and `store` reach its rows."""
    return _aligned(math.prod(shape) * WIDTH).reshape(*shape, WIDTH)


def batch(count: int, *shape: int) -> Array:
    """(count, *shape) float32 zeros, with the characters side by side in memory.

    Spare lanes follow the last one. With an odd number of cache lines from row to row, a block's
    rows spread over all of the cache's sets.
    """
    stride = (math.ceil(count * 4 / _CACHE_LINE) | 1) * _CACHE_LINE // 4
    rows = _aligned(math.prod(shape) * stride).reshape(*shape, stride)
    return np.moveaxis(rows, -1, 0)[:count]


@lower_cast(types.Number, LanesType)
def _broadcast(context: Any, builder: Any, kind: Any, _: Any, value: Any) -> Any:
    single = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_VECTOR(None), single, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _kind_of(*kinds: Any) -> Any:
    return _LANES if _LANES in kinds else types.float64


def _lowering(emit: Callable[..., Any]) -> Callable[..., Any]:
    """`emit` takes LLVM's builder, then each argument: as a vector if any is one."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted, given = _kind_of(*signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(context.cast(builder, *each, wanted) for each in given))

    return lower


def _call(builder: Any, name: str, value: Any, flags: tuple[str, ...] = ()) -> Any:
    name = f"llvm.{name}.{f'v{WIDTH}f32' if value.type == _VECTOR else 'f64'}"
    kind = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, kind, name)
    return builder.call(function, [value], fastmath=flags)


def _define_unary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a: _LANES if a == _LANES else None)
    lower_builtin(function, LanesType)(_lowering(emit))


def _define_binary(function: Any, emit: Callable[..., Any]) -> None:
    type_callable(function)(lambda _: lambda a, b: _LANES if _LANES in (a, b) else None)
    for kinds in (LanesType, LanesType), (LanesType, types.Number), (types.Number, LanesType):
        lower_builtin(function, *kinds)(_lowering(emit))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    """`contract` lets a multiplication fuse with an addition. NaN keeps its meaning."""
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _select(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


for _name, _instruction in ("add", "fadd"), ("sub", "fsub"), ("mul", "fmul"), ("truediv", "fdiv"):
    _define_binary(getattr(operator, _name), _arithmetic(_instruction))
    _define_binary(getattr(operator, f"i{_name}"), _arithmetic(_instruction))
_define_unary(operator.neg, lambda builder, a: builder.fneg(a))
_define_unary(abs, lambda builder, a: _call(builder, "fabs", a))
_define_unary(math.sqrt, lambda builder, a: _call(builder, "sqrt", a))
# A NaN in the first operand comes through, so that a blow-up is seen.
_define_binary(max, lambda builder, a, b: _select(builder, a, b, b, a))
_define_binary(min, lambda builder, a, b: _select(builder, b, a, b, a))


@intrinsic
def broadcast(_: Any, a: Any) -> Any:
    return _LANES(_LANES), _lowering(lambda builder, a: a)


@intrinsic
def inverse_sqrt(_: Any, a: Any) -> Any:
    """Of a positive number. It may be the processor's estimate, refined to a few last bits."""

    def emit(builder: Any, a: Any) -> Any:
        root = _call(builder, "sqrt", a, _ESTIMATE)
        return builder.fdiv(_VECTOR([1.0] * WIDTH), root, flags=_ESTIMATE)

    return _LANES(a), _lowering(emit)


@intrinsic
def rounded(_: Any, a: Any) -> Any:
    return _kind_of(a)(a), _lowering(lambda builder, a: _call(builder, "rint", a))


@intrinsic
def where_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a < b; `otherwise` in the rest, and so where either is NaN."""
    return _kind_of(a, b, then, otherwise)(a, b, then, otherwise), _lowering(_select)


@intrinsic
def any_less(_: Any, a: Any, b: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.fcmp_ordered("<", a, b)
        bits = builder.bitcast(bits, ir.IntType(WIDTH if a.type == _VECTOR else 1))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(a, b), _lowering(emit)


@intrinsic
def _two_to_the(_: Any, power: Any) -> Any:
    """Of a whole number within a float32's exponents."""

    def emit(builder: Any, power: Any) -> Any:
        biased = builder.add(builder.fptosi(power, _INTEGERS), _INTEGERS([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, _INTEGERS([23] * WIDTH)), _VECTOR)

    return _LANES(power), _lowering(emit)


@inline
def polynomial(coefficients: tuple[float, ...], x: Lanes) -> Lanes:
    """The highest power's coefficient comes first."""
    total = coefficients[0] * x + coefficients[1]
    for index in range(2, len(coefficients)):
        total = total * x + coefficients[index]
    return total


def _exp(x: Lanes) -> Lanes:
    x = min(max(x, -60.0), 60.0)  # so that no product of it is a slow, denormal number
    power = rounded(x * (1 / math.log(2)))
    return polynomial(_EXP, x - power * math.log(2)) * _two_to_the(power)


def _atan2(y: Lanes, x: Lanes) -> Lanes:
    ratio = min(abs(x), abs(y)) / max(max(abs(x), abs(y)), 1e-30)
    angle = ratio * polynomial(ATAN_OVER_X, ratio * ratio)
    angle = where_less(abs(x), abs(y), math.pi / 2 - angle, angle)
    angle = where_less(x, 0.0, math.pi - angle, angle)
    return where_less(y, 0.0, -angle, angle)


extending.overload(math.exp, strict=False)(lambda x: _exp if x == _LANES else None)
extending.overload(math.atan2, strict=False)(lambda y, x: _atan2 if _LANES in (y, x) else None)


@intrinsic
def block(_: Any, first: Any, end: Any) -> Any:
    """The characters from a multiple of `WIDTH` until `end`, at most `WIDTH` of them."""
    return _BLOCK(types.intp, types.intp), lambda _, builder, __, ends: cgutils.pack_array(
        builder, ends
    )


@intrinsic
def _ends(_: Any, n: Any) -> Any:
    return types.UniTuple(types.intp, 2)(_BLOCK), lambda _, builder, __, values: values[0]


@inline
def members(n: Index) -> range:
    """A block's characters, without its spare lanes."""
    first, end = _ends(n)
    return range(first, end)


def _indexed(array: Any, n: Any) -> Any:
    """The type of `array[n]`, for an array from `batch` and a block."""
    if n != _BLOCK or not isinstance(array, types.Array) or array.dtype != types.float32:
        return None
    return types.Array(_LANES, array.ndim - 1, "A") if array.ndim > 1 else _LANES


def _start_of_block(context: Any, builder: Any, signature: Any, values: Any) -> tuple[Any, Any]:
    array = context.make_array(signature.args[0])(context, builder, values[0])
    first = builder.gep(array.data, [builder.extract_value(values[1], 0)])
    return array, builder.bitcast(first, _VECTOR.as_pointer())


type_callable(operator.getitem)(lambda _: lambda array, n: _indexed(array, n))
type_callable(operator.setitem)(
    lambda _: lambda array, n, value: types.none if _indexed(array, n) == value == _LANES else None
)


@lower_builtin(operator.getitem, types.Array, BlockType)
def _get_block(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    array, start = _start_of_block(context, builder, signature, values)
    if signature.return_type == _LANES:
        return builder.load(start, typ=_VECTOR)
    shape, strides = (cgutils.unpack_tuple(builder, x)[1:] for x in (array.shape, array.strides))
    view = context.make_array(signature.return_type)(context, builder)
    return populate_array(view, start, shape, strides, 4 * WIDTH, None)._getvalue()


@lower_builtin(operator.setitem, types.Array, BlockType, LanesType)
def _set_block(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(values[2], _start_of_block(context, builder, signature, values)[1])
    return context.get_dummy_value()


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
