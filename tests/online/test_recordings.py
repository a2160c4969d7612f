import tracemalloc
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn.online import ChannelMap, assess_recording, find_events, open_recording, read_recording
from stvs_learn.online.channels.names import describe
from stvs_learn.online.recordings import recording as recordings
from stvs_learn.online.recordings import table as tables
from stvs_sim.common.errors import StvsError

TIME = np.arange(40) / 50
VOLTAGE = np.round(1 + np.outer(np.sin(TIME * 9), [0.03, -0.05]), 4)
START = datetime(2024, 1, 31, 23, 59, 59, 600_000)
STAMPS = [START + timedelta(seconds=time) for time in TIME]


def table(time=TIME, names=("time", "4", "7"), values=VOLTAGE, **options):
    frame = pd.DataFrame(values)
    frame.insert(0, "time", time)
    return frame.to_csv(header=list(names), index=False, lineterminator="\n", **options)


def dated(form):
    return table([stamp.strftime(form) for stamp in STAMPS])


def edited(change):
    return "".join(change(table().splitlines(keepends=True)))


@pytest.fixture
def read(tmp_path):
    def read(text, channel_map="", encoding="utf-8", buses=None):
        (tmp_path / "pmu.csv").write_bytes(text.encode(encoding))
        (tmp_path / "map.toml").write_text(channel_map)
        return read_recording(tmp_path / "pmu.csv", ChannelMap.load(tmp_path / "map.toml"), buses)

    return read


def assert_is_the_clean_recording(recording):
    assert recording.buses == (4, 7)
    np.testing.assert_allclose(recording.time, TIME, atol=1e-5)
    np.testing.assert_allclose(recording.voltage, VOLTAGE, rtol=1e-6)


SAVED_FORMS = {
    "plain": table(),
    "windows": "\ufeff" + table().replace("\n", "\r\n"),
    "old mac": table().replace("\n", "\r"),
    "tabs": table(sep="\t"),
    "semicolons and decimal commas": table(sep=";", decimal=","),
    "quoted decimal commas": table(decimal=","),
    "all quoted": table(quoting=1),
    "spaces": table().replace(",", " , "),
    "trailing separators": table().replace("\n", ",\n") + ",,,\n",
    "trailing separators under the header": edited(
        lambda rows: rows[:1] + [r[:-1] + ",\n" for r in rows[1:]]
    ),
    "titles": "PMU export; site A\n\nDate,2024-01-31\nRate,50\n" + table(),
    "sep line": "sep=;\n" + table(sep=";"),
    "row of units": edited(lambda rows: [rows[0], "seconds,pu,p.u.\n", *rows[1:]]),
    "blank rows": edited(lambda rows: ["\n", rows[0], "  \n", *rows[1:9], "\n", ",,\n", *rows[9:], "\n"]),
    "repeated rows and header": edited(lambda rows: rows[:20] + rows),
    "a late row": edited(lambda rows: [*rows[:5], rows[6], rows[5], *rows[7:]]),
    "newest first": edited(lambda rows: rows[:1] + rows[:0:-1]),
    "footer": table() + "Total,40,40\n",
    "any order": pd.DataFrame(
        {"V7": VOLTAGE[:, 1], "ok": "yes", "Time (s)": TIME, "Bus_4": VOLTAGE[:, 0]}
    ).to_csv(),
    "unnamed time": table(names=("", "4", "7")),
    "milliseconds": table(TIME * 1000, ("time_ms", "4", "7")),
    "epoch seconds": table(TIME + 1.7e9, ("Timestamp", "4", "7")),
    "epoch milliseconds": table(np.arange(40) * 20 + 1_700_000_000_000),
    "epoch nanoseconds": table(np.arange(40) * 20_000_000 + 1_700_000_000 * 10**9),
    ".NET ticks": table(np.arange(40) * 200_000 + 638_400_000 * 10**9),
    "iso": table([stamp.isoformat() for stamp in STAMPS]),
    "iso with a zone": dated("%Y-%m-%d %H:%M:%S,%f+01:00"),
    "day first": dated("%d.%m.%Y %H:%M:%S.%f"),
    "month first": dated("%m/%d/%Y %I:%M:%S.%f %p"),
    "month names": dated("%d %b %Y %H:%M:%S.%f"),
    "capital months": dated("%d-%b-%Y %H:%M:%S.%f").upper(),
    "oracle": dated("%d-%b-%y %I.%M.%S.%f %p").upper(),
    "sas": dated("%d%b%Y:%H:%M:%S.%f").upper(),
    "long date": dated("%A, %B %d, %Y %H:%M:%S.%f UTC"),
    "year first": dated("%Y/%m/%d %H:%M:%S.%f"),
    "year first with dots": dated("%Y.%m.%d_%H:%M:%S.%f"),
    "short year": dated("%m/%d/%y %H:%M:%S.%f"),
    "a colon before the fraction": dated("%d.%m.%Y %H:%M:%S:%f"),
    "spaces that do not break": dated("%m/%d/%Y\u00a0%I:%M:%S.%f\u202f%p"),
    "compact": dated("%Y%m%dT%H%M%S.%f"),
    "time of day": dated("%H:%M:%S.%f"),
    "date and time": dated("%d/%m/%Y|%H:%M:%S.%f").replace("|", ",").replace("time", "Date,Time"),
    "powerfactory": "All calculations;Bus 4;Bus 7\n"
    + table(names=("Time in s", "u, Magnitude in p.u.", "u1, Magnitude in p.u."), sep=";", decimal=","),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
@pytest.mark.parametrize("block", [1000, 20])
def test_a_table_as_people_save_it_reads_as_the_clean_one(read, form, block, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_VALUES", block)
    monkeypatch.setattr(recordings, "BLOCK_VALUES", block)
    assert_is_the_clean_recording(read(SAVED_FORMS[form]))


def test_a_windows_code_page_in_another_columns_name_does_no_harm(read):
    text = table(names=("time", "4", "7", "Winkel (°)"), values=np.c_[VOLTAGE, TIME])
    assert_is_the_clean_recording(read(text, encoding="cp1252"))


def test_the_date_is_kept_only_where_it_is_certain(read):
    for form in ("iso", "capital months", "oracle", "sas", "short year", "month first", "date and time"):
        assert read(SAVED_FORMS[form]).start == START
    assert read(SAVED_FORMS["long date"]).start == START.replace(tzinfo=UTC)
    assert read(SAVED_FORMS["iso with a zone"]).start == START.replace(tzinfo=UTC) - timedelta(hours=1)
    assert read(SAVED_FORMS["epoch seconds"]).start == datetime(2023, 11, 14, 22, 13, 20, tzinfo=UTC)
    assert read(table([f"01/02/2024 12:00:{time:05.2f}" for time in TIME])).start is None


def test_volts_kilovolts_and_phases_become_per_unit(read):
    phases = VOLTAGE[:, :1] * [0.99, 1, 1.01] * 20e3 / np.sqrt(3)
    names = "time", "Bus 4 Va (V)", "Bus 4 Vb (V)", "Bus 4 Vc (V)", "Bus 7 [kV]", "Bus 7 angle [deg]"
    text = table(names=names, values=np.c_[phases, VOLTAGE[:, 1] * 345, TIME])
    assert_is_the_clean_recording(read(text, "base_kv = 345\n[bus.4]\nbase_kv = 20"))


def test_a_map_covers_names_that_say_nothing(read):
    text = table(names=("Uhr", "Müller  Nord", "4"), values=VOLTAGE * [110 / np.sqrt(3), 400e3])
    channel_map = """time = "uhr"
        bus.4 = {channels = "müller nord", base_kv = 110, to_neutral = true}
        bus.7 = {channels = ["4"], base_kv = 400, unit = "v"}"""
    assert_is_the_clean_recording(read(text, channel_map))


def test_unreadable_cells_and_missing_rows_are_gaps(read, caplog):
    cells = ["0.06,,1\n", "0.08,#DIV/0!,1\n", "0.1,inf,1\n", "0.12,-9999,1\n", "0.14,0,0\n"]
    recording = read(edited(lambda rows: rows[:4] + cells + rows[12:]), buses=(7, 4, 9))
    assert np.flatnonzero(np.isnan(recording.voltage[:, 1])).tolist() == [3, 4, 5, 6, 7]
    assert np.isnan(recording.voltage[:, 2]).all()
    assert recording.rate == pytest.approx(50)
    assert "line 6: '#DIV/0!' in column '4' is not a number" in caplog.text
    assert "no channel for bus 9" in caplog.text


@pytest.mark.parametrize(
    ("text", "channel_map", "message"),
    [
        ("", "", "is empty"),
        ("time,4,7\n", "", "no rows of times and numbers"),
        ("time,4,7\n0,1,1\n", "", "under two frames"),
        (table(sep=" "), "", "commas, semicolons or tabs"),
        (table(names=("x", "4", "7")), "", "Head the column 'time'"),
        (table().encode("utf-16").decode("latin-1"), "", "Save it as CSV in UTF-8"),
        (table(sep=";", decimal=",").replace(";", ","), "", "line 2: 6 values under 3 names"),
        (edited(lambda rows: [*rows[:9], "0.16,1,1,1\n", *rows[10:]]), "", "not all alike"),
        (table(values=VOLTAGE * 345), "", "channel '4' would put bus 4 at 3.*base_kv"),
        (table(values=VOLTAGE * 100), "", "If it is not in per unit"),
        (table(), "base_kv = 345", r"at 0\.00\d+ pu"),
        (table(values=VOLTAGE * 199), "base_kv = 345", "factor of 1.73"),
        (table(values=np.sin(np.outer(TIME, [90, 80]))), "", "waveforms as COMTRADE"),
        (table(values=np.full((40, 2), "1.02 pu")), "", "line 2: '1.02 pu' in column '4' is not a number"),
        (table(values=VOLTAGE * np.nan), "", "hold no values"),
        (table(names=("time", "Bus 4 (kV)", "7")), "", "base voltage is not known"),
        (table(names=("time", "4", "V4")), "", "more than one channel could be the voltage of bus 4"),
        (table(names=("time", "North", "South")), "", "Its channels are 'North', 'South'"),
        (table(TIME * 1000), "", r"as in 'time \(ms\)'"),
        (dated("%Y-%m-%d %H:%M:%S"), "", "lines 2 and 3, and many more, have the same time"),
        (dated("%M:%S.%f"), "", "is not a time"),
        (
            table([f"0{1 + (t > 0.3)}/02/2024 12:00:{t:05.2f}" for t in TIME]),
            "",
            "the day or the month first",
        ),
        (table(np.r_[TIME[:20] + 5, TIME[20:]]), "", "line 22: the time goes back"),
        (table(), 'time = "clock"', "no column 'clock'"),
        (table(), 'bus.4.channels = "44"', r"names the channel '44', which is not there. Did you mean '4'"),
        (table(), 'bus.4.channels = "4"\nbus.7.channels = "4"', "has twice"),
        (table(), "[bus.4]\nbase = 1", r"bus\.4: unknown key 'base'. Did you mean 'base_kv'"),
        (table(), "[bus.four]", r"map\.toml: bus\.four"),
        (table(), "base_kv = 345000", "base_kv.*2000"),
        (table(), "base_kv = 0,48", "not valid TOML"),
    ],
    ids=lambda value: value if len(value) < 50 and "\n" not in value else "",
)
def test_an_ambiguous_file_gets_a_message_that_names_the_cause(read, text, channel_map, message):
    with pytest.raises(StvsError, match=message):
        read(text, channel_map)


def test_a_file_over_the_size_limit_is_refused_unread(read, monkeypatch):
    monkeypatch.setattr(recordings, "MAX_RECORDING_BYTES", 100)
    with pytest.raises(StvsError, match="over the limit"):
        read(table())


@given(
    form=st.sampled_from(list(SAVED_FORMS.values())),
    edits=st.lists(st.tuples(st.integers(0, 150), st.text(',;\t\n"-.:9e x\0', max_size=3)), max_size=4),
)
def test_a_mangled_table_is_read_or_refused_but_never_crashes(tmp_path_factory, form, edits):
    for place, text in edits:
        form = form[:place] + text + form[place + 1 :]
    path = tmp_path_factory.getbasetemp() / "mangled.csv"
    path.write_text(form, encoding="utf-8")
    try:
        assert (np.diff(read_recording(path).time) > 0).all()
    except StvsError as error:
        assert "mangled.csv" in str(error)


@pytest.mark.parametrize(
    ("name", "bus", "phase", "unit"),
    [
        ("4", 4, None, None),
        ("1.20E+01", 12, None, None),
        ("4.0", 4, None, None),
        ("Vm_12_pu", 12, None, "pu"),
        ("BUS04_VA", 4, "a", None),
        ("bus 16 voltage magnitude [kV]", 16, None, "kV"),
        ("Bus 2 V1 (V)", 2, "+", "V"),
        ("VOLT 103 [BUS 2 HV 230.00]", 103, None, "pu"),
        ("Bus 5.ElmTerm m:u1 in p.u.", 5, "+", "pu"),
        ("Bus 4 US", 4, "b", None),
        ("Bus 4 T (kV)", 4, "c", "kV"),
        ("Bus 4 U L3-N", 4, "c", None),
        ("Bus 4 Vca", 4, "ca", None),
        ("L2-Mag [Vrms]", None, "b", "V"),
    ],
)
def test_a_name_gives_its_bus_phase_and_unit(name, bus, phase, unit):
    channel = describe(name)
    assert (channel.bus, channel.phase, channel.unit) == (bus, phase, unit)


@pytest.mark.parametrize(
    "name",
    [
        "Bus 4 angle",
        "Bus 4 [A]",
        "Bus 4 I1",
        "Bus 4 V2",
        "Bus 4 S",
        "Bus 4 P",
        "Bus 4 VN",
        "Load 4",
        "PMU 4",
        "Line 4-5",
        "4-5",
        "Bus 4.ElmTerm m:fe",
    ],
)
def test_other_quantities_do_not_map_themselves(name):
    assert describe(name).bus is None


def test_powerfactory_exports(samples):
    folder = samples / "recordings" / "powerfactory"
    recording = read_recording(folder / "ps9bus_results.txt")
    assert recording.buses == tuple(range(1, 10))
    (event,) = find_events(recording.time, recording.voltage)
    # The file starts at -0.09 s, and its five-cycle fault is on from 0.0167 to 0.1 s.
    assert (event.started_at, event.cleared_at) == pytest.approx((0.1067, 0.19), abs=0.01)
    assert recording.buses[event.lowest.argmin()] == 7
    other = read_recording(folder / "ds_simout.txt")
    assert other.voltage[0, 4] == pytest.approx(0.995705)
    assert find_events(other.time, other.voltage) == []
    (slide,) = assess_recording(None, other)
    assert (slide.stage, slide.label, slide.reliable) == ("measured", "unstable", True)


def test_a_psse_export_with_a_line_trip_and_no_fault(samples):
    recording = read_recording(samples / "recordings" / "psse_channels" / "line_trip_results.csv")
    assert (recording.buses, round(recording.rate)) == ((101, 102, 103, 104), 200)
    assert recording.voltage[0] == pytest.approx([1.02, 1.02, 1.01888, 1.01634])
    assert find_events(recording.time, recording.voltage) == []


@pytest.mark.parametrize("name", ["lbnl_2017-01-10T232917", "lbnl_2017-06-13T133000"])
def test_field_sags_are_found_where_lbnl_flags_them(samples, name):
    path = samples / "recordings" / name / "B90_raw_data.csv"
    channels = [f"L{phase}-Mag [Vrms]" for phase in (1, 2, 3)]
    recording = read_recording(path, ChannelMap(bus={90: {"channels": channels, "base_kv": 0.48}}))
    assert (round(recording.rate), recording.start.year) == (120, 2017)
    flagged = recording.time[pd.read_csv(path)["Voltage-Sag [-]"]]
    (event,) = find_events(recording.time, recording.voltage)
    assert event.started_at == pytest.approx(flagged[0], abs=0.02)
    assert event.prefault == pytest.approx(1.02, abs=0.04)
    if "06-13" in name:  # the other recovers in two steps, and the first counts as its clearing
        assert event.cleared_at == pytest.approx(flagged[-1], abs=0.02)


def test_memory_does_not_grow_with_a_tables_cells_whether_or_not_they_hold_text(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "BLOCK_VALUES", 20_000)
    monkeypatch.setattr(recordings, "BLOCK_VALUES", 20_000)
    monkeypatch.setattr(tables, "_MAX_HEAD_CHARACTERS", 100_000)
    path, peaks = tmp_path / "long.csv", []
    for frames in (4000, 12_000):
        rows = (f"{n / 50},{','.join(['bad' if n % 2000 == 9 else '1.01'] * 40)}\n" for n in range(frames))
        path.write_text(f"time,{','.join(map(str, range(1, 41)))}\n{''.join(rows)}")
        tracemalloc.start()
        with open_recording(path) as file:
            assert sum(len(block.time) for block in file.blocks()) == frames
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 8000 * 40  # under a byte for each added cell


def test_the_phases_beside_a_positive_sequence_are_watched_but_not_averaged(read):
    names = "time", "Bus 4 V1", "Bus 4 Va", "Bus 4 Vb", "7"
    recording = read(table(names=names, values=VOLTAGE[:, [0, 0, 0, 1]] * [1, 0.8, 1.1, 1]))
    assert_is_the_clean_recording(recording)
    np.testing.assert_allclose(recording.lowest_phase, VOLTAGE * [0.8, 1], rtol=1e-6)


def test_a_bus_that_the_model_does_not_need_cannot_stop_it(tmp_path, caplog):
    names = "time", "4", "7", "Bus 8 (kV)", "9"
    (path := tmp_path / "pmu.csv").write_text(
        table(names=names, values=VOLTAGE[:, [0, 1, 0, 0]] * [1, 1, 345, 345])
    )
    with open_recording(path, buses=[4]) as file:
        assert (file.buses, file.other_buses) == ((4, 7, 9), (8,))
    assert "bus 8 is not watched" in caplog.text
    assert "no usable value for bus 9" in caplog.text
