"""This replica's loops, and what its probes say. Alive means that the loops turn."""

import time
from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta

from monitor.domain.health import LoopKind, LoopReport, StreamHealth
from monitor.health.judgement import describe
from monitor.telemetry.pulse import Pulse

_PATIENCE = timedelta(seconds=30)
"""Outlasts a restart, a takeover and a rebalance, and leaves time to report within a minute."""


class Health:
    def __init__(self, stall_timeout: timedelta) -> None:
        # Whoever raises `stall_timeout` for a slow model needs more patience as well.
        self.patience = min(stall_timeout, max(_PATIENCE, stall_timeout / 10))
        self.streams: Callable[[], Mapping[str, StreamHealth]] = dict  # those it is controller of
        self._stall_seconds = stall_timeout.total_seconds()
        self._pulses: dict[str, Pulse] = {}  # replaced whole, as other threads may be reading it
        self._dispensable: set[str] = set()
        self._working_elsewhere: set[str] = set()
        self._peers_known_until = 0.0

    def watch(
        self,
        name: str,
        kind: LoopKind = LoopKind.JOB,
        stream: str | None = None,
        *,
        vital: bool = True,
    ) -> Pulse:
        """The loop's pulse. Unless the loop is `vital`, its stall is no reason to restart."""
        if name not in self._pulses:
            self._pulses = {**self._pulses, name: Pulse(name, kind, stream)}
            self._pulses[name].starting = kind is not LoopKind.JOB
        if not vital:
            self._dispensable.add(name)
        return self._pulses[name]

    def forget(self, name: str) -> None:
        self._pulses = {key: pulse for key, pulse in self._pulses.items() if key != name}

    def silent(self) -> list[Pulse]:
        """The loops that have made no progress for longer than our patience."""
        return [p for p in self._pulses.values() if p.silence > self.patience.total_seconds()]

    def stalled(self) -> list[str]:
        """The loops that have stood still for so long that the process should be restarted."""
        stalled = (p.name for p in self._pulses.values() if p.silence > self._stall_seconds)
        return [name for name in stalled if name not in self._dispensable]

    def reports(self) -> tuple[LoopReport, ...]:
        late_after = self.patience.total_seconds() / 2
        every = (pulse.report(late_after) for pulse in self._pulses.values())
        return tuple(loop for loop in every if loop.kind is not LoopKind.JOB or not loop.works)

    def problems(self) -> dict[str, str]:
        """Why this replica is not ready: its own loops' problems, and its failing streams'."""
        streams = self.streams().items()
        failing = {name: describe(h.problems) for name, h in streams if h.is_failing}
        return failing | self._own_problems()

    def unshared_problems(self) -> dict[str, str]:
        """Why requests are better sent to another replica. A shared outage is no such reason."""
        is_known = time.monotonic() < self._peers_known_until
        elsewhere = self._working_elsewhere if is_known else set()
        starting = {name for name, pulse in self._pulses.items() if pulse.starting}
        return {n: text for n, text in self._own_problems().items() if n in elsewhere | starting}

    def note_peers(self, loops: Iterable[LoopReport], good_for: timedelta) -> None:
        self._working_elsewhere = {loop.name for loop in loops if loop.works}
        self._peers_known_until = time.monotonic() + good_for.total_seconds()

    def _own_problems(self) -> dict[str, str]:
        """A job's failure is left to its stream's health, which lets a brief one pass."""
        waiting = {
            name: problem
            for name, pulse in self._pulses.items()
            if (problem := pulse.problem) and (pulse.starting or pulse.kind is not LoopKind.JOB)
        }
        return waiting | {pulse.name: "stalled" for pulse in self.silent()}
