"""The sd_notify protocol. Without systemd, nothing happens."""

import os
import socket
from contextlib import suppress


def notify(*assignments: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        abstract = address.startswith("@")
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel:
            channel.setblocking(False)
            message = "\n".join(assignments).encode()
            channel.sendto(message, "\0" + address[1:] if abstract else address)


def watchdog_seconds() -> float | None:
    """How long systemd waits for a sign of life from this process, if it watches it."""
    if os.environ.get("WATCHDOG_PID", str(os.getpid())) != str(os.getpid()):
        return None
    return int(os.environ.get("WATCHDOG_USEC", 0)) / 1e6 or None
