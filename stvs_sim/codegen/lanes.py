"""A Numba type that holds one float64 for each of LANES scenarios, in SIMD registers.

Code that uses it reads like scalar code and always compiles to vector instructions, which LLVM's loop
vectoriser does not promise. A comparison gives 1 or 0 in each lane, and `where` stands in for a branch.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from stvs_sim.codegen.layout import LANES

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_WORDS = ir.VectorType(ir.IntType(64), LANES)
_ZEROS, _ONES = ir.Constant(_VECTOR, [0.0] * LANES), ir.Constant(_VECTOR, [1.0] * LANES)
_FUSE = ("contract",)  # allows fused multiply-add, and nothing that changes how NaN behaves


class LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


lanes_type = LanesType()


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: LanesType) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _as_vectors(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """The arguments of a call, with each scalar repeated across the lanes."""
    vectors = []
    for value, numba_type in zip(values, signature.args, strict=True):
        if numba_type != lanes_type:
            scalar = context.cast(builder, value, numba_type, types.float64)
            first = builder.insert_element(_ZEROS, scalar, ir.IntType(32)(0))
            everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), [0] * LANES)
            value = builder.shuffle_vector(first, _ZEROS, everywhere)
        vectors.append(value)
    return vectors


def _define_operator(function: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    @type_callable(function)
    def _typer(context: Any) -> Any:
        return lambda a, b: lanes_type if lanes_type in (a, b) else None

    @lower_builtin(function, LanesType, LanesType)
    @lower_builtin(function, LanesType, types.Boolean)
    @lower_builtin(function, LanesType, types.Number)
    @lower_builtin(function, types.Number, LanesType)
    def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *_as_vectors(context, builder, signature, values))


def _arithmetic(instruction: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE)


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(symbol, a, b), _ONES, _ZEROS)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol))


def _llvm_call(builder: Any, name: str, vectors: list[Any]) -> Any:
    signature = ir.FunctionType(_VECTOR, [_VECTOR] * len(vectors))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, vectors)


def _unary(build: Callable[[Any, Any], Any]) -> Any:
    @intrinsic
    def function(typing_context: Any, x: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return build(builder, *_as_vectors(context, builder, signature, values))

        return lanes_type(x), lower

    return function


def _llvm_function(name: str) -> Any:
    return _unary(lambda builder, x: _llvm_call(builder, name, [x]))


def _bits(builder: Any, x: Any) -> Any:
    return builder.bitcast(x, _WORDS)


def _words(value: int) -> Any:
    return ir.Constant(_WORDS, [value] * LANES)


sqrt, absolute, _nearest = map(_llvm_function, ("sqrt", "fabs", "rint"))
# A float64 has 52 bits of fraction, below an exponent that counts from 1023.
_binary_exponent = _unary(
    lambda builder, x: builder.sitofp(
        builder.sub(builder.lshr(_bits(builder, x), _words(52)), _words(1023)), _VECTOR
    )
)
_power_of_two = _unary(
    lambda builder, n: builder.bitcast(
        builder.shl(builder.add(builder.fptosi(n, _WORDS), _words(1023)), _words(52)), _VECTOR
    )
)
neg = _unary(lambda builder, x: builder.fneg(x))
spread = _unary(lambda builder, x: x)


@intrinsic
def where(typing_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags, first, second = _as_vectors(context, builder, signature, values)
        return builder.select(builder.fcmp_ordered("!=", flags, _ZEROS), first, second)

    return lanes_type(condition, yes, no), lower


@intrinsic
def any_lane(typing_context: Any, flags: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("!=", values[0], _ZEROS), ir.IntType(LANES))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(flags), lower


def _row_address(builder: Any, pointer: Any, row: Any) -> Any:
    first = builder.gep(pointer, [builder.mul(row, row.type(LANES))], inbounds=True)
    return builder.bitcast(first, _VECTOR.as_pointer())


@intrinsic
def load(typing_context: Any, pointer: Any, row: Any) -> Any:
    """Row `row` of the (rows, LANES) table at `pointer`."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_address(builder, *values), align=8, typ=_VECTOR)

    return lanes_type(pointer, types.intp), lower


@intrinsic
def store(typing_context: Any, pointer: Any, row: Any, value: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _row_address(builder, *values[:2]), align=8)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, lanes_type), lower


@intrinsic
def pointer_to(typing_context: Any, array: Any, offset: Any) -> Any:
    """The address of element `offset` of a C-contiguous array, which the caller keeps alive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    return types.CPointer(array.dtype)(array, types.intp), lower


_FLOATS, _INTEGERS = types.CPointer(types.float64), types.CPointer(types.int64)
KERNEL = types.void(_FLOATS, _FLOATS, _INTEGERS, types.int64, _FLOATS)


@intrinsic
def call_kernel(
    typing_context: Any, address: Any, rows: Any, constants: Any, ports: Any, count: Any, grid: Any
) -> Any:
    """Call a generated kernel by its address, so that one compiled integrator serves every grid."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], function_type.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.none(types.int64, *KERNEL.args), lower


# For helpers that take or return lanes: Python cannot call them, and LLVM must inline them.
helper = njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, error_model="numpy", _nrt=False
)

_COSINE_SERIES = tuple((-1) ** k / math.factorial(2 * k) for k in range(9, -1, -1))
_ARCTANGENT_SERIES = tuple((-1) ** k / (2 * k + 1) for k in range(8, -1, -1))
_EXPONENTIAL_SERIES = tuple(1 / math.factorial(k) for k in range(11, -1, -1))
_LOGARITHM_SERIES = tuple(2 / (2 * k + 1) for k in range(7, -1, -1))
_LOG_2 = math.log(2)


@helper
def _polynomial(x: Any, coefficients: tuple[float, ...]) -> Any:
    total = spread(0.0)
    for coefficient in coefficients:
        total = total * x + coefficient
    return total


# LLVM has no vector forms of these without a vendor's library. They are good to about 1e-13.
@helper
def exp(x: Any) -> Any:
    x = where(x < -708.0, -708.0, where(x > 709.0, 709.0, x))
    doublings = _nearest(where(x == x, x, 0.0) * (1 / _LOG_2))
    return _power_of_two(doublings) * _polynomial(x - doublings * _LOG_2, _EXPONENTIAL_SERIES)


@helper
def log(x: Any) -> Any:
    doublings = _binary_exponent(absolute(x) * math.sqrt(2))
    near_one = x * _power_of_two(-1.0 * doublings)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    value = doublings * _LOG_2 + ratio * _polynomial(ratio * ratio, _LOGARITHM_SERIES)
    return where(x > 0.0, value, where(x == 0.0, -math.inf, math.nan))


@helper
def cos(x: Any) -> Any:
    half = 0.5 * (x - math.tau * _nearest(x * (1 / math.tau)))
    half_cosine = _polynomial(half * half, _COSINE_SERIES)
    return 2.0 * half_cosine * half_cosine - 1.0


@helper
def sin(x: Any) -> Any:
    return cos(x - math.pi / 2)


@helper
def atan2(y: Any, x: Any) -> Any:
    # Halve the angle three times, to where the series is short.
    tangent = y / (sqrt(x * x + y * y) + absolute(x) + 1e-300)
    for _ in range(2):
        tangent = tangent / (1.0 + sqrt(1.0 + tangent * tangent))
    angle = 8.0 * tangent * _polynomial(tangent * tangent, _ARCTANGENT_SERIES)
    return where(x < 0.0, where(y < 0.0, -math.pi, math.pi) - angle, angle)
