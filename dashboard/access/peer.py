"""The account at the other end of a loopback connection, from Linux's table of TCP sockets."""

import contextlib
import ipaddress
import os
import struct
from collections.abc import Iterator
from pathlib import Path

Endpoint = tuple[str, int]

_TABLES = Path("/proc/net")
_ESTABLISHED = "01"


def is_loopback(host: str | None) -> bool:
    """For a name or an address. No other name counts, since DNS can point any at this machine."""
    try:
        return host == "localhost" or _address(host or "").is_loopback
    except ValueError:
        return False


def is_this_account(client: Endpoint, server: Endpoint) -> bool:
    """False also where it cannot be looked up."""
    if not is_loopback(client[0]):
        return False
    # Twice, because a reading can skip a row while other sockets close.
    for table, ends in 2 * list(_spellings(client, server)):
        with contextlib.suppress(OSError), (_TABLES / table).open() as rows:
            # Once its process has closed a socket, the table gives it to root, so only open ones count.
            if row := next((row for row in rows if f" {ends} {_ESTABLISHED} " in row), None):
                return int(row.split()[7]) == os.geteuid()
    return False


def _spellings(client: Endpoint, server: Endpoint) -> Iterator[tuple[str, str]]:
    """Each table that may hold the client's socket, and its two ends as they are written there."""
    ends = [(_address(host), port) for host, port in (client, server)]
    # An IPv6 socket can also connect over IPv4.
    mapped = bytes(10) + b"\xff\xff"
    for table, prefix in [("tcp", b""), ("tcp6", mapped)] if ends[0][0].version == 4 else [("tcp6", b"")]:
        yield table, " ".join(f"{_words(prefix + address.packed)}:{port:04X}" for address, port in ends)


def _words(packed: bytes) -> str:
    return "".join(f"{word:08X}" for (word,) in struct.iter_unpack("=I", packed))


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    address = ipaddress.ip_address(host)
    return getattr(address, "ipv4_mapped", None) or address
