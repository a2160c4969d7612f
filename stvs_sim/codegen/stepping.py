"""Half a time step of a plant, as expressions.

The method is the two-stage Rosenbrock-W scheme with γ = 1/2. It is of second order with any matrix J in
place of the Jacobian. With J = 0 it is Heun's method; with the true Jacobian, on a linear equation, it is the
trapezoidal rule that ANDES uses. So J holds only the entries that make a state stiff, and costs little.

Each state x has a companion m, which equals x between steps. Both stages compute

    d = 2 (x - m),    x' = m + d + (1 - h J / 2)^-1 (g f(x) - d)

with g = h in the first and h / 2 in the second. The first sets m halfway from x to x', and the second to x'.

An angle, whose rate is linear in some speeds, has a known acceleration a. The first stage takes it to
x + h f + h^2 a / 2, and the second adds h^2 / 12 times the change in a. With that weight, which is Numerov's,
a swing keeps its frequency to fourth order, and so its phase through a long run.
"""

from collections.abc import Collection, Mapping

from stvs_sim.andes_adapter.dynamics import STEP, Memory, State
from stvs_sim.symbolic.algebra import Value, derivative, lift, where
from stvs_sim.symbolic.graph import Node, Varies, substitute, symbol, symbols_in, walk

SECOND_STAGE = symbol("second_stage")


def companion_name(state: str) -> str:
    return f"{state}_mid"


def half_step(
    states: list[State], memories: list[Memory], stiff: Collection[Node], loops: Mapping[Node, Node]
) -> tuple[dict[Node, Node], dict[Node, Node]]:
    """The next value, and the starting value, of every state, companion and memory.

    `loops` gives, for the state that closes each fast feedback loop, the limited amplifier that drives it.
    """
    half = 0.5 * lift(STEP)
    gain = where(SECOND_STAGE, half, STEP)
    by_node = {state.node: state for state in states}
    middle = {state.node: lift(symbol(companion_name(state.node.name))) for state in states}
    moved = {node: 2 * (lift(node) - middle[node]) for node in by_node}
    drive = {node: gain * state.rate - moved[node] for node, state in by_node.items()}

    def entry(row: Node, column: Node) -> Value:
        return (row is column) - half * derivative(by_node[row].rate, column)

    implicit: dict[Node, Value] = {}
    groups = dict.fromkeys(state.stiff_with or (state.node,) for state in states)
    for group in (*groups, *loops.items()):
        if len(group) > 1 or by_node[group[0]].stiff_with or group[0] in stiff:
            matrix = [[entry(row, column) for column in group] for row in group]
            implicit |= zip(group, _solve(matrix, [drive[node] for node in group]), strict=True)

    updates: dict[Node, Node] = {}
    starts: dict[Node, Node] = {}
    corrected = {node: node for node in walk(state.rate for state in states) if node.op == "held"}
    for node, state in sorted(by_node.items(), key=lambda item: (not item[1].stiff_with, item[0] in loops)):
        starts[node] = starts[middle[node].re] = state.start
        if amplifier := loops.get(node):  # it follows what the amplifier's limits have left of its change
            left = lift(updates[amplifier]) - middle[amplifier] - moved[amplifier]
            implicit[node] = (drive[node] - entry(node, amplifier) * left) / entry(node, node)
        if node not in implicit and (acceleration := _acceleration(state, by_node, stiff)) is not None:
            bend = lift(STEP) * STEP * acceleration
            angle = where(SECOND_STAGE, middle[node] + bend / 12, middle[node] + gain * state.rate + bend / 2)
            updates[node], updates[middle[node].re] = (
                angle.re,
                where(SECOND_STAGE, angle, angle - bend / 12).re,
            )
            continue
        # The first stage predicts a motor's flux poorly, so in the second its speed uses the corrected flux.
        change = (
            moved[node] + implicit[node]
            if node in implicit
            else gain * substitute([state.rate], corrected)[0]
        )
        free = limited = middle[node] + change
        for bound, sign in state.limits:
            caught = limited > bound if sign > 0 else limited < bound
            if bound.varies == Varies.IN_TIME:
                # As in ANDES, a limit that moves past a state catches it only while it pushes outwards.
                caught &= sign * lift(state.rate) >= 0
            limited = where(caught, bound, limited)
        updates[node] = limited.re
        if state.stiff_with:
            corrected[node] = where(SECOND_STAGE, limited, node).re
        reached = limited if node in loops.values() else free
        updates[middle[node].re] = where(SECOND_STAGE, limited, 0.5 * (reached + node)).re
    for memory in memories:
        updates[memory.node] = where((lift(STEP) <= 0) | SECOND_STAGE, memory.node, memory.update).re
        starts[memory.node] = memory.start
    return updates, starts


def _acceleration(state: State, states: Mapping[Node, State], stiff: Collection[Node]) -> Value | None:
    """The slope of the state's rate, if that is linear in other states that are neither stiff nor limited."""
    speeds = [node for node in symbols_in(state.rate) if node.varies == Varies.IN_TIME]
    if (
        state.limits
        or not speeds
        or any(node.is_flag and node.varies == Varies.IN_TIME for node in walk([state.rate]))
    ):
        return None
    if any(
        node is state.node or node not in states or node in stiff or states[node].limits for node in speeds
    ):
        return None
    slopes = [derivative(state.rate, node) for node in speeds]
    if any(slope.varies == Varies.IN_TIME for slope in slopes):
        return None
    return sum((lift(slope) * states[node].rate for slope, node in zip(slopes, speeds, strict=True)), lift(0))


def _solve(matrix: list[list[Value]], right: list[Value]) -> list[Value]:
    """Gaussian elimination. It needs no pivoting, since the matrix is near 1 or its diagonal is large."""
    (pivot, *top), *rows = matrix
    if not rows:
        return [right[0] / pivot]
    inverse = 1 / pivot
    factors = [row[0] * inverse for row in rows]
    rest = _solve(
        [
            [entry - factor * above for entry, above in zip(row[1:], top, strict=True)]
            for row, factor in zip(rows, factors, strict=True)
        ],
        [value - factor * right[0] for value, factor in zip(right[1:], factors, strict=True)],
    )
    return [(right[0] - sum(entry * value for entry, value in zip(top, rest, strict=True))) * inverse, *rest]
