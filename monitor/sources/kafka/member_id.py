"""A name in a consumer group that a restarted process gets back and no running one shares.

Under the same name Kafka hands a killed member's partitions over at once, without waiting for its
session to time out. The name is held as an abstract socket, which dies with its process.
"""

import hashlib
import socket
from pathlib import Path

MAX_SEATS = 64


class Seat:
    def __init__(self, scope: str) -> None:
        """`name` is None where a seat cannot be had, as on any system but Linux."""
        self.name: str | None = None
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            digest = hashlib.sha256(f"{_socket_namespace()} {scope}".encode()).hexdigest()[:20]
        except OSError:
            return
        for number in range(MAX_SEATS):
            name = f"drift-monitor-{digest}-{number}"
            try:
                self._socket.bind(f"\0{name}")
            except OSError:
                continue
            self.name = name
            return

    def close(self) -> None:
        self._socket.close()


def _socket_namespace() -> str:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/net').readlink()}"
