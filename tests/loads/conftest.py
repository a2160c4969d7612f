import pytest

from tests.loads.records import Rig


@pytest.fixture
def rig(tmp_path):
    return Rig(tmp_path)
