"""A Numba type that fills one SIMD register, with a float32 or a float64 for each of several scenarios.

Code that uses it reads like scalar code and always compiles to vector instructions, which LLVM's loop
vectoriser does not promise. Its precision and width are those of the table that it is loaded from. A scalar
beside it is repeated in every lane, a comparison gives 1 or 0 in each, and `where` stands in for a branch.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, njit, types
from numba.core import cgutils, codegen
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

# Numba files its cached code under the same features.
_FEATURES = codegen.get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32
_FUSE = ("contract",)  # allows fused multiply-add, and nothing that changes how NaN behaves
_LANE_INDEX = ir.IntType(32)


def row_type(precision: str, size: int = REGISTER_BYTES) -> np.dtype:
    """The element of a table, `size` bytes long. Scalar code reads it as `table[row].lanes[lane]`."""
    return np.dtype([("lanes", precision, (size // np.dtype(precision).itemsize,))])


class LanesType(types.Type):
    def __init__(self, row: Any) -> None:
        dtype, (count,) = row.typeof("lanes").dtype, row.typeof("lanes").shape
        self.dtype, self.count, self.limits = dtype, count, np.finfo(dtype.name)
        self.vector = ir.VectorType(ir.FloatType() if dtype == types.float32 else ir.DoubleType(), self.count)
        self.words = ir.VectorType(ir.IntType(dtype.bitwidth), self.count)
        super().__init__(name=f"Lanes({count} x {dtype})")

    def can_convert_from(self, typing_context: Any, other: Any) -> Any:
        return Conversion.safe if isinstance(other, types.Number | types.Boolean) else None

    def unify(self, typing_context: Any, other: Any) -> Any:
        return self if self.can_convert_from(typing_context, other) else None


@register_model(LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: LanesType) -> None:
        super().__init__(manager, kind, kind.vector)


def _repeated(vector: Any, value: float) -> Any:
    return ir.Constant(vector, [value] * vector.count)


@lower_cast(types.Number, LanesType)
@lower_cast(types.Boolean, LanesType)
def _spread(context: Any, builder: Any, scalar_type: Any, kind: LanesType, value: Any) -> Any:
    zeros, scalar = _repeated(kind.vector, 0), context.cast(builder, value, scalar_type, kind.dtype)
    first = builder.insert_element(zeros, scalar, _LANE_INDEX(0))
    return builder.shuffle_vector(first, zeros, _repeated(ir.VectorType(_LANE_INDEX, kind.count), 0))


def _lanes_among(*kinds: Any) -> LanesType | None:
    return next((kind for kind in kinds if isinstance(kind, LanesType)), None)


def _define_operator(function: Any, build: Callable[[Any, Any, Any], Any]) -> None:
    @type_callable(function)
    def _typer(context: Any) -> Any:
        return lambda a, b: kind(kind, kind) if (kind := _lanes_among(a, b)) else None

    @lower_builtin(function, LanesType, LanesType)
    def _lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return build(builder, *values)


def _arithmetic(instruction: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=_FUSE)


def _comparison(symbol: str) -> Callable[[Any, Any, Any], Any]:
    return lambda builder, a, b: builder.select(
        builder.fcmp_ordered(symbol, a, b), _repeated(a.type, 1), _repeated(a.type, 0)
    )


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(getattr(operator, _name), _arithmetic(_instruction))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "=="}.items():
    _define_operator(getattr(operator, _name), _comparison(_symbol))


def _unary(build: Callable[[Any, LanesType, Any], Any]) -> Any:
    @intrinsic
    def function(typing_context: Any, x: Any) -> Any:
        if isinstance(x, LanesType):
            return x(x), lambda context, builder, signature, values: build(builder, x, values[0])

    return function


def _llvm_function(name: str) -> Any:
    def build(builder: Any, kind: LanesType, x: Any) -> Any:
        signature, full_name = (
            ir.FunctionType(x.type, [x.type]),
            f"llvm.{name}.v{kind.count}f{kind.dtype.bitwidth}",
        )
        return builder.call(cgutils.get_or_insert_function(builder.module, signature, full_name), [x])

    return _unary(build)


sqrt, absolute, _nearest = map(_llvm_function, ("sqrt", "fabs", "rint"))
neg = _unary(lambda builder, kind, x: builder.fneg(x))


@_unary
def _binary_exponent(builder: Any, kind: LanesType, x: Any) -> Any:
    biased = builder.lshr(builder.bitcast(x, kind.words), _repeated(kind.words, kind.limits.nmant))
    return builder.sitofp(builder.sub(biased, _repeated(kind.words, kind.limits.maxexp - 1)), kind.vector)


@_unary
def _power_of_two(builder: Any, kind: LanesType, n: Any) -> Any:
    biased = builder.add(builder.fptosi(n, kind.words), _repeated(kind.words, kind.limits.maxexp - 1))
    return builder.bitcast(builder.shl(biased, _repeated(kind.words, kind.limits.nmant)), kind.vector)


def _is_set(builder: Any, flags: Any) -> Any:
    return builder.fcmp_ordered("!=", flags, _repeated(flags.type, 0))


@intrinsic
def where(typing_context: Any, condition: Any, yes: Any, no: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(_is_set(builder, values[0]), *values[1:])

    return (kind(kind, kind, kind), lower) if (kind := _lanes_among(condition, yes, no)) else None


@intrinsic
def any_lane(typing_context: Any, flags: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(_is_set(builder, values[0]), ir.IntType(flags.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(flags), lower


def _row_address(builder: Any, kind: LanesType, pointer: Any, row: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, kind.vector.as_pointer()), [row], inbounds=True)


@intrinsic
def load(typing_context: Any, pointer: Any, row: Any) -> Any:
    """Row `row` of the table at `pointer`."""
    kind = LanesType(pointer.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_row_address(builder, kind, *values), align=4, typ=kind.vector)

    return kind(pointer, types.intp), lower


@intrinsic
def store(typing_context: Any, pointer: Any, row: Any, value: Any) -> Any:
    kind = LanesType(pointer.dtype)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        builder.store(values[2], _row_address(builder, kind, *values[:2]), align=4)
        return context.get_dummy_value()

    return types.none(pointer, types.intp, kind), lower


@intrinsic
def pointer_to(typing_context: Any, array: Any, index: Any) -> Any:
    """The address of `array[index]`. The array is C-contiguous, and the caller keeps it alive."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])

    return types.CPointer(array.dtype)(array, types.intp), lower


def kernel_signature(row: Any) -> Any:
    table, constants = types.CPointer(row), types.CPointer(LanesType(row).dtype)
    return types.void(table, constants, types.CPointer(types.int64), types.int64, table)


@intrinsic
def call_kernel(
    typing_context: Any, address: Any, rows: Any, constants: Any, ports: Any, count: Any, grid: Any
) -> Any:
    """Call a generated kernel by its address, so that one compiled integrator serves every grid."""

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        function_type = ir.FunctionType(ir.VoidType(), [value.type for value in values[1:]])
        builder.call(builder.inttoptr(values[0], function_type.as_pointer()), values[1:])
        return context.get_dummy_value()

    return types.none(types.int64, *kernel_signature(grid.dtype).args), lower


# For helpers that take or return lanes: Python cannot call them, and LLVM must inline them.
helper = njit(
    no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True, error_model="numpy", _nrt=False
)

_LOG_2 = math.log(2)


def _polynomial(coefficients: tuple[float, ...], in_single: int) -> Any:
    """The power series, of which float32 needs only the first `in_single` terms."""

    def build(builder: Any, kind: LanesType, x: Any) -> Any:
        *lower, highest = coefficients[: in_single if kind.dtype == types.float32 else None]
        total = _repeated(x.type, highest)
        for coefficient in reversed(lower):
            total = builder.fadd(
                builder.fmul(total, x, flags=_FUSE), _repeated(x.type, coefficient), flags=_FUSE
            )
        return total

    return _unary(build)


_cosine_series = _polynomial(tuple((-1) ** k / math.factorial(2 * k) for k in range(10)), 7)
_arctangent_series = _polynomial(tuple((-1) ** k / (2 * k + 1) for k in range(9)), 5)
_exponential_series = _polynomial(tuple(1 / math.factorial(k) for k in range(12)), 8)
_logarithm_series = _polynomial(tuple(2 / (2 * k + 1) for k in range(8)), 5)


# LLVM has no vector forms of these without a vendor's library. In float64 they are good to about 1e-13.
@helper
def exp(x: Any) -> Any:
    x = where(x < -87.0, -87.0, where(x > 88.0, 88.0, x))  # the range of float32
    doublings = _nearest(where(x == x, x, 0.0) * (1 / _LOG_2))
    return _power_of_two(doublings) * _exponential_series(x - doublings * _LOG_2)


@helper
def log(x: Any) -> Any:
    doublings = _binary_exponent(absolute(x) * math.sqrt(2))
    near_one = x * _power_of_two(-1.0 * doublings)
    ratio = (near_one - 1.0) / (near_one + 1.0)
    value = doublings * _LOG_2 + ratio * _logarithm_series(ratio * ratio)
    return where(x > 0.0, value, where(x == 0.0, -math.inf, math.nan))


@helper
def cos(x: Any) -> Any:
    half = 0.5 * (x - math.tau * _nearest(x * (1 / math.tau)))
    half_cosine = _cosine_series(half * half)
    return 2.0 * half_cosine * half_cosine - 1.0


@helper
def sin(x: Any) -> Any:
    return cos(x - math.pi / 2)


@helper
def atan2(y: Any, x: Any) -> Any:
    # Halve the angle three times, to where the series is short.
    tangent = y / (sqrt(x * x + y * y) + absolute(x) + 1e-30)
    for _ in range(2):
        tangent = tangent / (1.0 + sqrt(1.0 + tangent * tangent))
    angle = 8.0 * tangent * _arctangent_series(tangent * tangent)
    return where(x < 0.0, where(y < 0.0, -math.pi, math.pi) - angle, angle)
