import numpy as np
import pytest

from stvs_learn.online import ChannelMap, assess_recording, find_events, read_recording
from stvs_learn.online.recordings.waveforms import amplitude
from stvs_sim.common.errors import StvsError


def write_record(path, rate, channels, *, promised=None, frequency=60):
    """An ASCII record of `channels`: (name, phase, unit) -> values."""
    values = np.array(list(channels.values())).T
    lines = ["Test,1,1999", f"{len(channels)},{len(channels)}A,0D"]
    lines += [
        f"{n},{name},{ph},,{unit},1,0,0,-1e6,1e6,1,1,P" for n, (name, ph, unit) in enumerate(channels, 1)
    ]
    lines += [str(frequency), "1", f"{rate},{promised or len(values)}", *["31/01/2024,12:00:00.000000"] * 2]
    path.write_text("\n".join([*lines, "ASCII", "1", ""]))
    rows = (f"{n},0,{','.join(f'{value:.5f}' for value in row)}\n" for n, row in enumerate(values, 1))
    path.with_suffix(".dat").write_text("".join(rows))
    return path


@pytest.mark.parametrize(("rate", "frequency"), [(1000, 50), (1000, 60), (1601.3, 50), (15360, 60)])
def test_the_amplitude_ignores_offset_and_harmonics(rate, frequency):
    time, at = np.arange(0, 0.3, 1 / rate), np.arange(0, 0.3, 1 / 240)
    angle = 2 * np.pi * frequency * time
    wave = 3 * np.cos(angle + 1) + 0.5 + 0.2 * np.cos(3 * angle)
    wave[time.searchsorted(0.2)] = np.nan
    found = amplitude(time, wave, at, frequency)
    assert found[(at > 0.02) & (at < 0.18)] == pytest.approx(3, rel=2e-3)
    assert np.isnan(found[[0, 48, -1]]).all()


def test_three_phase_waveforms_and_magnitudes_give_the_right_verdict(tmp_path, model, frames_of):
    fine = frames_of("fidvr", rate=1200, lead=0.3)
    time, voltage = fine.time[:1200], fine.voltage[:1200]
    channels = {
        ("Bus 4 V", phase, "kV"): voltage[:, 0]
        * 230
        * np.sqrt(2 / 3)
        * np.cos(2 * np.pi * (60 * time - k / 3))
        for k, phase in enumerate("ABC")
    }
    channels |= {(f"Bus {bus}", "", "p.u."): voltage[:, k] for k, bus in enumerate(fine.buses) if k}
    channels["Bus 4", "A", "A"] = time
    path = write_record(tmp_path / "fault.CFG", 1200, channels)
    recording = read_recording(path.with_suffix(".dat"), ChannelMap(base_kv=230))
    assert recording.voltage[10] == pytest.approx(voltage[0], abs=1e-3)
    (assessment,) = assess_recording(model, recording)
    assert (assessment.label, assessment.reliable) == ("fidvr", True)
    assert assessment.as_record(recording.start)["timestamp"].startswith("2024-01-31T12:00:00.")


def test_a_damaged_record_names_its_trouble(tmp_path):
    wave = {("Bus 4", "", "pu"): np.cos(np.arange(200) * np.pi / 10)}
    path = tmp_path / "record.cfg"
    for options, message in [
        ({"promised": 300}, "promises 300 samples"),
        ({"frequency": 0}, "line frequency"),
    ]:
        with pytest.raises(StvsError, match=message):
            read_recording(write_record(path, 1200, wave, **options))
    path.write_text("not,a\nrecord")
    with pytest.raises(StvsError, match="damaged or is not COMTRADE"):
        read_recording(path)
    path.with_suffix(".dat").unlink()
    with pytest.raises(StvsError, match=r"record\.dat is not beside it"):
        read_recording(path)


def test_the_powerfactory_record_has_a_step_that_stays(samples):
    channels = [f"AC Voltage Source:m:u:bus1:{phase}" for phase in "ABC"]
    path = samples / "comtrade" / "powerfactory" / "test_comtrade.cfg"
    recording = read_recording(path, ChannelMap(bus={1: {"channels": channels}}))
    (event,) = find_events(recording.time, recording.voltage)
    assert (event.started_at, event.prefault[0], event.lowest[0]) == pytest.approx((0.5, 1, 0.9), abs=0.01)
    assert event.cleared_at is None


def test_the_relay_record_is_steady_in_primary_volts(samples):
    channel_map = ChannelMap(bus={1: {"channels": ["J2 -VA", "J2 -VB", "J2 -VC"], "base_kv": 0.81}})
    recording = read_recording(samples / "comtrade" / "relay" / "real_1999_bin.cfg", channel_map)
    assert recording.voltage[5:-5] == pytest.approx(1, abs=0.02)
    assert find_events(recording.time, recording.voltage) == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("sample_ascii.cfg", "no voltage"),
        ("sample_ascii.cff", "no voltage"),
        ("sample_iso8859-1.cfg", "no voltage"),
        ("sample_float32.cff", "no voltage"),
        ("sample_bin.cfg", "under two cycles"),
    ],
)
def test_format_samples_open_and_say_why_they_cannot_be_assessed(samples, name, message):
    channel_map = ChannelMap(bus={1: {"channels": ["VA", "VB", "VC"], "base_kv": 13.8}})
    with pytest.raises(StvsError, match=message):
        read_recording(samples / "comtrade" / "python-comtrade" / name, channel_map)
