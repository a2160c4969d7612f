import numpy as np
import xarray as xr

from stvs_learn.labelling.later_voltages import LATER_WIDTH, later_voltages
from stvs_learn.labelling.rule import LabelRule

RULE = LabelRule(settle_time=4)
TIME = np.linspace(0, RULE.settle_time, 401)
PREFAULT = np.array([[1.05, 0.95]])


def later(relative):
    """The lowest and the mean voltages, for one run of two buses."""
    block = xr.Dataset(
        {
            "voltage": (("scenario", "time", "bus"), (relative * PREFAULT)[np.newaxis]),
            "prefault_voltage": (("scenario", "bus"), PREFAULT),
        },
        coords={"time": TIME},
    )
    return later_voltages(block, RULE).reshape(2, LATER_WIDTH // 2)


def test_later_voltages_are_relative_to_each_bus_before_the_fault():
    lowest, mean = later(np.tile([0.5, 1.0], (len(TIME), 1)))
    np.testing.assert_allclose([lowest, mean], 0, atol=1e-6)


def test_a_run_that_ends_in_a_pole_slip_has_finite_later_voltages():
    relative = np.ones((len(TIME), 2))
    relative[0.6 * RULE.settle_time < TIME] = np.nan
    lowest, mean = later(relative)
    np.testing.assert_allclose(lowest, [1, 1, 1, 1, 1, 1, -1, -1], atol=1e-6)
    np.testing.assert_allclose(mean[-3:], [1, -1.4, -1.4], atol=1e-6)
