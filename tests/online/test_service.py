"""Several streams merged by timestamp, and the standing monitor. Everything runs on the loopback address."""

import json
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import numpy as np
import pytest

from stvs_learn import assess
from stvs_learn.online import ChannelMap, assess_recording
from stvs_learn.online.c37118.client import Loss
from stvs_learn.online.c37118.conversation import PhasorFrame
from stvs_learn.online.c37118.server import Server
from stvs_learn.online.feed import as_stream
from stvs_learn.online.streams.journal import open_journal
from stvs_learn.online.streams.monitor import Monitor
from stvs_learn.online.streams.site import Site
from stvs_sim.common.errors import StvsError


def arrivals(name, recording, delay=0.0, clock_error=0.0):
    """(arrival, name, measurement) for each frame, as if it were now."""
    configuration, now = as_stream(recording)[0], time.time() // 100 * 100
    rows = zip(recording.time, recording.voltage, strict=True)
    return [(t + delay, name, PhasorFrame(configuration, now + t + clock_error, row)) for t, row in rows]


def merged(model, *streams):
    """The lines, each with the time at which it came, and each stream's statuses in turn."""
    statuses = {stream[0][1]: [] for stream in streams}
    monitor = Monitor(
        model,
        dict.fromkeys(statuses, ChannelMap()),
        on_status=lambda stream, status, _: statuses[stream.name].append(status),
    )
    items = sorted((item for stream in streams for item in stream), key=lambda item: item[0])
    lines = [(now, line) for now, name, item in items for line in monitor.take(name, item, now)]
    return lines + [(np.inf, line) for line in monitor.finish(items[-1][0])], statuses


@pytest.fixture(scope="module")
def halves(frames_of):
    recording = frames_of("fidvr", noise=0.002)
    return recording, recording.select((4, 5, 7)), recording.select((9,))


@pytest.mark.parametrize(("delays", "waited"), [((0, 0), 0), ((0, 0.15), 0.15), ((0.4, 0), 0.4)])
def test_streams_that_arrive_apart_give_the_verdict_of_the_whole(model, halves, delays, waited):
    whole, north, south = halves
    ((came, line),), statuses = merged(
        model, arrivals("n", north, delays[0]), arrivals("s", south, delays[1])
    )
    (filed,) = assess_recording(model, whole)
    assert line.verdict.probabilities == pytest.approx(filed.verdict.probabilities, abs=1e-4)
    assert (line.reliable, came, statuses) == (
        True,
        pytest.approx(1.333 + waited, abs=0.01),
        {"n": ["ok"], "s": ["ok"]},
    )


@pytest.mark.parametrize("rate", [60, 100, 120])
def test_streams_of_other_rates_and_phases_are_interpolated(model, halves, frames_of, rate):
    other = frames_of("fidvr", rate, lead=0.995, noise=0.001).select((9,))
    ((_, line), *_), _ = merged(model, arrivals("n", halves[1]), arrivals("s", other, clock_error=0.005))
    (filed,) = assess_recording(model, frames_of("fidvr"))
    assert line.event.cleared_at == pytest.approx(1.1, abs=0.011)
    np.testing.assert_allclose(line.window[3:], filed.window[3:], atol=0.008)


@pytest.mark.parametrize(
    ("options", "status"),
    [({"clock_error": 18}, "ahead"), ({"clock_error": -3600}, "late"), ({"delay": 0.35}, "late")],
)
def test_one_wrong_clock_or_slow_link_is_named_and_blinds_no_other(model, halves, options, status):
    _, north, south = halves
    lines, statuses = merged(model, arrivals("s", south, **options), arrivals("n", north))
    assert (lines[0][1].label, statuses["n"]) == ("fidvr", ["ok"])
    assert lines[0][0] < 1.6
    assert "bus 9 has no data" in lines[0][1].reason
    assert status in statuses["s"]


@pytest.mark.parametrize(("end", "status"), [([], "silent"), ([(0.5, "n", Loss("reset"))], "down")])
def test_the_others_go_on_when_the_largest_stream_dies(model, halves, frames_of, end, status):
    south = frames_of("unstable", noise=0.002).select((7,))
    lines, statuses = merged(
        model, arrivals("n", halves[0].select((4, 5, 9)))[:30] + end, arrivals("s", south)
    )
    assert (lines[-1][1].label, statuses) == ("unstable", {"n": ["ok", status], "s": ["ok"]})


def test_a_second_stream_of_the_same_buses_fills_the_firsts_gaps(model, halves):
    first = arrivals("main", halves[0])
    ((_, line),), _ = merged(model, first[:62] + first[70:], arrivals("spare", halves[0]))
    assert (line.label, line.reason) == ("fidvr", "")


def test_a_frozen_stream_and_a_clock_that_runs_again_are_reported(model, frames_of):
    recording = frames_of(lead=5, noise=0.002)
    frozen = recording.select((9,))
    frozen.voltage[60:] = frozen.voltage[60]
    north = arrivals("n", recording.select((4, 5, 7)))
    north[100:130] = [(now, name, north[100][2]) for now, name, _ in north[100:130]]
    assert merged(model, north, arrivals("s", frozen))[1] == {
        "n": ["ok", "stuck clock", "ok"],
        "s": ["ok", "frozen"],
    }


MAPS = {
    "north": """base_kv = 230
        bus.4.channels = ["Lakeside VA", "Lakeside VB", "Lakeside VC"]
        bus.5.channels = "Hill Top V1" """,
    "south": """bus.7 = {channels = "Umspannwerk München Süd V1", base_kv = 400}
        bus.9 = {channels = "Harbour V1", base_kv = 20}""",
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGTERM")
def test_a_site_is_rehearsed_stopped_and_restarted(model_folder, frames_of, tmp_path):
    recording, log = frames_of("stable", lead=0.5, noise=0.002), tmp_path / "out" / "log.jsonl"
    recording.voltage[60:] *= np.interp(recording.time[60:], [1, 3], [1, 0.7])[:, None]
    for name, text in MAPS.items():
        (tmp_path / f"{name}.toml").write_text(text, encoding="utf-8")

    def run(until):
        with ExitStack() as stack:
            site, players = (
                f"model = '{model_folder}'\nlog = 'out/log.jsonl'\nheartbeat = 0.1\nmax_delay = 5\n",
                [],
            )
            for name, scheme in zip(MAPS, ("tcp", "udp"), strict=True):
                configuration, bodies = as_stream(recording, ChannelMap.load(tmp_path / f"{name}.toml"))
                server = stack.enter_context(Server(configuration, "127.0.0.1", 0, 7, udp=scheme == "udp"))
                site += f"[[stream]]\nname = '{name}'\nsource = '{scheme}://127.0.0.1:{server.port}'\n"
                site += f"id = 7\nconfiguration = {2 if scheme == 'tcp' else 3}\nmap = '{name}.toml'\n"
                players.append((server, bodies))
            (tmp_path / "site.toml").write_text(site)
            line = [sys.executable, "-m", "stvs_learn.assess", "--config", tmp_path / "site.toml"]
            monitor = stack.enter_context(subprocess.Popen(line, stdout=subprocess.PIPE, text=True))
            stack.callback(monitor.kill)
            printed = [monitor.stdout.readline()]
            start, deadline = time.time() + 1, time.time() + 60
            for server, bodies in players:
                (thread := threading.Thread(target=server.play, args=(bodies, 2, start))).start()
                stack.callback(thread.join)
            while until not in printed[-1] and time.time() < deadline:
                printed.append(monitor.stdout.readline())
            monitor.send_signal(signal.SIGTERM)
            printed += monitor.stdout.readlines()
            assert monitor.wait(20) == 0
        return "".join(printed)

    first = run(until='"final": true')
    with log.open("a") as file:
        file.write('{"cut short by a power')
    second = run(until='"stage": "predicted"')
    assert log.read_text() == f'{first}{{"cut short by a power\n{second}'

    first, second = ([json.loads(line) for line in text.splitlines()] for text in (first, second))
    assert [lines[end]["type"] for lines in (first, second) for end in (0, -1)] == ["start", "stop"] * 2
    assert all(line["time"].endswith("+00:00") for line in first)
    verdicts, later = ([line for line in lines if line["type"] == "verdict"] for lines in (first, second))
    assert [(v["stage"], v["label"], v["reliable"]) for v in verdicts] == [
        ("predicted", "stable", True),
        ("measured", "fidvr", True),
        ("measured", "unstable", True),
    ]
    assert (verdicts[0]["lowest_station"], verdicts[0]["feeds"]) == (
        "Lakeside",
        {"north": "ok", "south": "ok"},
    )
    assert verdicts[2]["low_stations"] == ["Lakeside", "Hill Top", "Umspannwerk München Süd", "Harbour"]
    assert (later[-1]["stage"], later[-1]["final"]) == (
        "measured",
        True,
    )  # the open event is closed, not lost
    assert len({v["event"] for v in verdicts}) == 1
    assert verdicts[0]["event"] != later[0]["event"]
    beats = [line for line in first if line["type"] == "heartbeat"]
    assert (beats[0]["status"], beats[0]["lowest_voltage"], beats[0]["missing_buses"]) == (
        "blind",
        None,
        [4, 5, 7, 9],
    )
    assert any(beat["status"] == "ok" and beat["low_buses"] for beat in beats)


def test_a_log_has_one_writer_and_is_never_another_file(tmp_path):
    log = tmp_path / "log.jsonl"
    with open_journal(log), pytest.raises(StvsError, match="another monitor"), open_journal(log):
        pass
    log.write_text("time,4\n")
    with pytest.raises(StvsError, match="not a monitor's log"), open_journal(log):
        pass
    assert log.read_text() == "time,4\n"


STREAM = "[[stream]]\nname = 'a'\nsource = 'tcp://127.0.0.1:4712'\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "stream: Field required"),
        ("[[stream]]\nname = 'a'", "'a' needs a `source`"),
        (STREAM * 2, "two streams have name = 'a'"),
        ("".join(STREAM.replace("'a'", f"'{n}'") for n in range(65)), "at most 64"),
        (STREAM.replace("tcp://", ""), "tcp://HOST:PORT"),
        (STREAM + "listen = ':4713'", "not a stream's address"),
        (STREAM + "listen = 4713", "not a stream's address"),
        (STREAM + "listen = 'tcp://127.0.0.1:4713'", "only UDP"),
        (STREAM + "configuration = 4", "2 or 3"),
        (STREAM + "map = 'absent.toml'", "no such channel map"),
        (STREAM + "map.base = 230", "Did you mean 'base_kv'"),
        ("hartbeat = 1\n" + STREAM, "Did you mean 'heartbeat'"),
    ],
    ids=range(12),
)
def test_a_mistake_in_a_site_file_is_named(tmp_path, text, message):
    (tmp_path / "site.toml").write_text(text)
    with pytest.raises(StvsError, match=message):
        Site.load(tmp_path / "site.toml")


def test_a_site_file_takes_no_other_source(tmp_path):
    with pytest.raises(StvsError, match="with --config"):
        assess.main("model", config=tmp_path / "site.toml")
