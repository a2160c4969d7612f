import struct
from datetime import datetime

import comtrade
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn.online import ChannelMap, assess_recording, find_events, read_recording
from stvs_learn.online.recordings.comtrade import dat
from stvs_learn.online.recordings.comtrade.cfg import parse_cfg
from stvs_learn.online.recordings.comtrade.waveforms import amplitude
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
        ({"promised": 150}, "promises 150 samples, and the data hold 200"),
        ({"frequency": 50}, "line frequency of 50 Hz, and its waveforms have 60 Hz"),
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


TIME = np.arange(480) / 1200
LEVEL = np.where((TIME >= 0.2) & (TIME < 0.3), 0.3, 1.0)
COUNTS = np.rint(
    18_779 * LEVEL[:, None] * np.cos(2 * np.pi * (60 * TIME[:, None] - np.arange(3) / 3))
).astype(int)
CFG = """Yard,R1,1999
4,3A,1D
1,Bus 4 U,A,,kV,0.01,0,0,-32767,32767,2000,1,P
2,Bus 4 U,B,,kV,0.01,0,0,-32767,32767,2000,1,P
3,Bus 4 U,C,,kV,0.01,0,0,-32767,32767,2000,1,P
1,Trip,,,0
60
1
1200,480
17/03/2021,09:05:02.000000
17/03/2021,09:05:02.200000
ASCII
1
"""
CFG_1991 = (
    CFG.replace(",1999", "").replace(",2000,1,P", "").replace("17/03/2021", "03/17/21").removesuffix("1\n")
)


def ascii_data(counts=COUNTS, first=1):
    return "".join(
        f"{first + n},{round(n / 1.2e-3)},{','.join(map(str, row))},0\n" for n, row in enumerate(counts)
    )


def binary_data(code, counts=COUNTS):
    return b"".join(
        struct.pack(f"<II3{code}H", n + 1, round(n / 1.2e-3), *row, 0) for n, row in enumerate(counts)
    )


def with_phases(*codes):
    return CFG.replace(",A,", ",{},").replace(",B,", ",{},").replace(",C,", ",{},").format(*codes)


def read(folder, cfg, data, encoding="utf-8", **channel_map):
    (folder / "r.cfg").write_bytes(cfg.encode(encoding))
    (folder / "r.dat").write_bytes(data if isinstance(data, bytes) else data.encode())
    return read_recording(folder / "r.cfg", ChannelMap(**{"base_kv": 230} | channel_map))


def assert_is_the_sag(recording):
    assert recording.start == datetime(2021, 3, 17, 9, 5, 2)
    (event,) = find_events(recording.time, recording.voltage)
    found = event.started_at, event.cleared_at, event.prefault[0], event.lowest[0]
    assert found == pytest.approx((0.2, 0.3, 1, 0.3), abs=0.006)


SAVED_FORMS = {
    "plain": (CFG, ascii_data()),
    "1991": (CFG_1991, ascii_data()),
    "month first": (CFG.replace("17/03", "03/17"), ascii_data()),
    "windows": ("\ufeff" + CFG.replace("\n", "\r\n") + "\x1a", ascii_data().replace("\n", "\r\n") + "\x1a"),
    "blank lines": ("\n" + CFG.replace("\n", "\n\n"), ascii_data().replace("\n", "\n \n")),
    "spaces and trailing commas": (
        CFG.replace(",", ", "),
        ascii_data().replace(",", ", ").replace("\n", ",\n"),
    ),
    "whole second": (CFG.replace(".000000", ""), ascii_data()),
    "commas in names": (CFG.replace("Yard", "Yard, bay 2").replace("4 U", "4, U"), ascii_data()),
    "counted from 0": (CFG, ascii_data(first=0)),
    "timestamps only": (CFG.replace("1\n1200,", "0\n0,"), ascii_data()),
    "two rates": (CFG.replace("1\n1200,480", "2\n1200,101\n1200,480"), ascii_data()),
    "secondary": (CFG.replace("0.01,", "5e-6,").replace(",P", ",S"), ascii_data()),
    "R S T": (with_phases("R", "S", "T"), ascii_data()),
    "L1 L2 L3": (with_phases("L1", "L2", "L3"), ascii_data()),
    "AN BN CN": (with_phases("AN", "BN", "C-N"), ascii_data()),
    "line to line": (with_phases("AB", "BC", "CA").replace("0.01,", "0.0173205,"), ascii_data()),
    "binary": (CFG.replace("ASCII", "BINARY"), binary_data("h")),
    "binary32": (CFG.replace("ASCII", "BINARY32"), binary_data("i")),
    "float32": (CFG.replace("ASCII", "float32"), binary_data("f")),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_record_as_recorders_write_it_reads_as_the_clean_one(tmp_path, form):
    assert_is_the_sag(read(tmp_path, *SAVED_FORMS[form]))


@pytest.mark.parametrize("form", ["plain", "binary"])
def test_blocks_and_a_combined_file_change_nothing(tmp_path, monkeypatch, form):
    cfg, data = SAVED_FORMS[form]
    whole = read(tmp_path, cfg, data)
    head = f"--- file type: CFG ---\n{cfg}--- file type: HDR ---\nNotes\n--- file type: DAT ASCII ---\n"
    (tmp_path / "r.cff").write_bytes(head.encode() + (tmp_path / "r.dat").read_bytes())
    monkeypatch.setattr(dat, "BLOCK_VALUES", 300)
    in_blocks = read_recording(tmp_path / "r.cff", ChannelMap(base_kv=230))
    np.testing.assert_allclose(in_blocks.voltage, whole.voltage, atol=1e-5)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_names_keep_their_letters(tmp_path, encoding):
    cfg = CFG.replace("Bus 4 U,A", "Süd L1,A")
    assert_is_the_sag(read(tmp_path, cfg, ascii_data(), encoding, bus={4: {"channels": "Süd L1"}}))


@pytest.mark.parametrize("cfg", [CFG_1991, CFG, CFG.replace("1999", "2013")], ids=["1991", "1999", "2013"])
@pytest.mark.parametrize(
    ("form", "marker"),
    [
        *[("ASCII", marker) for marker in ("", " ", "99999", " 99999.0", "999999", "NaN")],
        ("BINARY", -(2**15)),
        ("BINARY32", -(2**31)),
        ("FLOAT32", -3.4028234e38),
    ],
)
def test_a_missing_value_is_a_gap_in_every_edition_and_spelling(tmp_path, cfg, form, marker):
    counts = COUNTS.astype(object)
    counts[60:63, 0] = marker
    code = {"BINARY": "h", "BINARY32": "i", "FLOAT32": "f"}.get(form)
    recording = read(
        tmp_path, cfg.replace("ASCII", form), binary_data(code, counts) if code else ascii_data(counts)
    )
    assert np.isnan(recording.voltage[12])
    assert np.nanmax(recording.voltage) == pytest.approx(1, abs=0.002)
    assert_is_the_sag(recording)


def test_in_1991_a_binary_minus_one_is_a_gap_unless_the_wave_passes_through_it(tmp_path):
    counts = np.where(COUNTS == 0, -1, COUNTS)
    counts[60, 0] = -1
    recording = read(tmp_path, CFG_1991.replace("ASCII", "BINARY"), binary_data("h", counts))
    assert np.isnan(recording.voltage[5:-5]).nonzero()[0].tolist() == [5, 6, 7, 8, 9]


@pytest.mark.parametrize(
    ("cfg", "data", "message"),
    [
        (
            CFG.replace("B,,kV,0.01", "B,,kV,x"),
            ascii_data(),
            "r.cfg, line 4: .* analog channel, but 'x' is not a number",
        ),
        (CFG.replace("0.01", "0,01"), ascii_data(), "line 3: .* Write decimals with a point"),
        (CFG.replace("3A", "99999A"), ascii_data(), "line 2: .* outside 0 to 20,000"),
        (CFG.replace("ASCII", "TEXT"), ascii_data(), "line 12: .* none of ASCII"),
        (CFG[:170], ascii_data(), "it ends before"),
        (CFG, "\n" + ascii_data().replace(",17860,", ",1x,", 1), "r.dat, line 3: '1x' is not a number"),
        (CFG, ascii_data().replace("\n5,", ",7\n5,"), "line 4: it has more than the cfg's 6 fields"),
        (
            CFG.replace("3A,1D", "3A,3D").replace("1,Trip,,,0\n", "1,Trip,,,0\n" * 3),
            ascii_data(),
            "fewer than",
        ),
        (CFG, ascii_data().replace("\n5,", "\n3,"), "sample 5 has no time, or none after"),
        (CFG, "", "the data hold 0"),
    ],
    ids=range(10),
)
def test_a_mistake_is_named_with_its_line_and_cause(tmp_path, cfg, data, message):
    with pytest.raises(StvsError, match=message):
        read(tmp_path, cfg, data)


@given(
    form=st.sampled_from(list(SAVED_FORMS.values())),
    edits=st.lists(
        st.tuples(st.booleans(), st.integers(0, 260), st.text(',\n"-.09e x', max_size=3)), max_size=3
    ),
)
def test_a_mangled_record_is_read_or_refused_but_never_crashes(tmp_path_factory, form, edits):
    files = [part if isinstance(part, bytes) else part.encode() for part in form]
    for in_data, place, text in edits:
        files[in_data] = files[in_data][:place] + text.encode() + files[in_data][place + 1 :]
    try:
        recording = read(tmp_path_factory.getbasetemp(), files[0].decode(errors="replace"), files[1])
        assert (np.diff(recording.time) > 0).all()
    except StvsError as error:
        assert "r.cfg" in str(error) or "r.dat" in str(error)


@pytest.mark.parametrize(
    "name",
    [
        "relay/real_1999_bin",
        "powerfactory/test_comtrade",
        "python-comtrade/sample_ascii",
        "python-comtrade/sample_bin",
    ],
)
def test_the_samples_are_those_that_another_reader_finds(samples, name):
    path = samples / "comtrade" / f"{name}.cfg"
    theirs = comtrade.load(str(path), use_double_precision=True, ignore_warnings=True)
    cfg = parse_cfg(path, enumerate(path.read_text().splitlines(), 1))
    ((time, values),) = dat.Dat(path.with_suffix(".dat"), cfg).blocks(range(len(cfg.analogs)))
    ratios = [c.primary / c.secondary if c.pors.upper() == "S" else 1 for c in theirs.cfg.analog_channels]
    np.testing.assert_allclose(time, theirs.time, atol=1e-9)
    np.testing.assert_allclose(values, np.transpose(theirs.analog) * ratios, rtol=1e-9, atol=1e-9)
