import struct
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from stvs_learn.online.c37118.configuration import (
    MAX_EXTENDED_BYTES,
    Configuration,
    Format,
    Parts,
    Phasor,
    Station,
)
from stvs_learn.online.c37118.data import Layout
from stvs_learn.online.c37118.frames import MAX_FRAME_BYTES, Command, Frame, FrameError, Kind, Splitter

phasors = st.builds(Phasor, st.text("ABV1_", max_size=16), st.booleans(), st.integers(1000, 2**24 - 1))
stations = st.builds(
    Station,
    name=st.text("ABUS19", max_size=16),
    id=st.integers(1, 65534),
    format=st.integers(0, 15).map(Format),
    phasors=st.lists(phasors, max_size=4).map(tuple),
    analogs=st.integers(0, 3),
    digital_words=st.integers(0, 2),
    frequency=st.sampled_from([50, 60]),
)
configurations = st.builds(
    Configuration,
    st.lists(stations, min_size=1, max_size=4).map(tuple),
    st.sampled_from([0.2, 30, 50, 60, 120]),
    st.integers(1, 2**24 - 1),
)
frames = st.builds(
    Frame,
    st.sampled_from(Kind),
    st.integers(0, 65535),
    st.binary(max_size=80),
    st.integers(0, 2**32 - 1),
    st.integers(0, 2**24 - 1),
    st.integers(0, 255),
    st.integers(1, 2),
)
seeds = st.integers(0, 2**32 - 1)


def fed_in_pieces(data, rng, longest=100):
    splitter, found, position = Splitter(), [], 0
    while position < len(data):
        size = rng.integers(1, longest + 1)
        found += splitter.feed(data[position : position + size])
        position += size
        assert splitter.held_bytes <= MAX_FRAME_BYTES
    return found


def streams_in(capture):
    """The bytes that each PMU sent in a pcap file, by its address."""
    data, position, streams = capture.read_bytes(), 24, defaultdict(bytes)
    while position < len(data):
        (size,) = struct.unpack_from("<I", data, position + 8)
        ethernet, position = data[position + 16 : position + 16 + size], position + 16 + size
        ip = ethernet[14 : 14 + int.from_bytes(ethernet[16:18])]
        if ethernet[12:14] == b"\x08\x00" and ip[15] in (60, 241) and ip[9] in (6, 17):
            segment = ip[4 * (ip[0] & 15) :]
            streams[ip[15]] += segment[4 * (segment[12] >> 4) if ip[9] == 6 else 8 :]
    return streams


@pytest.fixture(scope="module")
def annex(samples):
    lines = (samples / "c37118" / "frames_hex.txt").read_text().splitlines()
    return {name: bytes.fromhex(text) for name, text in map(str.split, lines)}


@pytest.mark.parametrize(
    ("name", "counts"),
    [("1PMU_TCP", {241: 252}), ("1PMU_UDP", {60: 356}), ("2PMUsInSync_TCP", {241: 1501, 60: 1501})],
)
def test_captures_cut_at_random_points_give_the_frames_that_wireshark_counts(samples, name, counts):
    streams = streams_in(samples / "c37118" / "pcap" / f"C37.118_{name}.pcap")
    assert streams.keys() == counts.keys()
    for address, data in streams.items():
        whole = Splitter().feed(data)
        assert Counter(frame.kind for frame in whole) == {Kind.CONFIGURATION: 1, Kind.DATA: counts[address]}
        assert fed_in_pieces(data, np.random.default_rng(address)) == whole
        assert b"".join(frame.encode() for frame in whole) == data
        configuration = Configuration.decode(whole[0].body)
        times = [frame.second + frame.fraction / configuration.time_base for frame in whole[1:]]
        assert np.diff(times) == pytest.approx(1 / configuration.rate, abs=1e-5)
        layout = Layout(configuration)
        assert np.isfinite([layout.decode(frame.body).phasors for frame in whole[1:]]).all()


def test_a_captured_phasor_has_the_value_that_wireshark_shows(samples):
    data = streams_in(samples / "c37118" / "pcap" / "C37.118_1PMU_TCP.pcap")[241]
    described, first, *_ = Splitter().feed(data)
    configuration = Configuration.decode(described.body)
    (station,) = configuration.stations
    assert (station.name, station.phasors[2].name, station.frequency) == ("Blue PMU", "VBLPM", 50)
    assert Layout(configuration).decode(first.body).phasors[2] == pytest.approx(-86700.922 + 49918.293j)


@pytest.mark.parametrize(("suffix", "count"), [("", 1), ("_multi", 2)])
def test_integer_rectangular_frames_with_analog_and_digital_channels(annex, suffix, count):
    described, data = Splitter().feed(annex[f"cfg{suffix}"] + annex[f"data{suffix}"])
    configuration = Configuration.decode(described.body)
    assert [phasor.is_current for phasor in configuration.stations[0].phasors] == [False, False, False, True]
    values = Layout(configuration).decode(data.body).phasors
    assert abs(values) == pytest.approx([134e3, 134e3, 134e3, 500] * count, rel=1e-3)
    assert np.angle(values, deg=True) == pytest.approx([0, -120, 120, 0] * count, abs=0.01)


def test_a_command_is_encoded_as_another_implementation_does(annex):
    assert Frame(Kind.COMMAND, 7734, Command.START.body, 1149591600, 770000, 15, 1).encode() == annex["cf"]


@given(configurations, seeds)
def test_every_format_survives_a_round_trip(configuration, seed):
    assert Configuration.decode(configuration.encode()) == configuration
    rng = np.random.default_rng(seed)
    steps = np.array([phasor.step * 1e-5 for station in configuration.stations for phasor in station.phasors])
    values = steps * rng.uniform(1e4, 3e4, len(steps)) * np.exp(1j * rng.uniform(-np.pi, np.pi, len(steps)))
    values[rng.random(len(steps)) < 0.2] = np.nan
    layout = Layout(configuration)
    np.testing.assert_allclose(layout.decode(layout.encode(values)).phasors, values, rtol=2e-4)


def test_a_polar_integer_magnitude_is_unsigned():
    layout = Layout(Configuration((Station("A", 1, Format.POLAR, (Phasor("V", step=100_000),)),), 60))
    assert layout.decode(struct.pack(">HHh2h", 0, 0x8000, 15708, 0, 0)).phasors[0] == pytest.approx(
        32768j, 1e-4
    )


@pytest.mark.parametrize(
    ("status", "usable"),
    [
        (0, True),
        (0x0800, True),
        (0x0400, True),
        (0x1000, False),
        (0x2000, False),
        (0x4000, False),
        (0x8000, False),
    ],
)
def test_status_flags_blank_only_their_own_pmu(status, usable):
    station = Station("A", 1, Format.FLOAT_PHASORS, (Phasor("V"),))
    layout = Layout(Configuration((station, replace(station, id=2)), 60))
    assert np.isfinite(layout.decode(layout.encode([1, 1], [status, 0])).phasors).tolist() == [usable, True]


@given(st.lists(frames, min_size=1, max_size=8), st.binary(max_size=40), seeds)
def test_damage_costs_only_the_damaged_frame(sent, rubbish, seed):
    rng = np.random.default_rng(seed)
    encoded = [bytearray(frame.encode()) for frame in sent]
    hit = rng.integers(len(sent))
    encoded[hit][rng.integers(len(encoded[hit]))] ^= int(rng.integers(1, 256))
    assert fed_in_pieces(rubbish + b"".join(encoded), rng, longest=30) == sent[:hit] + sent[hit + 1 :]


def test_a_damaged_size_does_not_delay_the_next_frame():
    frame = Frame(Kind.DATA, 1, b"1234")
    splitter = Splitter()
    assert splitter.feed(b"\xaa\x01\xff\xf0" + frame.encode()) == [frame]
    assert (splitter.held_bytes, splitter.skipped_bytes) == (0, 4)


def test_endless_rubbish_takes_bounded_memory():
    rng = np.random.default_rng(0)
    frame = Frame(Kind.HEADER, 1, b"still here")
    assert fed_in_pieces(rng.bytes(2_000_000) + frame.encode(), rng, longest=20_000) == [frame]


@given(configurations, seeds)
def test_a_damaged_body_with_a_good_crc_is_read_or_refused(configuration, seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        body = np.frombuffer(configuration.encode(), np.uint8).copy()
        body[rng.integers(len(body), size=2)] = rng.integers(256, size=2)
        with suppress(FrameError):
            layout = Layout(Configuration.decode(body[: len(body) - rng.choice([0, 0, 0, 7])].tobytes()))
            assert not np.isinf(layout.decode(rng.bytes(layout.size)).phasors).any()
    layout = Layout(configuration)
    with pytest.raises(FrameError, match="configuration describes"):
        layout.decode(bytes(layout.size + 2))


def test_a_cfg_3_laid_out_field_by_field_gives_its_names_and_scales():
    def station(name, form, kind, scale):
        return b"".join(
            [
                bytes([len(name)]) + name + struct.pack(">H16s4H", 7, b"G" * 16, form, 1, 1, 1),
                b"\x02VB" + b"\x01P" + b"\x03BRK" * 16,
                struct.pack(">HBB2f", 0, kind, 0, scale, 0.5) + struct.pack(">2f2H", 1, 0, 0, 0xFFFF),
                struct.pack(">3fc2i2H", 48.1, 11.6, 520, b"M", 40_000, 20_000, 1, 3),
            ]
        )

    stations = station("Umspannwerk München Süd".encode(), 0x1, 0b0101, 12.5) + station(
        b"B", 0x3, 0b1001, 1000
    )
    configuration = Parts().add(struct.pack(">HIH", 0, 1_000_000, 2) + stations + struct.pack(">h", 50))
    first, second = configuration.stations
    assert (first.name, first.frequency, configuration.rate) == ("Umspannwerk München Süd", 50, 50)
    assert [(s.phasors[0].component, s.phasors[0].is_current) for s in (first, second)] == [
        ("b", False),
        ("+", True),
    ]
    body = struct.pack(">HHh8x", 0, 10_000, 0) + struct.pack(">H2f8x", 0, 1.5, 0)
    assert Layout(configuration).decode(body).phasors == pytest.approx([125_000, 1500])


def test_a_long_cfg_3_comes_in_parts_and_none_may_be_missing():
    phasors = (Phasor("V1", component="+"),)
    stations = tuple(Station(f"{'Station ' * 9}{n}", n, Format.FLOAT_PHASORS, phasors) for n in range(1200))
    bodies, parts = Configuration(stations, 60).extended_bodies(), Parts()
    assert [body[:2] for body in bodies] == [b"\0\1", b"\0\2", b"\xff\xff"]
    assert [parts.add(body) for body in bodies[1:]] == [None, None]
    assert [parts.add(body) for body in bodies] == [None, None, Configuration(stations, 60)]
    with pytest.raises(FrameError):
        [parts.add(body) for body in bodies[::2]]
    with pytest.raises(FrameError, match="over the limit"):
        [parts.add(number.to_bytes(2) + bytes(60_000)) for number in range(1, MAX_EXTENDED_BYTES // 50_000)]


@given(configurations, seeds)
def test_a_damaged_cfg_3_is_read_or_refused(configuration, seed):
    rng = np.random.default_rng(seed)
    (whole,) = configuration.extended_bodies()
    assert Layout(Parts().add(whole)).size == Layout(configuration).size
    for _ in range(10):
        body = np.frombuffer(whole, np.uint8).copy()
        body[rng.integers(len(body), size=2)] = rng.integers(256, size=2)
        with suppress(FrameError):
            if altered := Parts().add(body.tobytes()):
                layout = Layout(altered)
                assert not np.isinf(layout.decode(rng.bytes(layout.size)).phasors).any()
