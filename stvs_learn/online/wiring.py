"""From a source's channels to one per-unit voltage for each bus. Files and streams share it."""

import logging
import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from stvs_learn.online.channel_map import ChannelMap, Scale
from stvs_learn.online.channels import POSITIVE_SEQUENCE, Channel, comparable
from stvs_sim.common.errors import StvsError, suggest

log = logging.getLogger(__name__)

# A healthy level that is off by sqrt(3) or more, either way, falls outside.
_BELIEVABLE = (0.68, 1.5)  # pu


class BusChannels:
    """Which channels feed each of `buses`; all the buses that the source has, if None.

    `columns` are the channels to read, and `per_unit` turns their values into the buses' voltages.
    """

    def __init__(
        self, source: str, channels: Sequence[Channel], channel_map: ChannelMap, buses: Sequence[int] | None
    ) -> None:
        self._source, self._channels = source, channels
        found = self._find(channel_map)
        self.buses = tuple(sorted(found) if buses is None else buses)
        self.other_buses = tuple(sorted(found.keys() - set(self.buses)))
        if found.keys().isdisjoint(self.buses):
            raise self._nothing_mapped()
        if absent := [bus for bus in self.buses if bus not in found]:
            log.warning("%s has no channel for bus %s.", source, list_buses(absent))
        self.columns: list[int] = []
        self._places, self._starts, factors = [], [], []
        for place, bus in enumerate(self.buses):
            if bus in found:
                entry = channel_map.bus.get(bus)
                columns = found[bus] if entry and entry.channels else self._choose(bus, found[bus])
                self._places.append(place)
                self._starts.append(len(self.columns))
                self.columns += columns
                scale = channel_map.scale_of(bus)
                factors += [1 / self._base(bus, c, scale, len(columns)) / len(columns) for c in columns]
        self._factors = np.array(factors, np.float32)

    def per_unit(self, values: np.ndarray) -> np.ndarray:
        """Voltages (time, bus) from the magnitudes (time, column). Phases are averaged. NaN is a gap."""
        with np.errstate(over="ignore", invalid="ignore"):
            scaled = values.astype(np.float32) * self._factors
            if len(self._starts) < len(self.columns):
                scaled = np.add.reduceat(scaled, self._starts, axis=1)
        if len(self._places) > 1:  # no fault takes every bus to exactly 0, but archives fill gaps so
            scaled[~(scaled > 0).any(axis=1)] = np.nan
        voltage = np.full((len(values), len(self.buses)), np.nan, np.float32)
        voltage[:, self._places] = np.where(np.isfinite(scaled), scaled, np.nan)
        return voltage

    def check_levels(self, typical: np.ndarray, highest: np.ndarray) -> None:
        """Refuse per-unit voltages (bus,) that only a wrong unit, base or column can explain."""
        low, high = _BELIEVABLE
        if (wrong := (typical > high) | (typical < -0.1)).any():
            place = int(wrong.argmax())
        elif not (highest > low).any() and np.isfinite(highest).any():
            place = int(np.nanargmax(highest))
        else:
            return
        channel = self._channels[self.columns[self._starts[self._places.index(place)]]]
        raise StvsError(
            f"{self._source}: channel {channel.name!r} would put bus {self.buses[place]} at "
            f"{typical[place]:.4g} pu. If it is not in per unit, give its base_kv and unit in a channel map "
            "(--map); if it is off by a factor of 1.73, set to_neutral there."
        )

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
        return [columns[phases.index(best)]] if best in phases else columns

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
        to_neutral = (channel.to_neutral or phases > 1) if scale.to_neutral is None else scale.to_neutral
        return scale.base_kv * (1000 if unit == "V" else 1) / (math.sqrt(3) if to_neutral else 1)

    def _nothing_mapped(self) -> StvsError:
        names = ", ".join(repr(channel.name) for channel in self._channels[:12]) or "none"
        wanted = f"the model's buses ({list_buses(self.buses)})" if self.buses else "a bus"
        return StvsError(
            f"{self._source}: no channel is named as the voltage of {wanted}. Its channels are "
            f"{names}{', ...' if len(self._channels) > 12 else ''}. Name them as in '4' or 'Bus 4 (kV)', or "
            "assign them in a channel map (--map)."
        )


def list_buses(buses: Sequence[int]) -> str:
    return ", ".join(map(str, buses[:10])) + (f" and {len(buses) - 10} more" if len(buses) > 10 else "")


def _printable(name: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in name)
