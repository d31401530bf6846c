"""Feeding the daemon, and reading back from its database what it made of that."""

import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import TypeVar

from monitor.config.manifest import load_manifest
from monitor.config.root import load_config
from monitor.demo import training
from monitor.demo.cameras import Cameras
from monitor.demo.daemon import STREAM, ChildDaemon
from monitor.demo.data import Images
from monitor.domain.alerts import Alert
from monitor.domain.swaps import Swap
from monitor.domain.windows import Window
from monitor.runtime.clock import utc_now
from monitor.store import alerts, baselines, swaps, windows
from monitor.store.database import Database, Transaction

_PATIENCE_SECONDS = 120
_POLL_SECONDS = 0.1

Found = TypeVar("Found")


@dataclass(frozen=True)
class Shot:
    """One camera's window."""

    shift: str
    model: str
    drift: float
    accuracy: float  # by the labels, which the daemon never sees


@dataclass(frozen=True)
class Round:
    """One window from each camera, and what the daemon did meanwhile."""

    shots: dict[str, Shot]
    fired: list[Alert]
    resolved: list[Alert]
    swaps: list[Swap]


class Stage:
    def __init__(self, daemon: ChildDaemon, cameras: Cameras, round_seconds: float) -> None:
        config = load_config(daemon.config)
        self.limit = config.streams[STREAM].rules[0].above or 0.0
        self._models = set(load_manifest(config.streams[STREAM].zoo).models)
        self._round_seconds = round_seconds
        self._daemon = daemon
        self._cameras = cameras
        self._database = Database(config.database.get_secret_value())
        self._since = utc_now()
        self._told: set[tuple[str, int]] = set()

    def close(self) -> None:
        self._database.close()

    def await_baselines(self) -> None:
        """The daemon calibrates each model from its reference, and selects only after that."""
        self._await(
            "calibrate the zoo",
            lambda tx: {info.model for info in baselines.catalogue(tx, STREAM)} >= self._models,
        )

    def play(self, shifts: Mapping[str, str], rounds: int) -> Iterator[Round]:
        """A camera that `shifts` does not name sends clean images.

        Each round waits for the daemon, so a slow machine sees the same story, only later.
        """
        seen = {name: shifts.get(name, "clean") for name in self._cameras.names}
        for _ in range(rounds):
            sent = {}
            for camera, shift in seen.items():
                sent[camera] = self._cameras.send(camera, shift)
                time.sleep(self._round_seconds / len(seen))
            judged = self._await("judge the windows", self._judged_round)
            yield self._read(
                {w.segment: self._shot(w, seen[w.segment], sent[w.segment]) for w in judged}
            )

    def _shot(self, window: Window, shift: str, images: Images) -> Shot:
        """A derived model is an ordinary checkpoint, so it loads as the trained one does."""
        model = window.origin.model
        network = training.load(next(self._daemon.folder.glob(f"*/{model}.safetensors")))
        return Shot(shift, model, window.scores.drift or 0.0, training.accuracy(network, images))

    def _judged_round(self, tx: Transaction) -> list[Window]:
        newest = windows.newest(tx, STREAM, len(self._cameras.names))[::-1]
        return newest if newest and newest[-1].first.offset + 1 >= self._cameras.sent else []

    def _await(self, what: str, find: Callable[[Transaction], Found]) -> Found:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            self._daemon.require_running()
            with self._database.read() as tx:
                if found := find(tx):
                    return found
            time.sleep(_POLL_SECONDS)
        raise self._daemon.failure(f"the daemon did not {what} within {_PATIENCE_SECONDS} s")

    def _read(self, shots: dict[str, Shot]) -> Round:
        stored = alerts.history(self._database, [STREAM], self._since, None)
        episodes = [alert for alert in stored if not alert.diagnosis_due]
        decisions = swaps.history(self._database, [STREAM], self._since, None)
        return Round(
            shots,
            fired=[a for a in episodes if a.fired_at and self._is_news("fired", a.id)],
            resolved=[a for a in episodes if a.resolved_at and self._is_news("resolved", a.id)],
            swaps=[s for s in decisions if s.activated_at and self._is_news("swap", s.id)],
        )

    def _is_news(self, event: str, row_id: int) -> bool:
        is_news = (event, row_id) not in self._told
        self._told.add((event, row_id))
        return is_news
