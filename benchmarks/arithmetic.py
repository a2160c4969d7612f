"""How near the time loop comes to a core's peak rate of float32 arithmetic."""

import ast
import time

import numpy as np
from numba import njit

from stvs_sim import Simulator
from stvs_sim.codegen.lanes import load, pointer_to, row_type, store

ROW = row_type("float32")
(LANES,) = ROW["lanes"].shape


def kernel_rate() -> float:
    """A lower bound, in FLOP/s: it leaves out most of the network's iterations, and its factorisations."""
    simulator = Simulator("ne39")
    network = simulator.model.network
    step = 2 * (16 * len(network.pattern.neighbour) + 13 * network.size)
    for program in simulator.programs:
        operations = (
            node
            for node in ast.walk(ast.parse(program.source))
            if isinstance(node, ast.BinOp) and not _is_address(node)
        )
        step += len(program.constants) * sum(1 for _ in operations)
    batch, started = simulator.start(simulator.sampler.draw(0, 512)), time.process_time()
    batch.advance()
    return LANES * batch._runs.steps * step / (time.process_time() - started)


def _is_address(node: ast.BinOp) -> bool:
    return any(
        isinstance(side, ast.Constant) and isinstance(side.value, int) for side in (node.left, node.right)
    )


def peak_rate() -> float:
    """FLOP/s of independent fused multiply-adds in registers."""
    table, rounds = np.full(7 * LANES, 0.5, np.float32).view(ROW), 50_000_000
    _multiply_add(table, 1)
    started = time.process_time()
    _multiply_add(table, rounds)
    return 2 * 6 * LANES * rounds / (time.process_time() - started)


@njit
def _multiply_add(table: np.ndarray, rounds: int) -> None:
    rows = pointer_to(table, 0)
    k = load(rows, 6)
    a, b, c, d, e, f = (
        load(rows, 0),
        load(rows, 1),
        load(rows, 2),
        load(rows, 3),
        load(rows, 4),
        load(rows, 5),
    )
    for _ in range(rounds):
        a, b, c, d, e, f = a * k + k, b * k + k, c * k + k, d * k + k, e * k + k, f * k + k
    store(rows, 0, a + b + c + d + e + f)
