import re
import shutil
import socket
import subprocess
import threading
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from stvs_learn.online import ChannelMap, assess_recording
from stvs_learn.online.c37118.client import Client, Measurement
from stvs_learn.online.c37118.configuration import Configuration, Format, Phasor, Station
from stvs_learn.online.c37118.data import Layout, StatusWord
from stvs_learn.online.c37118.frames import Command, Frame, Kind, Splitter
from stvs_learn.online.c37118.server import Server
from stvs_learn.online.feed import as_stream
from stvs_learn.online.monitor import Monitor
from stvs_learn.online.view import live_view, verdict_line
from stvs_sim.common.errors import StvsError

EPOCH = 1_700_000_000


def configuration_of(*buses, phasor="V1 PU", rate=60):
    return Configuration(
        tuple(Station(f"BUS {b}", b, Format.FLOAT_PHASORS, (Phasor(phasor),)) for b in buses), rate
    )


def described(configuration):
    return Frame(Kind.CONFIGURATION, 1, configuration.encode()).encode()


def data(configuration, index, values, status=0):
    return Frame(Kind.DATA, 1, Layout(configuration).encode(values, status), EPOCH, index * 1000).encode()


def expect(connection, command):
    (frame,) = Splitter().feed(connection.recv(18, socket.MSG_WAITALL))
    assert frame.body == command.body


def greet(connection, configuration):
    expect(connection, Command.SEND_CONFIGURATION)
    connection.sendall(described(configuration))
    expect(connection, Command.START)


def received(url, losses=1, **options):
    """Each measurement's station ids and magnitudes, until the connection has been lost `losses` times."""
    seen = []
    for item in Client(url, **options):
        seen.append(
            item and {s.id: abs(v) for s, v in zip(item.configuration.stations, item.phasors, strict=True)}
        )
        if seen.count(None) == losses:
            return seen


def measurements(recording, configuration=None, scale=1.0, start=EPOCH):
    configuration = configuration or configuration_of(*recording.buses)
    rows = zip(recording.time, recording.voltage, strict=True)
    return [Measurement(configuration, start + time, row * scale) for time, row in rows]


def verdicts(monitor, items):
    return [assessment for batch in monitor.watch(items) for assessment in batch]


def test_data_flows_from_a_server_that_has_no_header_frame_and_cuts_its_bytes(scripted_server):
    one = configuration_of(4)

    def script(connection):
        greet(connection, one)
        for byte in data(one, 0, [1]) + b"\xaa\x01rubbish" + data(one, 1, [0.5]):
            connection.sendall(bytes([byte]))

    assert received(scripted_server(script)) == [{4: 1}, {4: 0.5}, None]


@pytest.mark.parametrize(
    ("new_buses", "flag_before", "flag_after"),
    [
        ((5, 4), StatusWord.CONFIGURATION_CHANGE, 0),
        ((5, 4), 0, StatusWord.CONFIGURATION_CHANGE),
        ((5, 4, 7), 0, 0),
    ],
    ids=["2011 flag", "2005 flag", "size alone"],
)
def test_no_frame_is_lost_or_misread_when_the_configuration_changes(
    scripted_server, new_buses, flag_before, flag_after
):
    old, new = configuration_of(4, 5), configuration_of(*new_buses)

    def script(connection):
        greet(connection, old)
        connection.sendall(data(old, 0, [4, 5], flag_before) + data(new, 1, new_buses, flag_after))
        expect(connection, Command.SEND_CONFIGURATION)
        connection.sendall(
            data(new, 2, new_buses, flag_after) + described(new) + data(new, 3, new_buses, flag_after)
        )

    assert received(scripted_server(script)) == [{4: 4, 5: 5}, *[{bus: bus for bus in new_buses}] * 3, None]


def test_the_client_reconnects_after_a_drop_a_silence_and_a_bad_configuration(scripted_server):
    one = configuration_of(4)

    def drops(connection):
        greet(connection, one)
        connection.sendall(data(one, 0, [1]) + data(one, 1, [1])[:9])

    def falls_silent(connection):
        greet(connection, one)
        connection.sendall(data(one, 2, [2]))
        connection.recv(1)

    def garbles(connection):
        expect(connection, Command.SEND_CONFIGURATION)
        connection.sendall(Frame(Kind.CONFIGURATION, 1, b"short").encode())

    url = scripted_server(drops, falls_silent, garbles, drops)
    assert received(url, losses=3, timeout=1) == [{4: 1}, None, {4: 2}, None, {4: 1}, None]


def test_a_server_that_never_answers_is_reported_with_the_idcode(scripted_server):
    with pytest.raises(StvsError, match=r"no usable configuration.*--id.*now 7"):
        list(Client(scripted_server(), stream_id=7, patience=0, timeout=0.1))


@pytest.mark.parametrize(
    "url", ["tcp://127.0.0.1", "udp://127.0.0.1:4713", "tcp://127.0.0.1:port", "tcp://["]
)
def test_a_bad_address_is_refused_before_connecting(url):
    with pytest.raises(StvsError, match="tcp://HOST:PORT"):
        Client(url)


@pytest.fixture
def served(frames_of):
    recording = frames_of("fidvr", noise=0.002)
    configuration, bodies = as_stream(recording)
    with Server(configuration, "127.0.0.1", 0) as server:
        thread = threading.Thread(target=server.play, args=(bodies, 20), daemon=True)
        thread.start()
        yield recording, server.port
        thread.join(20)


def test_a_stream_and_a_file_give_the_same_verdict(model, served):
    recording, port = served
    monitor = Monitor(model, "stream")
    (streamed,) = verdicts(monitor, Client(f"tcp://127.0.0.1:{port}", patience=0, timeout=1))
    (filed,) = assess_recording(model, recording)
    assert (streamed.label, streamed.reliable, monitor.frames) == ("fidvr", True, len(recording.time))
    assert streamed.event.cleared_at == pytest.approx(filed.event.cleared_at, abs=1e-5)
    assert streamed.verdict.probabilities == pytest.approx(filed.verdict.probabilities, abs=1e-4)


@pytest.mark.skipif(not (shutil.which("tshark") and shutil.which("text2pcap")), reason="needs Wireshark")
def test_wireshark_decodes_what_the_server_sends(served, tmp_path):
    recording, port = served
    commands = Command.SEND_HEADER, Command.SEND_CONFIGURATION, Command.START
    with socket.create_connection(("127.0.0.1", port), 20) as connection:
        connection.sendall(b"".join(Frame(Kind.COMMAND, 1, command.body).encode() for command in commands))
        splitter, frames = Splitter(), []
        while len(frames) < 2 + len(recording.time):
            frames += splitter.feed(connection.recv(4096))
    assert splitter.skipped_bytes == 0
    (tmp_path / "dump").write_text("".join(f"000000 {frame.encode().hex(' ')}\n" for frame in frames))
    subprocess.run(["text2pcap", "-q", "-T", "4712,40000", "dump", "pcap"], cwd=tmp_path, check=True)
    shown = subprocess.check_output(
        ["tshark", "-nr", "pcap", "-O", "synphasor"], cwd=tmp_path, encoding="utf-8"
    )
    assert shown.count("Checksum Status: Good") == len(frames)
    assert "Malformed" not in shown
    assert "Rate of transmission: 60 frame" in shown
    assert re.findall(r'Station #\d: "BUS (\d)', shown) == ["4", "5", "7", "9"]
    magnitudes = np.array(re.findall(r'Phasor #1: "V1 PU *", +([\d.]+)V', shown), float)
    np.testing.assert_allclose(magnitudes, recording.voltage.ravel(), atol=6e-4)


def test_a_port_in_use_is_a_users_mistake():
    with (
        Server(configuration_of(4), "127.0.0.1", 0) as first,
        pytest.raises(StvsError, match="Choose another"),
    ):
        Server(configuration_of(4), "127.0.0.1", first.port)


def test_a_grid_too_large_for_a_configuration_frame_is_refused():
    with pytest.raises(StvsError, match="1,400 PMUs do not fit"):
        Server(configuration_of(*range(1, 1401)), "127.0.0.1", 0)


def test_volts_need_a_base_and_are_taken_to_neutral(model, frames_of):
    items = measurements(frames_of("unstable"), configuration_of(4, 5, 7, 9, phasor="V1"), 230e3 / np.sqrt(3))
    with pytest.raises(StvsError, match="'BUS 4 V1' is in V"):
        verdicts(Monitor(model, "stream"), items)
    with pytest.raises(StvsError, match=r"at 1\.7\d* pu"):
        verdicts(Monitor(model, "stream", ChannelMap(base_kv=132.8)), items)
    (assessment,) = verdicts(Monitor(model, "stream", ChannelMap(base_kv=230)), items)
    assert (assessment.label, assessment.reliable) == ("unstable", True)


def test_repeated_late_and_missing_frames_do_not_change_the_verdict(model, frames_of):
    items = measurements(frames_of("fidvr"))
    monitor = Monitor(model, "stream")
    (assessment,) = verdicts(monitor, items[:72] + items[60:72] + items[73:])
    assert (assessment.label, assessment.reliable, monitor.missed_frames) == ("fidvr", True, 1)


def test_a_connection_lost_within_the_window_gives_an_unreliable_verdict_at_once(model, frames_of):
    items = measurements(frames_of())
    batches = list(Monitor(model, "stream").watch([*items[:74], None, *items[200:]]))
    (assessment,) = batches.pop(74)
    assert "the source ended" in assessment.reason
    assert not any(batches)


def test_the_monitor_outlasts_a_useless_configuration_and_a_clock_that_restarts(model, frames_of, caplog):
    recording = frames_of("unstable")
    useless = measurements(recording, configuration_of(21, 22, 23, 24), start=EPOCH + 10)
    reordered = measurements(recording.select((9, 7, 5, 4)), start=EPOCH + 20)
    found = verdicts(Monitor(model, "stream"), measurements(recording) + useless + reordered + reordered)
    assert [(a.label, a.reliable) for a in found] == [("unstable", True)] * 3
    assert "Nothing is assessed until the configuration changes" in caplog.text


def test_a_long_stream_takes_bounded_memory_and_says_when_it_is_blind(model, caplog):
    monitor, configuration = Monitor(model, "stream"), configuration_of(4, 5, 7, 9)
    values = [np.ones(4)] * 1500 + [np.full(4, np.nan)] * 100
    assert not verdicts(
        monitor, (Measurement(configuration, EPOCH + i / 60, v) for i, v in enumerate(values))
    )
    assert len(monitor.assessor.history.time) < 120
    assert "every PMU marks its data as bad" in caplog.text


def test_the_live_view_shows_the_fault_and_keeps_names_as_text(model, frames_of):
    console = Console(force_terminal=True, color_system=None, width=120)
    monitor = Monitor(model, "[bold]stream[/x]")
    items = measurements(frames_of("fidvr"))
    with console.capture() as capture, live_view(console, monitor) as redraw:
        for index, batch in enumerate(monitor.watch(items)):
            if index == 62:
                redraw()
            for assessment in batch:
                console.print(verdict_line(assessment), verdict_line(replace(assessment, reason="[why]")))
    for words in (
        "Waiting",
        "[bold]stream[/x]",
        "FAULT",
        "4 of 4 buses",
        "at bus 4",
        "UNRELIABLE fidvr",
        "[why]",
    ):
        assert words in capture.get()
