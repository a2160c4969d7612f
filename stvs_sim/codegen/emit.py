"""Writes expression graphs as the source of Numba kernels.

The source holds only numbers and names from model classes. Nothing in it comes from a user's file.
"""

from collections import Counter
from collections.abc import Mapping

from stvs_sim.andes_adapter.dynamics import STEP, Port
from stvs_sim.codegen import layout
from stvs_sim.symbolic.graph import Node, Varies, walk

_HEADER = '''"""Kernels for plants of {title}, generated from the equations of those ANDES models."""

from math import inf, nan

from stvs_sim.codegen.lanes import absolute
from stvs_sim.codegen.lanes import atan2
from stvs_sim.codegen.lanes import cos
from stvs_sim.codegen.lanes import exp
from stvs_sim.codegen.lanes import load
from stvs_sim.codegen.lanes import log
from stvs_sim.codegen.lanes import neg
from stvs_sim.codegen.lanes import sin
from stvs_sim.codegen.lanes import sqrt
from stvs_sim.codegen.lanes import store
from stvs_sim.codegen.lanes import where
'''
type Addition = tuple[int, int, Node]  # a port, a row of its bus, and what is added to that
_INFIX = ("+", "-", "*", "/", "<", "<=", "==")
_LONGEST_INLINED = 60  # characters


class Emitter:
    """Builds one family's module, and learns on the way which rows and constants each plant needs."""

    def __init__(self, title: str, ports: list[Port], connected: list[Node], stored: list[Node]) -> None:
        self.title, self.ports, self.connected = title, ports, connected
        # A plant's rows hold the `stored` symbols, then the values that change only with the scenario.
        self.rows: dict[Node, int] = {node: row for row, node in enumerate(stored)}
        self.constants: dict[Node, int] = {}
        self._bodies: dict[str, list[str]] = {}

    def kernel(self, name: str, updates: Mapping[Node, Node], additions: list[Addition]) -> None:
        """Add a kernel that replaces stored symbols, and adds values to the buses' rows."""
        roots = [*updates.values(), *(node for _, _, node in additions)]
        nodes = walk(roots, stop=lambda node: node.varies < Varies.IN_TIME)
        uses = Counter(
            [*roots, *(arg for node in nodes if node.varies == Varies.IN_TIME for arg in node.args)]
        )
        # A plant's `ports` are the first rows of its buses, then the rows of its units' connected shares.
        places = [f"bus{port}" for port in range(len(self.ports))] + [
            f"{node.name}_row" for node in self.connected
        ]
        lines = [f"{name} = ports[{len(places)} * plant + {index}]" for index, name in enumerate(places)]
        text: dict[Node, str] = {}
        for node in nodes:
            expression = self._expression(node, text)
            computed = node.varies == Varies.IN_TIME and node.op != "symbol"
            if node.op == "literal" or (computed and uses[node] == 1 and len(expression) <= _LONGEST_INLINED):
                text[node] = (
                    f"({expression})" if node.op in _INFIX or expression.startswith("-") else expression
                )
            else:
                known = node.name.lower().replace(".", "_").replace(" ", "")
                text[node] = (
                    known if node.varies == Varies.IN_TIME and known else f"{known or 't'}_{len(lines)}"
                )
                lines.append(f"{text[node]} = {expression}")
        for target, node in updates.items():
            lines.append(f"store(rows, row + {self.rows[target]}, {text[node]})  # {target.name}")
        for port, row, node in additions:
            lines.append(f"store(grid, bus{port} + {row}, load(grid, bus{port} + {row}) + {text[node]})")
        self._bodies[name] = lines

    def source(self) -> str:
        parts = [_HEADER.format(title=self.title)]
        for name, lines in self._bodies.items():
            first = f"row, constant = {len(self.rows)} * plant, {len(self.constants)} * plant"
            body = "".join(f"        {line}\n" for line in (first, *lines))
            parts.append(
                f"def {name}(rows, constants, ports, count, grid):\n    for plant in range(count):\n{body}"
            )
        return "\n\n".join(parts)

    def _expression(self, node: Node, text: Mapping[Node, str]) -> str:
        if node.varies == Varies.NEVER:
            return repr(node.value)
        if node.varies == Varies.BY_PLANT:
            return f"constants[constant + {self.constants.setdefault(node, len(self.constants))}]"
        if node.varies == Varies.BY_SCENARIO or node in self.rows:
            return f"load(rows, row + {self.rows.setdefault(node, len(self.rows))})"
        if node.op == "symbol":
            return f"load(grid, {self._grid_row(node)})"
        args = [text[arg] for arg in node.args]
        if node.op in ("at_limit", "angle", "held"):
            return args[0]
        return f" {node.op} ".join(args) if node.op in _INFIX else f"{node.op}({', '.join(args)})"

    def _grid_row(self, node: Node) -> str:
        places = {STEP: str(layout.STEP)}
        places |= {node: f"{node.name}_row" for node in self.connected}
        for index, port in enumerate(self.ports):
            rows = {port.magnitude: layout.MAGNITUDE, port.cosine: layout.COSINE, port.sine: layout.SINE}
            places |= {symbol: f"bus{index} + {row}" for symbol, row in rows.items()}
        return places[node]
