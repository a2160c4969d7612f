"""One sag, as recorders and spreadsheets save it."""

import numpy as np
import pytest
from pytest import approx

from stvs_learn.online import ChannelMap, find_events, read_recording

NAMES = [
    "csv-upper-month", "ct-1991-date", "ct-blank-lines", "ct-comma-in-station",
    "ct-missing-1991", "ct-missing-blank-2013", "ct-utf8-names", "ct-whole-second",
]  # fmt: skip


@pytest.mark.parametrize("name", NAMES)
def test_each_file_gives_the_sag(samples, name):
    folder = samples.parent / "faults" / "files" / name
    if name.startswith("csv"):
        recording = read_recording(folder / "r.csv")
    else:
        recording = read_recording(folder / "r.cfg", ChannelMap.load(folder / "map.toml"))
    (event,) = find_events(recording.time, recording.voltage)
    bus = recording.buses.index(4)
    assert (event.started_at, event.cleared_at) == approx((0.5, 0.6), abs=0.02)
    assert (event.lowest[bus], np.nanmax(recording.voltage[:, bus])) == approx((0.3, 1), abs=0.01)
