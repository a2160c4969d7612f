import itertools
import re
import shutil
import socket
import subprocess
import threading
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from stvs_learn import assess
from stvs_learn.online import ChannelMap, assess_recording
from stvs_learn.online.c37118.client import Client, Loss
from stvs_learn.online.c37118.configuration import Configuration, Format, Phasor, Station
from stvs_learn.online.c37118.conversation import PhasorFrame
from stvs_learn.online.c37118.data import Layout, StatusWord
from stvs_learn.online.c37118.frames import Command, Frame, Kind, Splitter
from stvs_learn.online.c37118.server import Server
from stvs_learn.online.c37118.sockets import Address
from stvs_learn.online.feed import as_stream
from stvs_learn.online.streams.monitor import Monitor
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
    for item in Client(Address.parse(url), **options):
        stations = None if isinstance(item, Loss) else item.configuration.stations
        seen.append(stations and {s.id: abs(v) for s, v in zip(stations, item.phasors, strict=True)})
        if seen.count(None) == losses:
            return seen


def measurements(recording, configuration=None, scale=1.0, start=EPOCH):
    configuration = configuration or configuration_of(*recording.buses)
    rows = zip(recording.time, recording.voltage, strict=True)
    return [PhasorFrame(configuration, start + time, row * scale) for time, row in rows]


def monitor_of(model, channel_map=None, name="stream"):
    return Monitor(model, {name: channel_map or ChannelMap()})


def batches_of(monitor, items):
    (name,) = monitor.streams
    for index, item in enumerate(items):
        yield monitor.take(name, item, index / 60)
    yield monitor.finish(index / 60)


def verdicts(monitor, items):
    return [assessment for batch in batches_of(monitor, items) for assessment in batch]


def until_lost(address, **options):
    return list(itertools.takewhile(lambda item: not isinstance(item, Loss), Client(address, **options)))


def free_udp_address():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return Address(True, *probe.getsockname())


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
    assert received(url, losses=4, timeout=1) == [{4: 1}, None, {4: 2}, None, None, {4: 1}, None]


def test_a_server_that_never_answers_is_reported_with_the_idcode(scripted_server):
    with pytest.raises(StvsError, match=r"gave no data.*--id.*now 7"):
        assess.main(scripted_server(lambda connection: connection.recv(18)), stream_id=7, wait=0)


@pytest.mark.parametrize(
    ("frame", "words"),
    [
        (lambda one, index: data(one, min(index, 5), [1 + index / 1e4]), "stuck clock"),
        (
            lambda one, index: data(one, index, [1], int(StatusWord.DATA_ERROR) * (index > 5)),
            "no usable data",
        ),
    ],
)
def test_a_stuck_clock_or_a_dead_feed_is_reported_and_ends_in_an_error(scripted_server, caplog, frame, words):
    one = configuration_of(4)

    def script(connection):
        greet(connection, one)
        connection.sendall(b"".join(frame(one, index) for index in range(100)))

    with pytest.raises(StvsError, match=f"no longer watched: {words}"):
        assess.main(scripted_server(script), wait=0)
    assert words in caplog.text


def test_a_pmu_with_only_cfg_3_is_asked_for_that(scripted_server):
    one = configuration_of(4)

    def script(connection):
        expect(connection, Command.SEND_CONFIGURATION)
        expect(connection, Command.SEND_EXTENDED_CONFIGURATION)
        connection.sendall(Frame(Kind.EXTENDED_CONFIGURATION, 1, *one.extended_bodies()).encode())
        expect(connection, Command.START)
        connection.sendall(data(one, 0, [0.5]))

    assert received(scripted_server(script)) == [{4: 0.5}, None]


def test_a_pmu_that_sends_unasked_is_heard_and_other_senders_are_not():
    one, address = configuration_of(4), free_udp_address()
    items = iter(Client(None, listen=address, sender="127.0.0.1", timeout=0.3))
    foreign = Frame(Kind.CONFIGURATION, 2, configuration_of(9).encode()).encode()
    with socket.socket(type=socket.SOCK_DGRAM) as pmu, socket.socket(type=socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.2", 0))
        for sender, frame in [
            (pmu, data(one, 0, [1])),
            (pmu, described(one)),
            (pmu, foreign),
            (other, data(one, 1, [9])),
            (pmu, data(one, 2, [2])),
        ]:
            sender.sendto(frame, address[1:])
        first, second, loss = itertools.islice(items, 3)
        pmu.sendto(data(one, 3, [3]), address[1:])  # the configuration outlasts a silence
        third = next(items)
    items.close()
    assert [(m.configuration, abs(m.phasors[0])) for m in (first, second, third)] == [
        (one, k) for k in (1, 2, 3)
    ]
    assert "no usable data frame" in loss.cause


def test_commands_go_by_tcp_while_data_come_by_udp_and_are_stopped_at_the_end(scripted_server):
    one, address, stopped = configuration_of(4), free_udp_address(), threading.Event()

    def script(connection):
        greet(connection, one)
        with socket.socket(type=socket.SOCK_DGRAM) as pmu:
            pmu.sendto(data(one, 0, [0.5]), address[1:])
        expect(connection, Command.STOP)
        stopped.set()

    client, seen = Client(Address.parse(scripted_server(script)), listen=address), []
    for item in client:
        seen.append(abs(item.phasors[0]))
        client.stop()
    assert seen == [0.5]
    assert stopped.wait(20)


@pytest.mark.parametrize(
    "url", ["tcp://127.0.0.1", "http://127.0.0.1:4713", "udp://:4713", "tcp://127.0.0.1:port", "tcp://["]
)
def test_a_bad_address_is_refused_before_connecting(url):
    with pytest.raises(StvsError, match="tcp://HOST:PORT"):
        Address.parse(url)


@pytest.fixture
def served(frames_of, request):
    recording = frames_of("fidvr", noise=0.002)
    configuration, bodies = as_stream(recording)
    with Server(configuration, "127.0.0.1", 0, udp=getattr(request, "param", False)) as server:
        thread = threading.Thread(target=server.play, args=(bodies, 20), daemon=True)
        thread.start()
        yield recording, server.port
        thread.join(20)


@pytest.mark.parametrize(
    ("served", "udp", "extended"), [(False, False, False), (True, True, True)], indirect=["served"]
)
def test_a_stream_and_a_file_give_the_same_verdict(model, served, udp, extended):
    recording, port = served
    monitor = monitor_of(model)
    (streamed,) = verdicts(monitor, until_lost(Address(udp, "127.0.0.1", port), extended=extended, timeout=1))
    (filed,) = assess_recording(model, recording)
    assert (streamed.label, streamed.reliable) == ("fidvr", True)
    assert udp or monitor.streams["stream"].frames == len(recording.time)
    assert streamed.event.cleared_at == pytest.approx(filed.event.cleared_at, abs=1e-5)
    assert streamed.verdict.probabilities == pytest.approx(filed.verdict.probabilities, abs=1e-4)


@pytest.mark.skipif(not (shutil.which("tshark") and shutil.which("text2pcap")), reason="needs Wireshark")
@pytest.mark.parametrize("ask", [Command.SEND_CONFIGURATION, Command.SEND_EXTENDED_CONFIGURATION])
def test_wireshark_decodes_what_the_server_sends(served, tmp_path, ask):
    recording, port = served
    commands = Command.SEND_HEADER, ask, Command.START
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
        verdicts(monitor_of(model), items)
    with pytest.raises(StvsError, match=r"at 1\.7\d* pu"):
        verdicts(monitor_of(model, ChannelMap(base_kv=132.8)), items)
    (assessment,) = verdicts(monitor_of(model, ChannelMap(base_kv=230)), items)
    assert (assessment.label, assessment.reliable) == ("unstable", True)


def test_repeated_late_and_missing_frames_do_not_change_the_verdict(model, frames_of):
    items = measurements(frames_of("fidvr"))
    monitor = monitor_of(model)
    (assessment,) = verdicts(monitor, items[:72] + items[60:72] + items[73:])
    assert (assessment.label, assessment.reliable, monitor.streams["stream"].missed_frames) == (
        "fidvr",
        True,
        1,
    )


def test_a_clock_that_sticks_within_the_window_gives_an_unreliable_verdict_at_once(model, frames_of):
    items = measurements(frames_of())
    batches = list(batches_of(monitor_of(model), items[:74] + items[73:74] * 20))
    assert [index for index, batch in enumerate(batches) if batch] == [83]
    assert "the source ended" in batches[83][0].reason


def test_a_connection_lost_within_the_window_gives_an_unreliable_verdict_at_once(model, frames_of):
    items = measurements(frames_of())
    batches = list(batches_of(monitor_of(model), [*items[:74], Loss("reset"), *items[200:]]))
    (assessment,) = batches.pop(74)
    assert "the source ended" in assessment.reason
    assert not any(batches)


def test_the_monitor_outlasts_a_useless_configuration_and_a_clock_that_restarts(model, frames_of, caplog):
    recording = frames_of("unstable")
    useless = measurements(recording, configuration_of(21, 22, 23, 24), start=EPOCH + 10)
    reordered = measurements(recording.select((9, 7, 5, 4)), start=EPOCH + 20)
    found = verdicts(monitor_of(model), measurements(recording) + useless + reordered + reordered)
    assert [(a.label, a.reliable) for a in found] == [("unstable", True)] * 3
    assert "misconfigured: stream: no channel is named" in caplog.text


def test_a_long_stream_takes_bounded_memory_and_says_when_it_is_blind(model, caplog):
    monitor, configuration = monitor_of(model), configuration_of(4, 5, 7, 9)
    values = [*np.random.default_rng(0).normal(1, 0.001, (1500, 4))] + [np.full(4, np.nan)] * 100
    assert not verdicts(
        monitor, (PhasorFrame(configuration, EPOCH + i / 60, v) for i, v in enumerate(values))
    )
    assert len(monitor.assessor.inputs.voltage.time) < 500
    assert "no usable data: every PMU" in caplog.text


def test_the_live_view_shows_the_fault_and_keeps_names_as_text(model, frames_of):
    console = Console(force_terminal=True, color_system=None, width=120)
    monitor = monitor_of(model, name="[bold]stream[/x]")
    items = measurements(frames_of("fidvr"))
    with console.capture() as capture, live_view(console, monitor) as redraw:
        for index, batch in enumerate(batches_of(monitor, items)):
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


@pytest.mark.parametrize(
    ("configuration", "words"),
    [
        (configuration_of(4, rate=5), "5 frames a second, outside 10 to 2,000"),
        (configuration_of(4, rate=30_000), "30000 frames a second, outside"),
        (configuration_of(*range(10_001)), "10,001 phasors, over the limit"),
    ],
)
def test_a_stream_past_a_limit_is_refused_at_its_first_frame(configuration, words):
    with pytest.raises(StvsError, match=words):
        monitor_of(None).take("stream", PhasorFrame(configuration, EPOCH, np.ones(1)), 0)


def test_a_cfg_3_says_which_phasors_are_phases_and_sequences():
    phasors = tuple(Phasor(name, component=kind) for name, kind in {"V": "+", "U": "a", "VOLT": "-"}.items())
    configuration = Configuration((Station("BUS 4", 1, Format.FLOAT_PHASORS, phasors),), 60)
    monitor = monitor_of(None, ChannelMap(base_kv=3**0.5))
    monitor.take("stream", PhasorFrame(configuration, EPOCH, np.array([1000, 950, 20])), 0)
    assert monitor.streams["stream"].latest.values.ravel() == pytest.approx([1, 0.95])
