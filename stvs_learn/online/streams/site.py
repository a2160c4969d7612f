"""The TOML file of a standing monitor: its model, its streams, and where it writes."""

from collections import Counter
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, IPvAnyAddress, PlainValidator, model_validator

from stvs_learn.online.c37118.client import Client
from stvs_learn.online.c37118.sockets import Address
from stvs_learn.online.channels.channel_map import NO_MAP, ChannelMap
from stvs_learn.online.streams.merger import MAX_DELAY
from stvs_sim.common.errors import StvsError
from stvs_sim.common.validation import Table, read_toml, validate

MAX_STREAMS = 64


def _address(url: Any) -> Address:
    try:
        return Address.parse(str(url))
    except StvsError as error:
        raise ValueError(str(error)) from None


def _listening(url: Any) -> Address:
    if not (address := _address(url if "://" in str(url) else f"udp://{url}")).udp:
        raise ValueError("only UDP is listened for. A PMU that serves TCP is the `source`")
    return address


class StreamEntry(Table):
    name: str = Field(min_length=1, max_length=100)
    source: Annotated[Address, PlainValidator(_address)] | None = None  # where commands go
    listen: Annotated[Address, PlainValidator(_listening)] | None = None  # where datagrams come
    sender: IPvAnyAddress | None = None  # the only host whose datagrams count, if there is no `source`
    id: int = Field(default=1, ge=0, le=65535)
    configuration: Annotated[
        Literal[2, 3], BeforeValidator(lambda kind: {"cfg-2": 2, "cfg-3": 3}.get(str(kind).lower(), kind))
    ] = 2
    map: ChannelMap = NO_MAP

    @model_validator(mode="after")
    def _has_an_address(self) -> Self:
        if not (self.source or self.listen):
            raise ValueError(f"{self.name!r} needs a `source` to ask, or an address to `listen` on")
        if self.source and self.sender:
            raise ValueError(f"{self.name!r} takes datagrams only from its `source`, so leave out `sender`")
        return self

    def client(self) -> Client:
        sender = str(self.sender) if self.sender else None
        return Client(
            self.source, self.id, listen=self.listen, sender=sender, extended=self.configuration == 3
        )


class Site(Table):
    model: Path | None = None
    miss_tolerance: float | None = Field(default=None, ge=1e-5, le=0.2)
    policy: Path | None = None
    log: Path | None = None
    plots: Path | None = None
    heartbeat: float = Field(default=10.0, ge=0.1, le=3600)  # s
    max_delay: float = Field(default=MAX_DELAY, ge=0, le=10)  # s that an instant waits for a stream
    stream: list[StreamEntry] = Field(min_length=1, max_length=MAX_STREAMS)

    @model_validator(mode="after")
    def _streams_differ(self) -> Self:
        for key in ("name", "listen"):
            for value, count in Counter(getattr(entry, key) for entry in self.stream).items():
                if value and count > 1:
                    raise ValueError(f"two streams have {key} = '{value}'. Give each its own")
        if self.miss_tolerance and not self.model:
            raise ValueError("miss_tolerance needs a model")
        return self

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Paths in the file count from its folder."""
        path = Path(path)
        given = read_toml(path, "site file")
        for key in ("model", "policy", "log", "plots"):
            if isinstance(given.get(key), str):
                given[key] = path.parent / Path(given[key]).expanduser()
        if isinstance(given.get("stream"), dict):  # [stream], where [[stream]] is meant
            given["stream"] = [given["stream"]]
        for entry in streams[: MAX_STREAMS + 1] if isinstance(streams := given.get("stream"), list) else ():
            if isinstance(entry, dict) and isinstance(entry.get("map"), str):
                entry["map"] = ChannelMap.load(path.parent / Path(entry["map"]).expanduser())
        return validate(cls, given, str(path))
