"""This replica's loops, and what its probes say. Alive means that the loops turn."""

import time
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta

from monitor.domain.health import LoopKind, LoopReport, ReplicaReport, StreamHealth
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
        self._vital: set[str] = set()
        self._peers: Sequence[ReplicaReport] = ()
        self._peers_known_until = 0.0

    def watch(
        self,
        name: str,
        kind: LoopKind = LoopKind.JOB,
        stream: str | None = None,
        *,
        vital: bool = False,
    ) -> Pulse:
        """The loop's pulse. Only the stall of a worker, or of a `vital` loop, asks for a restart.

        What hangs a job would hang it again, and each restart would interrupt every other stream.
        """
        if name not in self._pulses:
            self._pulses = {**self._pulses, name: Pulse(name, kind, stream)}
            self._pulses[name].starting = kind is not LoopKind.JOB
        if vital or kind is not LoopKind.JOB:
            self._vital.add(name)
        return self._pulses[name]

    def forget(self, name: str) -> None:
        self._pulses = {key: pulse for key, pulse in self._pulses.items() if key != name}

    def silent(self) -> list[Pulse]:
        """The loops that have made no progress for longer than our patience."""
        return [p for p in self._pulses.values() if p.silence > self.patience.total_seconds()]

    def stalled(self) -> list[str]:
        """The loops that have stood still for so long that the process should be restarted."""
        return [name for name in self.hung() if name in self._vital]

    def hung(self) -> list[str]:
        """The loops that have stood still for `stall_timeout`."""
        return [p.name for p in self._pulses.values() if p.silence > self._stall_seconds]

    @property
    def peers(self) -> Sequence[ReplicaReport]:
        """What the other live replicas last said."""
        return self._peers if time.monotonic() < self._peers_known_until else ()

    def reports(self) -> tuple[LoopReport, ...]:
        late_after = self.patience.total_seconds() / 2
        pulses = self._pulses.values()
        told = (p for p in pulses if p.kind is not LoopKind.JOB or not p.is_well(late_after))
        every = (pulse.report(late_after) for pulse in told)
        return tuple(loop for loop in every if loop.kind is not LoopKind.JOB or not loop.works)

    def problems(self) -> dict[str, str]:
        """Why this replica is not ready: its own loops' problems, and its failing streams'."""
        streams = self.streams().items()
        failing = {name: describe(h.problems) for name, h in streams if h.is_failing}
        return failing | self._own_problems()

    def unshared_problems(self) -> dict[str, str]:
        """Why requests are better sent to another replica. A shared outage is no such reason."""
        starting = {name for name, pulse in self._pulses.items() if pulse.starting}
        own = self._own_problems()
        # Two replicas that each fail at something different must not both leave the service.
        able = ({loop.name for loop in peer.loops if loop.works} for peer in self.peers)
        workers = {name for name, pulse in self._pulses.items() if pulse.kind is not LoopKind.JOB}
        blamed = starting | (workers if any(workers <= each for each in able) else set())
        return {name: text for name, text in own.items() if name in blamed}

    def note_peers(self, peers: Sequence[ReplicaReport], good_for: timedelta) -> None:
        self._peers = peers
        self._peers_known_until = time.monotonic() + good_for.total_seconds()

    def _own_problems(self) -> dict[str, str]:
        """A job's failure is left to its stream's health, which lets a brief one pass."""
        waiting = {
            name: problem
            for name, pulse in self._pulses.items()
            if (problem := pulse.problem) and (pulse.starting or pulse.kind is not LoopKind.JOB)
        }
        return waiting | {pulse.name: "stalled" for pulse in self.silent()}
