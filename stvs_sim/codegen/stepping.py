"""Half a time step of a plant, as expressions.

The method is the two-stage Rosenbrock-W scheme with γ = 1/2. It is of second order with any matrix J in
place of the Jacobian. With J = 0 it is Heun's method; with the true Jacobian, on a linear equation, it is the
trapezoidal rule that ANDES uses. So J holds only the entries that make a state stiff, and costs little.

Each state x has a companion m, which equals x between steps. Both stages compute

    d = 2 (x - m),    x' = m + d + (1 - h J / 2)^-1 (g f(x) - d)

with g = h in the first and h / 2 in the second. The first sets m halfway from x to x', and the second to x'.
"""

from collections.abc import Collection

from stvs_sim.andes_adapter.dynamics import STEP, Memory, State
from stvs_sim.symbolic.algebra import Value, derivative, lift, where
from stvs_sim.symbolic.graph import Node, Varies, substitute, symbol

SECOND_STAGE = symbol("second_stage")


def half_step(
    states: list[State], memories: list[Memory], stiff: Collection[Node]
) -> tuple[dict[Node, Node], dict[Node, Node]]:
    """The next value, and the starting value, of every state, companion and memory."""
    half = 0.5 * lift(STEP)
    gain = where(SECOND_STAGE, half, STEP)
    by_node = {state.node: state for state in states}
    middle = {state.node: lift(symbol(f"{state.node.name}_mid")) for state in states}
    moved = {node: 2 * (lift(node) - middle[node]) for node in by_node}
    drive = {node: gain * state.rate - moved[node] for node, state in by_node.items()}

    def matrix(row: Node, column: Node) -> Value:
        return (row is column) - half * derivative(by_node[row].rate, column)

    updates: dict[Node, Node] = {}
    starts: dict[Node, Node] = {}
    corrected: dict[Node, Node] = {}
    for node, state in sorted(by_node.items(), key=lambda item: not item[1].stiff_with):
        if state.stiff_with:
            (other,) = set(state.stiff_with) - {node}
            first, second = state.stiff_with
            determinant = matrix(first, first) * matrix(second, second) - matrix(first, second) * matrix(
                second, first
            )
            change = moved[node] + (
                matrix(other, other) * drive[node] - matrix(node, other) * drive[other]
            ) * (1 / determinant)
        elif node in stiff:
            change = moved[node] + drive[node] / matrix(node, node)
        else:
            # The first stage is a poor guess at a fast-turning pair, so its users take the second's.
            change = gain * substitute([state.rate], corrected)[0]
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
        updates[middle[node].re] = where(SECOND_STAGE, limited, 0.5 * (free + node)).re
        starts[node] = starts[middle[node].re] = state.start
    for memory in memories:
        updates[memory.node] = where((lift(STEP) <= 0) | SECOND_STAGE, memory.node, memory.update).re
        starts[memory.node] = memory.start
    return updates, starts
