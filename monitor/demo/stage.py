"""Feeding the daemon, and reading back from its database what it made of that."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean

from monitor.config.root import load_config
from monitor.demo.cameras import Cameras
from monitor.demo.daemon import STREAM, Daemon
from monitor.domain.alerts import Alert
from monitor.domain.signals import Signal
from monitor.domain.swaps import Swap
from monitor.domain.windows import Window
from monitor.service.stream import utc_now
from monitor.store import alerts, swaps, windows
from monitor.store.database import Database

_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Round:
    """One window from each camera, and the decisions made meanwhile."""

    shift: str
    windows: list[Window]
    fired: list[Alert]
    resolved: list[Alert]
    swaps: list[Swap]

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(window.origin.model for window in self.windows))


def mean(signal: Signal, of: list[Window]) -> float | None:
    known = [value for window in of if (value := window.scores.value(signal)) is not None]
    return fmean(known) if known else None


class Stage:
    def __init__(self, daemon: Daemon, cameras: Cameras, round_seconds: float) -> None:
        config = load_config(daemon.config)
        self.limit = config.streams[STREAM].rules[0].above or 0.0
        self.round_seconds = round_seconds
        self._daemon = daemon
        self._cameras = cameras
        self._database = Database(config.database.get_secret_value())
        self._since = utc_now()
        self._told: set[tuple[str, int]] = set()

    def close(self) -> None:
        self._database.close()

    def play(self, shift: str, rounds: int) -> Iterator[Round]:
        """Each round waits for the daemon, so a slow machine sees the same story, only later."""
        for _ in range(rounds):
            for _ in self._cameras.names:
                self._cameras.send(shift)
                time.sleep(self.round_seconds / len(self._cameras.names))
            yield self._read(shift, self._await_windows())

    def _await_windows(self) -> list[Window]:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self._daemon.require_running()
            with self._database.read() as tx:
                newest = windows.newest(tx, STREAM, len(self._cameras.names))[::-1]
            if newest and newest[-1].first.offset + 1 >= self._cameras.sent:
                return newest
            time.sleep(_POLL_SECONDS)
        raise self._daemon.failure(f"the daemon judged no window for {_PATIENCE_SECONDS} s")

    def _read(self, shift: str, newest: list[Window]) -> Round:
        episodes = list(alerts.history(self._database, [STREAM], self._since, None))
        decisions = swaps.history(self._database, [STREAM], self._since, None)
        return Round(
            shift,
            newest,
            fired=[a for a in episodes if a.fired_at and self._is_news("fired", a.id)],
            resolved=[a for a in episodes if a.resolved_at and self._is_news("resolved", a.id)],
            swaps=[s for s in decisions if s.activated_at and self._is_news("swap", s.id)],
        )

    def _is_news(self, event: str, row_id: int) -> bool:
        is_news = (event, row_id) not in self._told
        self._told.add((event, row_id))
        return is_news
