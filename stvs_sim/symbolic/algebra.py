"""Arithmetic on graph nodes, real and complex, in the notation of ANDES's equation strings."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from stvs_sim.symbolic.graph import ONE, ZERO, Node, Varies, apply, literal, walk


@dataclass(frozen=True)
class Value:
    """A complex number of nodes, with Python's operators. A real one has ZERO for `im`."""

    re: Node
    im: Node = ZERO

    def __add__(self, other: Any) -> Value:
        other = lift(other)
        return Value(apply("+", self.re, other.re), apply("+", self.im, other.im))

    def __sub__(self, other: Any) -> Value:
        other = lift(other)
        return Value(apply("-", self.re, other.re), apply("-", self.im, other.im))

    def __mul__(self, other: Any) -> Value:
        other = lift(other)
        a, b, c, d = self.re, self.im, other.re, other.im
        real = apply("-", apply("*", a, c), apply("*", b, d))
        return Value(real, apply("+", apply("*", a, d), apply("*", b, c)))

    def __truediv__(self, other: Any) -> Value:
        other = lift(other)
        if other.im is ZERO:
            return Value(apply("/", self.re, other.re), apply("/", self.im, other.re))
        return self * conj(other) / _squared_magnitude(other)

    def __pow__(self, exponent: float) -> Value:
        if exponent == 0.5:
            return sqrt(self)
        if exponent > 0 and exponent % 0.5 == 0:
            return self if exponent == 1 else self * self ** (exponent - 1)
        return exp(log(self) * exponent)

    def __neg__(self) -> Value:
        return 0 - self

    def __pos__(self) -> Value:
        return self

    def __abs__(self) -> Value:
        return _call("absolute", self) if self.im is ZERO else sqrt(_squared_magnitude(self))

    def __rsub__(self, other: Any) -> Value:
        return lift(other) - self

    def __rtruediv__(self, other: Any) -> Value:
        return lift(other) / self

    def __lt__(self, other: Any) -> Value:
        return _call("<", self, other)

    def __le__(self, other: Any) -> Value:
        return _call("<=", self, other)

    def __gt__(self, other: Any) -> Value:
        return _call("<", other, self)

    def __ge__(self, other: Any) -> Value:
        return _call("<=", other, self)

    def __or__(self, other: Any) -> Value:
        return where(self, 1, other)

    __radd__ = __add__
    __rmul__ = __and__ = __mul__


def lift(value: Any) -> Value:
    if isinstance(value, Value):
        return value
    if isinstance(value, Node):
        return Value(value)
    return Value(literal(complex(value).real), literal(complex(value).imag))


def _call(op: str, *args: Any) -> Value:
    return Value(apply(op, *(lift(arg).re for arg in args)))


def _real_function(op: str) -> Callable[..., Value]:
    return lambda *args: _call(op, *args)


sqrt, sin, cos, atan2, equal, where, at_limit = map(
    _real_function, ("sqrt", "sin", "cos", "atan2", "==", "where", "at_limit")
)


def _squared_magnitude(z: Value) -> Value:
    return Value(z.re) * z.re + Value(z.im) * z.im


def conj(z: Value) -> Value:
    return Value(z.re, apply("neg", z.im))


def exp(z: Value) -> Value:
    return _call("exp", z.re) * (cos(z.im) + 1j * sin(z.im))


def log(z: Value) -> Value:
    return _call("log", z) if z.im is ZERO else _call("log", abs(z)) + 1j * atan2(z.im, z.re)


def maximum(a: Any, b: Any) -> Value:
    return where(lift(a) < b, b, a)


def _piecewise(*pieces: tuple[Any, Any], evaluate: bool = False) -> Value:
    (value, condition), *rest = pieces
    return where(condition, value, _piecewise(*rest) if rest else 0)


_NOTATION: dict[str, Any] = {
    "__builtins__": {},
    "pi": math.pi,
    "sqrt": sqrt,
    "exp": exp,
    "log": log,
    "sin": sin,
    "cos": cos,
    "tan": lambda x: sin(x) / cos(x),
    "atan": lambda x: atan2(x, 1),
    "atan2": atan2,
    "conj": conj,
    "re": lambda z: Value(lift(z).re),
    "im": lambda z: Value(lift(z).im),
    "arg": lambda z: atan2(z.im, z.re),
    "Indicator": lift,
    "Piecewise": _piecewise,
    "Lt": Value.__lt__,
    "Le": Value.__le__,
    "safe_div": lambda a, b: where(equal(b, 0), 0, a / b),
    **dict.fromkeys(("abs", "Abs"), abs),
    **dict.fromkeys(("rad", "radians"), lambda degrees: degrees * (math.pi / 180)),
}


def parse(equation: object, names: Mapping[str, Value]) -> Value:
    """The value of an equation string. These come from model classes, never from a user's file."""
    return lift(eval(" ".join(str(equation).split()), _NOTATION, names))


def derivative(root: Node, variable: Node) -> Node:
    """The slope of `root` in `variable`, with every flag and every held value fixed."""
    slopes: dict[Node, Value] = {}
    for node in walk(
        [root], stop=lambda node: node.varies < Varies.IN_TIME or node.is_flag or node.op == "held"
    ):
        inner = [slopes.get(arg, Value(ZERO)) for arg in node.args]
        if node is variable:
            slopes[node] = Value(ONE)
        elif not node.is_flag and node.op != "held" and any(slope.re is not ZERO for slope in inner):
            slopes[node] = _chain_rule(node, inner)
    return slopes.get(root, Value(ZERO)).re


def _chain_rule(node: Node, slopes: list[Value]) -> Value:
    result, a, b = Value(node), Value(node.args[0]), Value(node.args[-1])
    da, db = slopes[0], slopes[-1]
    rules: dict[str, Callable[[], Value]] = {
        "+": lambda: da + db,
        "-": lambda: da - db,
        "*": lambda: da * b + a * db,
        "/": lambda: (da - result * db) / b,
        "where": lambda: where(a, slopes[1], db),
        "neg": lambda: -da,
        "absolute": lambda: where(a < 0, -da, da),
        "sqrt": lambda: where(result > 0, 0.5 * da / result, 0),
        "exp": lambda: result * da,
        "log": lambda: da / a,
        "sin": lambda: cos(a) * da,
        "cos": lambda: -sin(a) * da,
        "atan2": lambda: (b * da - a * db) / (a * a + b * b),
        "angle": lambda: da,
    }
    return rules[node.op]()
