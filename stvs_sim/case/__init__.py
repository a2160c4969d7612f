"""The case file: a module for each of its tables, and `load_case`."""

from stvs_sim.case.loading import load_case
from stvs_sim.case.schema import Case

__all__ = ["Case", "load_case"]
