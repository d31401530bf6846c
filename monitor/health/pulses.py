"""Liveness and readiness. Alive means that the loops turn; an outage only makes us unready."""

import time
from datetime import timedelta


class Pulse:
    """One loop's signs of life."""

    def __init__(self) -> None:
        self.last = time.monotonic()
        self.problem: str | None = "starting"

    def beat(self) -> None:
        self.last = time.monotonic()


class Health:
    def __init__(self, stall_timeout: timedelta) -> None:
        self._stall_seconds = stall_timeout.total_seconds()
        self._pulses: dict[str, Pulse] = {}

    def watch(self, name: str) -> Pulse:
        pulse = Pulse()
        self._pulses = {**self._pulses, name: pulse}  # other threads may be reading the old one
        return pulse

    def stalled(self) -> list[str]:
        """The loops that have stopped turning."""
        cutoff = time.monotonic() - self._stall_seconds
        return [name for name, pulse in self._pulses.items() if pulse.last < cutoff]

    def problems(self) -> dict[str, str]:
        """Why each loop that cannot work cannot."""
        waiting = {name: pulse.problem for name, pulse in self._pulses.items() if pulse.problem}
        return waiting | dict.fromkeys(self.stalled(), "stalled")
