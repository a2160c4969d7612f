import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
import xarray as xr

from stvs_sim import open_dataset

SWEPT = Path(__file__).parent / "released" / "ieee9.nc"


@pytest.mark.parametrize(
    "chosen",
    [
        {"scenario": 99},
        {"scenario": [40, 2, 3, 99, 2], "bus": [5, 1], "time": [7, 3]},
        {"scenario": slice(90, 5, -3), "time": 7, "bus": slice(2, 9)},
        {"scenario": slice(0), "bus": 0},
    ],
)
def test_any_selection_of_voltages_reads_as_in_plain_xarray(chosen):
    with open_dataset(SWEPT) as runs, xr.open_dataset(SWEPT) as plain:
        copied = pickle.loads(pickle.dumps(runs))
        xr.testing.assert_identical(copied.voltage.isel(chosen), plain.voltage.isel(chosen))


def test_damage_anywhere_in_a_file_is_never_a_traceback(command, monkeypatch):
    monkeypatch.setattr("stvs_learn.report.labels.save_labels", lambda *_: "")
    whole = SWEPT.read_bytes()
    with h5py.File(SWEPT) as file:
        chunk = file["voltage"].id.get_chunk_info(1).byte_offset
    for place, start in enumerate([whole.index(b'"motor_share"'), whole.index(b"scale_factor"), chunk + 50]):
        Path(f"{place}.nc").write_bytes(whole[:start] + b"\xff" * 8 + whole[start + 8 :])
        status, _, err = command("label", f"{place}.nc")
        assert (status, f"{place}.nc is damaged" in err) == (2, True), err


@pytest.mark.parametrize("name", ["case", "needed_duration", "input_hashes"])
def test_an_attribute_that_makes_no_sense_is_named(command, runs, dataset_file, name):
    runs.assign_attrs({name: np.array([1, 2])}).to_netcdf("odd.nc")
    status, _, err = command("fit", dataset_file, "odd.nc", "--model", "dt")
    assert (status, "damaged attribute" in err, name in err) == (2, True, True)
