import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PROJECT = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text(encoding="utf-8"))["project"]
DECLARED = list(map(Requirement, PROJECT["dependencies"] + PROJECT["optional-dependencies"]["dev"]))


@pytest.mark.parametrize(
    ("name", "version"),
    [("numpy", "2.1.3"), ("joblib", "1.4.2"), ("comtrade", "0.1.2"), ("pandapower", "4.0")],
)
def test_a_version_that_fails_or_may_reorder_a_grid_is_not_allowed(name, version):
    (requirement,) = (each for each in DECLARED if each.name == name)
    assert version not in requirement.specifier
