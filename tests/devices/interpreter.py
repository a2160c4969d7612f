"""Steps expression graphs in time without compiling them, which for a hundred plants would take minutes."""

import math

import numpy as np
from numba import njit

from stvs_sim.symbolic.graph import OPERATIONS, Tape, Varies, walk

CODES = {name: code for code, name in enumerate(OPERATIONS)}
ADD, SUB, MUL, DIV, LESS, AT_MOST, EQUAL = map(CODES.get, ("+", "-", "*", "/", "<", "<=", "=="))
WHERE, NEG, ABS, SQRT = map(CODES.get, ("where", "neg", "absolute", "sqrt"))
EXP, LOG, SIN, COS, ATAN2 = map(CODES.get, ("exp", "log", "sin", "cos", "atan2"))
COPY = CODES["at_limit"]  # as is every operation that only marks its first argument


def run(start, settle, advance, watched, inputs, samples, advances_per_sample):
    """(sample, watched, lane). `start`, `settle` and `advance` give the values of the symbols that change.

    Before each `advance`, `settle` is repeated until it changes nothing. `inputs` are the other symbols.
    """
    roots = [*start, *settle.values(), *advance.values(), *watched]
    nodes = walk(roots, stop=lambda node: node.varies < Varies.IN_TIME)
    row = {node: index for index, node in enumerate(nodes)}
    known = {node: node for node in nodes if node.varies < Varies.IN_TIME} | start
    lanes = len(next(iter(inputs.values())))
    values = np.zeros((len(nodes) + len(settle) + len(advance), lanes))
    for node, value in zip(known, Tape(known.values())(inputs), strict=True):
        values[row[node]] = np.ravel(value)

    def code(outputs, updates):
        moving = walk(outputs, stop=lambda node: node.varies < Varies.IN_TIME)
        rows = [
            [CODES[node.op], row[node], *(row[arg] for arg in (node.args * 3)[:3])]
            for node in moving
            if node.args and node.varies == Varies.IN_TIME
        ]
        spare = range(len(nodes), len(values))
        rows += [[COPY, at, row[new], 0, 0] for at, new in zip(spare, updates.values(), strict=False)]
        rows += [[COPY, row[old], at, 0, 0] for at, old in zip(spare, updates, strict=False)]
        return np.array(rows)

    programs = code(settle.values(), settle), code(advance.values(), advance), code(watched, {})
    rows = (np.array([row[node] for node in each]) for each in (settle, watched))
    return _run(values, *programs, *rows, samples, advances_per_sample)


@njit(error_model="numpy")
def _run(values, settle, advance, watch, settled, watched, samples, advances_per_sample):
    lanes = values.shape[1]
    recorded = np.empty((samples, len(watched), lanes), dtype=np.float32)
    last = np.zeros((len(settled), lanes))
    for count in range(samples * advances_per_sample):
        for _ in range(40):
            for index, row in enumerate(settled):
                for lane in range(lanes):
                    last[index, lane] = values[row, lane]
            _execute(settle, values)
            moved = False
            for index, row in enumerate(settled):
                for lane in range(lanes):
                    moved |= abs(values[row, lane] - last[index, lane]) > 1e-7
            if not moved:
                break
        if count % advances_per_sample == 0:
            _execute(watch, values)
            for index, row in enumerate(watched):
                for lane in range(lanes):
                    recorded[count // advances_per_sample, index, lane] = values[row, lane]
        _execute(advance, values)
    return recorded


@njit(error_model="numpy")
def _execute(code, values):
    lanes = range(values.shape[1])
    for line in range(len(code)):
        op, out, a, b, c = code[line, 0], code[line, 1], code[line, 2], code[line, 3], code[line, 4]
        if op == MUL:
            for i in lanes:
                values[out, i] = values[a, i] * values[b, i]
        elif op == ADD:
            for i in lanes:
                values[out, i] = values[a, i] + values[b, i]
        elif op == SUB:
            for i in lanes:
                values[out, i] = values[a, i] - values[b, i]
        elif op == WHERE:
            for i in lanes:
                values[out, i] = values[b, i] if values[a, i] != 0 else values[c, i]
        elif op == COPY:
            for i in lanes:
                values[out, i] = values[a, i]
        elif op == LESS:
            for i in lanes:
                values[out, i] = values[a, i] < values[b, i]
        else:
            for i in lanes:
                values[out, i] = _rarer(op, values[a, i], values[b, i])


@njit(error_model="numpy", inline="always")
def _rarer(op, a, b):
    if op == DIV:
        return a / b
    if op in (AT_MOST, EQUAL):
        return 1.0 if a == b or (op == AT_MOST and a < b) else 0.0
    if op in (NEG, ABS):
        return -a if op == NEG else abs(a)
    if op == SQRT:
        return np.sqrt(a)
    if op in (EXP, LOG):
        return np.exp(a) if op == EXP else np.log(a)
    if op in (SIN, COS):
        return np.sin(a) if op == SIN else np.cos(a)
    return math.atan2(a, b) if op == ATAN2 else a
