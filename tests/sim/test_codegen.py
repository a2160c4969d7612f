import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from stvs_sim.andes_adapter.scope import is_zero
from stvs_sim.codegen import lanes
from stvs_sim.symbolic.algebra import derivative, lift, parse
from stvs_sim.symbolic.graph import Tape, Varies, parameter, symbol
from stvs_sim.symbolic.solve import Solver

X, Y = symbol("x"), symbol("y", Varies.BY_SCENARIO)
NAMES = {"x": lift(X), "y": lift(Y), "k": lift(parameter("k", [0.7]))}
NUMPY = {"k": 0.7, "sin": np.sin, "cos": np.cos, "abs": np.abs, "Indicator": lambda flag: flag * 1.0}
EXPRESSIONS = st.recursive(
    st.sampled_from(["x", "y", "k", "0", "1", "2.5", "(-1)", "Indicator(x < y)"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*"), inner),
        st.builds("({} / (2 + {}**2))".format, inner, inner),
        st.builds("{}({} + x)".format, st.sampled_from(["sin", "cos", "-"]), inner),
    ),
    max_leaves=12,
)


def evaluate(node, x, y):
    return np.ravel(Tape([node])({"x": x, "y": y})[0])[0]


@given(EXPRESSIONS)
def test_simplification_keeps_an_expressions_value_and_slope(text):
    node, x, y = parse(text, NAMES).re, 0.3, 0.9
    exact = [eval(text, NUMPY | {"x": x + shift, "y": y}) for shift in (0, 1e-6, -1e-6)]
    assert evaluate(node, x, y) == pytest.approx(exact[0], abs=1e-12)
    assert evaluate(derivative(node, X), x, y) == pytest.approx(
        (exact[1] - exact[2]) / 2e-6, rel=1e-5, abs=1e-6
    )


def test_complex_arithmetic_follows_numpy():
    text = "conj(x + 1j * y) * exp(1j * x) / (k - 2j) + log(y + 1j * x) * abs(x - 1j)"
    value = parse(text, NAMES)
    exact = eval(text, {"x": 0.3, "y": -0.9, "k": 0.7, "conj": np.conj, "exp": np.exp, "log": np.log})
    assert complex(evaluate(value.re, 0.3, -0.9), evaluate(value.im, 0.3, -0.9)) == pytest.approx(exact)


@pytest.mark.parametrize(
    "equations", [("a + 2 * b - x", "b - k * a + y"), ("a**3 + a + b - x", "b - sin(a) * y")]
)
def test_the_solver_zeroes_the_residuals_of_a_loop(equations):
    unknowns = {name: symbol(name) for name in "ab"}
    names = NAMES | {name: lift(node) for name, node in unknowns.items()}
    residuals = {node: parse(text, names).re for node, text in zip(unknowns.values(), equations, strict=True)}
    solution = Solver(lambda _: lift(0).re, is_zero, 6).solve(residuals)
    values = {name: evaluate(solution[node], 0.3, 0.9) for name, node in unknowns.items()}
    assert [eval(text, NUMPY | values | {"x": 0.3, "y": 0.9}) for text in equations] == pytest.approx(
        [0, 0], abs=1e-10
    )


@pytest.mark.parametrize(("precision", "tolerance"), [("float64", 1e-12), ("float32", 2e-5)])
def test_lane_functions_match_numpy(precision, tolerance):
    @njit
    def fill(table):
        for first in range(0, len(table), 7):
            rows = lanes.pointer_to(table, first)
            x, y = lanes.load(rows, 0), lanes.load(rows, 1)
            lanes.store(rows, 2, lanes.sin(x))
            lanes.store(rows, 3, lanes.cos(x))
            lanes.store(rows, 4, lanes.atan2(y, x))
            lanes.store(rows, 5, lanes.exp(0.0 - lanes.absolute(x) / 16))
            lanes.store(rows, 6, lanes.log(lanes.absolute(x) + 0.125))

    row = lanes.row_type(precision)
    table = np.random.default_rng(0).uniform(-100, 100, (200, 7, *row["lanes"].shape)).astype(precision)
    table[0, :2, :4] = [[0, 1, 0, -1], [1, 0, -1, 0]]
    fill(table.ravel().view(row))
    x, y, *results = table.astype(float).swapaxes(0, 1)
    expected = np.sin(x), np.cos(x), np.arctan2(y, x), np.exp(-abs(x) / 16), np.log(abs(x) + 0.125)
    np.testing.assert_allclose(results, expected, rtol=0, atol=tolerance)


def test_no_name_from_a_case_reaches_kernel_source(simulator_for):
    hostile = "load.motors.'\"; import os #'.share=0.5"
    simulator = simulator_for("ieee9", hostile)
    assert any("import os" in name for name in simulator.model.study.unit_names)
    assert not any("import os" in program.source for program in simulator.programs)
