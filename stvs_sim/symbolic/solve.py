"""Turns a plant's implicit algebraic equations into explicit expressions."""

from collections.abc import Callable, Mapping

import networkx as nx

from stvs_sim.symbolic.algebra import Value, derivative, equal, sqrt, where
from stvs_sim.symbolic.graph import ONE, ZERO, Node, Varies, literal, substitute, symbols_in, walk


class Solver:
    """Solves equations `residual = 0`, each for the unknown that it is keyed by.

    `last_value(unknown)` starts an iteration, and stands in where an equation loses its unknown, as a frozen
    PI controller's does. `is_zero(node)` says whether parameters make a node vanish.
    """

    def __init__(
        self, last_value: Callable[[Node], Node], is_zero: Callable[[Node], bool], iterations: int
    ) -> None:
        self.last_value, self.is_zero, self.iterations = last_value, is_zero, iterations

    def solve(self, residuals: Mapping[Node, Node]) -> dict[Node, Node]:
        uses = _dependencies(residuals)
        loops = nx.condensation(uses)
        declared = {unknown: position for position, unknown in enumerate(residuals)}
        solution: dict[Node, Node] = {}
        for loop in nx.topological_sort(loops):
            unknowns = sorted(loops.nodes[loop]["members"], key=declared.__getitem__)
            equations = substitute((residuals[unknown] for unknown in unknowns), solution)
            solution |= self._solve_loop(dict(zip(unknowns, equations, strict=True)))
        return solution

    def _solve_loop(self, residuals: dict[Node, Node]) -> dict[Node, Node]:
        """Tear the loop at one unknown: express the others by it, and solve what is left."""
        torn = next(iter(residuals)) if len(residuals) == 1 else _best_tear(residuals)
        others = self.solve({key: value for key, value in residuals.items() if key is not torn})
        (residual,) = substitute([residuals[torn]], others)
        value = self._root(residual, torn)
        return dict(zip(others, substitute(others.values(), {torn: value}), strict=True)) | {torn: value}

    def _root(self, residual: Node, unknown: Node) -> Node:
        slope = derivative(residual, unknown)
        flags = [node for node in walk([residual]) if node.is_flag]
        (at_zero,) = substitute([residual], {unknown: ZERO})
        if unknown not in symbols_in(slope, *flags):
            if self.is_zero(slope):
                return self.last_value(unknown)
            root = -Value(at_zero) / slope
            if slope.varies <= Varies.BY_PLANT or not any(
                node.is_flag for node in walk([slope]) if node.args
            ):
                return root.re
            return where(equal(slope, 0), self.last_value(unknown), root).re
        if derivative(slope, unknown) is literal(-2):  # given squared, as GENROU's psi2 is
            return sqrt(at_zero).re
        return self._newton(residual, slope, unknown)

    def _newton(self, residual: Node, slope: Node, unknown: Node) -> Node:
        # Start with every limiter open: from inside one limit of a high-gain loop, Newton's method would
        # jump to the other limit and back.
        opened = {node: ZERO for node in walk([residual]) if node.op == "at_limit"}
        guess = self.last_value(unknown)
        for iteration in range(self.iterations):
            error, gain = substitute([residual, slope], {unknown: guess} | ({} if iteration else opened))
            guess = (guess - Value(error) / where(equal(gain, 0), ONE, gain)).re
        return guess


def _dependencies(residuals: Mapping[Node, Node]) -> nx.DiGraph:
    uses: nx.DiGraph = nx.DiGraph()
    uses.add_nodes_from(residuals)
    for unknown, residual in residuals.items():
        used = (other for other in symbols_in(residual) if other in residuals and other is not unknown)
        uses.add_edges_from((other, unknown) for other in used)
    return uses


def _best_tear(residuals: dict[Node, Node]) -> Node:
    """The unknown that leaves the smallest loop behind and, of those, one whose equation is explicit."""
    uses = _dependencies(residuals)

    def cost(unknown: Node) -> tuple[int, Varies]:
        rest = nx.restricted_view(uses, [unknown], [])
        largest = max(map(len, nx.strongly_connected_components(rest)))
        return largest, derivative(residuals[unknown], unknown).varies

    return min(residuals, key=cost)
