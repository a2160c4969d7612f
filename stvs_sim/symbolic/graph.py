"""Expression graphs, built by evaluating ANDES's equation strings on `Node`s.

SymPy is a poor fit here: it rewrites the selects that stand for limiters, and takes seconds a plant. These
graphs share subexpressions, fold whatever the parameters decide, and know how often each value changes.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from typing import Any
from weakref import WeakValueDictionary

import numpy as np


class Varies(IntEnum):
    NEVER = 0  # a literal
    BY_PLANT = 1  # decided by parameters, so its value for each plant is known
    BY_SCENARIO = 2
    IN_TIME = 3


OPERATIONS: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "<": lambda a, b: np.less(a, b) * 1.0,
    "<=": lambda a, b: np.less_equal(a, b) * 1.0,
    "==": lambda a, b: np.equal(a, b) * 1.0,
    "where": lambda condition, yes, no: np.where(np.not_equal(condition, 0), yes, no),
    "neg": np.negative,
    "absolute": np.abs,
    "sqrt": np.sqrt,
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "atan2": np.arctan2,
    "at_limit": lambda flag: flag,  # marks a limiter's flag
    "held": lambda value: value,  # marks a value that slopes pass over
    "angle": lambda angle, cosine, sine: angle,  # an angle whose cosine and sine are at hand
}


class Node:
    """A real value. Equal expressions are one object, so nodes compare and hash by identity."""

    __slots__ = ("__weakref__", "args", "is_flag", "name", "op", "value", "varies")

    def __init__(self, op: str, args: tuple[Node, ...], varies: Varies, name: str = "", value: Any = None):
        self.op, self.args, self.varies, self.name, self.value = op, args, varies, name, value
        self.is_flag: bool = (
            op in ("<", "<=", "==", "at_limit")
            or (op == "where" and args[1].is_flag and args[2].is_flag)
            or (op == "literal" and value in (0, 1))
        )


_nodes: WeakValueDictionary[Any, Node] = WeakValueDictionary()


def literal(value: float) -> Node:
    return _nodes.setdefault(float(value), Node("literal", (), Varies.NEVER, value=float(value)))


ZERO, ONE = literal(0), literal(1)


def symbol(name: str, varies: Varies = Varies.IN_TIME) -> Node:
    return Node("symbol", (), varies, name)


def parameter(name: str, values: Any) -> Node:
    """One known value for each plant. Where all are 0 or all are 1, the kernel is specialised on that."""
    values = np.asarray(values, dtype=float).reshape(-1, 1)
    for special in (ZERO, ONE):
        if (values == special.value).all():
            return special
    return Node("parameter", (), Varies.BY_PLANT, name, values)


def apply(op: str, *args: Node) -> Node:
    """The node for `op` on `args`, in its simplest form."""
    key = (op, *args)
    if (known := _nodes.get(key)) is not None:
        return known
    varies = max(arg.varies for arg in args)
    node = None if varies == Varies.NEVER else _simplified(op, args, varies)
    if node is None and varies <= Varies.BY_PLANT:
        with np.errstate(all="ignore"):
            value = OPERATIONS[op](*(arg.value for arg in args))
        node = literal(value) if varies == Varies.NEVER else parameter("", value)
        return node if node.op == "literal" else _nodes.setdefault(key, node)
    return node or _nodes.setdefault(key, Node(op, args, varies))


def _simplified(op: str, args: tuple[Node, ...], varies: Varies) -> Node | None:
    a, b = args[0], args[-1]
    match op:
        case "+" if ZERO in args:
            return b if a is ZERO else a
        case "+" if b.op == "neg":
            return apply("-", a, b.args[0])
        case "+" if a.op == "neg":
            return apply("-", b, a.args[0])
        case "+" if b.op == "-" and b.args[1] is a:  # a device's term takes the place of a set point
            return b.args[0]
        case "+" if a.op == b.op == "where" and a.args[0] is b.args[0] and a.args[2] is b.args[1] is ZERO:
            return apply("where", a.args[0], a.args[1], b.args[2])
        case "-" if b is ZERO:
            return a
        case "-" if a is b:
            return ZERO
        case "-" if a is ZERO:
            return apply("neg", b)
        case "-" if b.op == "neg":
            return apply("+", a, b.args[0])
        case "-" if a is ONE and b.is_flag:
            return apply("where", b, ZERO, ONE)
        case "neg" if a.op == "neg":
            return a.args[0]
        case "*":
            return _product(a, b) if a.varies <= b.varies else apply("*", b, a)
        case "/" if a is ZERO or b is ONE:
            return a
        case "/" if b.varies < varies:
            return apply("*", apply("/", ONE, b), a)
        case "/" if b.op == "symbol" and (quotient := _without_factor(a, b)):  # power over voltage
            return quotient
        case "where" if a.varies == Varies.NEVER:
            return args[1] if a.value else b
        case "where" if args[1] is b or (
            b.varies == Varies.BY_PLANT and np.array_equal(args[1].value, b.value)
        ):
            return b
        case "where" if a.op == "where" and a.args[1:] == (ZERO, ONE):
            return apply("where", a.args[0], b, args[1])
        case "where" if a.is_flag and args[1:] == (ONE, ZERO):
            return a
        case "sin" | "cos" if _holds_angle(a):
            return _expanded(op, a)
    return None


def _product(slow: Node, fast: Node) -> Node | None:
    if ZERO in (slow, fast):
        return ZERO
    for factor, other in ((slow, fast), (fast, slow)):
        if factor is ONE:
            return other
        if factor is literal(-1):
            return apply("neg", other)
        if factor.op == "neg":
            return apply("neg", apply("*", factor.args[0], other))
    for factor, other in ((slow, fast), (fast, slow)):
        if factor.is_flag:
            return apply("where", factor, other, ZERO)
    # Gather the factors that change less often, so that their product leaves the time loop.
    if fast.op == "*" and max(slow.varies, fast.args[0].varies) < fast.varies:
        return apply("*", apply("*", slow, fast.args[0]), fast.args[1])
    return None


def _without_factor(node: Node, factor: Node, depth: int = 5) -> Node | None:
    """`node` over `factor`, if each of its terms has that factor near the top."""
    if node is factor:
        return ONE
    if not depth or node.op not in ("*", "+", "-", "neg"):
        return None
    parts = [_without_factor(arg, factor, depth - 1) for arg in node.args]
    if node.op == "*":
        first, second = parts
        return apply("*", first, node.args[1]) if first else second and apply("*", node.args[0], second)
    return apply(node.op, *filter(None, parts)) if all(parts) else None


def _holds_angle(node: Node) -> bool:
    return node.op == "angle" or (node.op in ("+", "-", "neg") and any(map(_holds_angle, node.args)))


def _expanded(op: str, node: Node) -> Node:
    """The sine or cosine of a sum, from those of its terms."""
    if node.op == "angle":
        return node.args[1 if op == "cos" else 2]
    first, second = (ZERO, *node.args) if node.op == "neg" else node.args
    cos_first, sin_first, cos_second = apply("cos", first), apply("sin", first), apply("cos", second)
    sin_second = apply("sin", second) if node.op == "+" else apply("neg", apply("sin", second))
    if op == "cos":
        return apply("-", apply("*", cos_first, cos_second), apply("*", sin_first, sin_second))
    return apply("+", apply("*", sin_first, cos_second), apply("*", cos_first, sin_second))


def walk(roots: Iterable[Node], stop: Callable[[Node], bool] = lambda node: False) -> list[Node]:
    """Every node under `roots`, each after its arguments. It does not descend where `stop` holds."""
    seen: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(list(roots))]
    while stack:
        node, ready = stack.pop()
        if node in seen:
            continue
        if ready or not node.args or stop(node):
            seen[node] = None
        else:
            stack += [(node, True), *((arg, False) for arg in reversed(node.args))]
    return list(seen)


def symbols_in(*roots: Node) -> list[Node]:
    return [node for node in walk(roots) if node.op == "symbol"]


def substitute(roots: Iterable[Node], replacements: Mapping[Node, Node]) -> list[Node]:
    roots = list(roots)
    rebuilt = dict(replacements)
    for node in walk(roots, stop=replacements.__contains__):
        if node not in rebuilt:
            args = tuple(rebuilt[arg] for arg in node.args)
            rebuilt[node] = node if args == node.args else apply(node.op, *args)
    return [rebuilt[root] for root in roots]


class Tape:
    """Evaluates nodes on NumPy arrays of shape (plant, scenario). Unlike a graph, it can be pickled."""

    def __init__(self, roots: Iterable[Node]) -> None:
        roots = list(roots)
        position = {node: index for index, node in enumerate(walk(roots))}
        self._outputs = [position[root] for root in roots]
        self._steps = [
            (node.op, [position[arg] for arg in node.args], node.name, node.value) for node in position
        ]
        # By step: the values that it is the last to use. Dropping those keeps the work in the processor's cache.
        last_use = {arg: index for index, step in enumerate(self._steps) for arg in step[1]}
        kept = set(self._outputs)
        self._spent = [
            [arg for arg in step[1] if last_use[arg] == index and arg not in kept]
            for index, step in enumerate(self._steps)
        ]

    def __call__(self, inputs: Mapping[str, Any], plants: Any = slice(None)) -> list[Any]:
        """`inputs` are those of all plants, or of the positions `plants`."""
        values: list[Any] = []
        with np.errstate(all="ignore"):
            for (op, args, name, value), spent in zip(self._steps, self._spent, strict=True):
                if args:
                    value = OPERATIONS[op](*[values[arg] for arg in args])
                elif op == "parameter" and len(value) > 1:
                    value = value[plants]
                values.append(inputs[name] if op == "symbol" else value)
                for arg in spent:
                    values[arg] = None
        return [values[output] for output in self._outputs]
