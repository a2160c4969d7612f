"""From a source's channels to one per-unit voltage for each bus. Files and streams share it."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stvs_learn.online.channels.channel_map import ChannelMap, Scale
from stvs_learn.online.channels.names import LINE_TO_LINE, POSITIVE_SEQUENCE, TO_NEUTRAL, Channel, comparable
from stvs_sim.common.errors import StvsError, suggest

log = logging.getLogger(__name__)

# A healthy level that is off by sqrt(3) or more, either way, falls outside.
_BELIEVABLE = (0.68, 1.5)  # pu


class _Column(NamedTuple):
    channel: int
    base: float
    share: float  # in its bus's voltage: 0 for a phase that is only watched


class Frames(NamedTuple):
    time: np.ndarray  # s
    voltage: np.ndarray  # (time, bus) in pu; NaN is a gap
    lowest_phase: np.ndarray | None = None  # like `voltage`, if the source has phases


class BusChannels:
    """Which channels feed each bus. `columns` are the channels to read, and `per_unit` converts their values.

    A mistake in a `needed` bus's channels is an error; all are needed if that is None. With `others`, the
    source's remaining buses are read too, where they can be.
    """

    def __init__(
        self,
        source: str,
        channels: Sequence[Channel],
        channel_map: ChannelMap,
        needed: Sequence[int] | None,
        others: bool = False,
    ) -> None:
        self._source, self._channels, self._map = source, channels, channel_map
        found = self._find(channel_map)
        self._needed = set(found if needed is None else needed)
        read: dict[int, list[_Column]] = {}
        for bus in sorted(found if others else self._needed & found.keys()):
            try:
                read[bus] = self._columns_of(bus, found[bus])
            except StvsError as error:
                if bus in self._needed:
                    raise
                log.warning("warning: bus %d is not watched. %s", bus, error)
        if not read:
            raise self._nothing_mapped(needed or ())
        self.buses, self.other_buses = tuple(read), tuple(sorted(found.keys() - read.keys()))
        self.stations = {bus: name for bus in read if (name := channels[read[bus][0].channel].station)}
        flat = [column for columns in read.values() for column in columns]
        self.columns = [column.channel for column in flat]
        self.bases = np.array([column.base for column in flat], np.float32)  # each one's value at 1 pu
        # By column: the place of its bus in `buses`.
        self.places = np.repeat(np.arange(len(read)), [len(columns) for columns in read.values()])
        self.has_phases = len(flat) > len(read)
        self._shares = np.array([column.share for column in flat], np.float32)
        self._starts = np.flatnonzero(np.diff(self.places, prepend=-1))
        self._checked = np.isin(self.buses, list(self._needed))
        self._ceilings = np.where(self._checked, np.inf, _BELIEVABLE[1])[self.places]

    def expect(self, buses: Sequence[int]) -> None:
        """Refuse a source that has none of `buses`, and name those that it lacks."""
        if len(absent := [bus for bus in buses if bus not in self.buses]) == len(buses):
            raise self._nothing_mapped(buses)
        if absent:
            log.warning("%s has no channel for bus %s.", self._source, list_buses(absent))

    def per_unit(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
        """From magnitudes (time, column): each bus's voltage and, if any has phases, that of its lowest."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = values.astype(np.float32) / self.bases
            scaled[~(np.abs(scaled) < self._ceilings)] = np.nan
        if len(self.buses) > 1:  # no fault takes every bus to exactly 0, but archives fill gaps so
            scaled[~(scaled > 0).any(axis=1)] = np.nan
        if not self.has_phases:
            return scaled, None
        weighted = np.where(self._shares > 0, scaled * self._shares, 0)
        return np.add.reduceat(weighted, self._starts, axis=1), np.fmin.reduceat(scaled, self._starts, axis=1)

    def check_levels(self, typical: np.ndarray, highest: np.ndarray) -> None:
        """Refuse per-unit voltages (bus,) that only a wrong unit, base or column can explain."""
        low, high = _BELIEVABLE
        highest = np.where(self._checked, highest, np.nan)
        if (wrong := self._checked & ((typical > high) | (typical < -0.1))).any():
            place = int(wrong.argmax())
        elif not (highest > low).any() and np.isfinite(highest).any():
            place = int(np.nanargmax(highest))
        else:
            return
        channel = self._channels[self.columns[self._starts[place]]]
        raise StvsError(
            f"{self._source}: channel {channel.name!r} would put bus {self.buses[place]} at "
            f"{typical[place]:.4g} pu. If it is not in per unit, give its base_kv and unit in a channel map "
            "(--map); if it is off by a factor of 1.73, set to_neutral there."
        )

    def _columns_of(self, bus: int, candidates: list[int]) -> list[_Column]:
        entry, scale = self._map.bus.get(bus), self._map.scale_of(bus)
        chosen = candidates if entry and entry.channels else self._choose(bus, candidates)
        columns = [_Column(c, self._base(bus, c, scale, len(chosen)), 1 / len(chosen)) for c in chosen]
        for index in candidates:
            if index not in chosen and self._channels[index].phase in TO_NEUTRAL:
                try:
                    # A map that sets to_neutral speaks of the chosen channel, and a phase is so anyway.
                    base = self._base(bus, index, scale.model_copy(update={"to_neutral": True}), 1)
                    columns.append(_Column(index, base, 0.0))
                except StvsError as error:
                    log.warning("warning: a phase is not watched. %s", error)
        return columns

    def _find(self, channel_map: ChannelMap) -> dict[int, list[int]]:
        named = defaultdict(list)
        for column, channel in enumerate(self._channels):
            named[comparable(channel.name)].append(column)
        found: dict[int, list[int]] = {}
        claimed: set[int] = set()
        for bus, entry in channel_map.bus.items():
            for name in entry.channels:
                columns = named.get(comparable(name), [])
                where = f"{self._source}: the map's [bus.{bus}] names the channel {name!r}"
                if not columns:
                    hint = suggest(name, (_printable(channel.name) for channel in self._channels))
                    raise StvsError(f"{where}, which is not there. {hint}")
                if len(columns) > 1 or columns[0] in claimed:
                    raise StvsError(f"{where}, which the source or the map has twice. Make it unique.")
                claimed.add(columns[0])
                found.setdefault(bus, []).append(columns[0])
        listed = set(found)
        for column, channel in enumerate(self._channels):
            if channel.bus is not None and channel.bus not in listed and column not in claimed:
                found.setdefault(channel.bus, []).append(column)
        return found

    def _choose(self, bus: int, columns: list[int]) -> list[int]:
        """Of the channels named after `bus`: the positive sequence, else the plain one, else the phases."""
        phases = [self._channels[column].phase for column in columns]
        if len(set(phases)) < len(phases):
            names = ", ".join(repr(self._channels[column].name) for column in columns[:6])
            raise StvsError(
                f"{self._source}: more than one channel could be the voltage of bus {bus}: {names}. "
                f"Choose with `channels` under [bus.{bus}] in a channel map (--map), or rename them."
            )
        best = next((phase for phase in (POSITIVE_SEQUENCE, None) if phase in phases), "none")
        if best in phases:
            return [columns[phases.index(best)]]
        return [
            column for column, phase in zip(columns, phases, strict=True) if phase in TO_NEUTRAL
        ] or columns

    def _base(self, bus: int, column: int, scale: Scale, phases: int) -> float:
        """The channel's value at 1 pu."""
        channel = self._channels[column]
        unit = scale.unit or channel.unit or ("kV" if scale.base_kv else "pu")
        if unit == "pu":
            return 1.0
        if scale.base_kv is None:
            raise StvsError(
                f"{self._source}: channel {channel.name!r} is in {unit}, and bus {bus}'s base voltage is "
                f"not known. Give base_kv, line to line, under [bus.{bus}] in a channel map (--map)."
            )
        to_neutral = scale.to_neutral
        if to_neutral is None:
            to_neutral = channel.to_neutral or (phases > 1 and channel.phase not in LINE_TO_LINE)
        return scale.base_kv * (1000 if unit == "V" else 1) / (math.sqrt(3) if to_neutral else 1)

    def _nothing_mapped(self, buses: Sequence[int]) -> StvsError:
        names = ", ".join(repr(channel.name) for channel in self._channels[:12]) or "none"
        wanted = f"the model's buses ({list_buses(buses)})" if buses else "a bus"
        return StvsError(
            f"{self._source}: no channel is named as the voltage of {wanted}. Its channels are "
            f"{names}{', ...' if len(self._channels) > 12 else ''}. Name them as in '4' or 'Bus 4 (kV)', or "
            "assign them in a channel map (--map)."
        )


def list_buses(buses: Sequence[int]) -> str:
    return ", ".join(map(str, buses[:10])) + (f" and {len(buses) - 10} more" if len(buses) > 10 else "")


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)
