"""Addresses as users write them, and the sockets that listen on them."""

import socket
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlsplit

from stvs_sim.common.errors import StvsError


class Address(NamedTuple):
    udp: bool
    host: str
    port: int

    @classmethod
    def parse(cls, url: str) -> Address:
        with suppress(ValueError):
            parts = urlsplit(url.strip())
            if parts.scheme in ("tcp", "udp") and parts.hostname and parts.port and parts.path in ("", "/"):
                parts.hostname.encode("idna")  # raises for a name that no resolver would take
                return cls(parts.scheme == "udp", parts.hostname, parts.port)
        raise StvsError(
            f"{url} is not a stream's address. Write tcp://HOST:PORT or udp://HOST:PORT, as in "
            "tcp://127.0.0.1:4712."
        )

    def __str__(self) -> str:
        return f"{'udp' if self.udp else 'tcp'}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"


def listen_on(host: str, port: int, udp: bool) -> socket.socket:
    """A socket on that one address. An empty host, which the system takes for all of them, is refused."""
    if not host.strip():
        raise StvsError("give the address to listen on, as in 127.0.0.1.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if not udp:
            return socket.create_server((host, port), family=family)
        listener = socket.socket(family, socket.SOCK_DGRAM)
        try:
            listener.bind((host, port))
        except OSError:
            listener.close()
            raise
        return listener
    except OSError as error:
        raise StvsError(f"cannot listen on {host} port {port}: {error.strerror}. Choose another.") from None
