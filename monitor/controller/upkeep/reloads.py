"""Asking every replica to read its config again, and collecting their answers."""

import time
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import timedelta
from enum import StrEnum

from monitor.domain.errors import Conflict
from monitor.runtime.clock import utc_now
from monitor.store import audit
from monitor.store.database import Database
from monitor.store.health import replicas
from monitor.store.health.replicas import LiveReplica

_POLL_SECONDS = 0.1


class ReloadOutcome(StrEnum):
    APPLIED = "applied"
    REFUSED = "refused"
    UNANSWERED = "unanswered"


@dataclass(frozen=True)
class ReplicaReload:
    host: str
    pid: int
    outcome: ReloadOutcome
    error: str | None = None
    needs_restart: tuple[str, ...] = ()  # the changed keys that a reload leaves as they were


def reload_replicas(
    database: Database, streams: Iterable[str], actor: str, timeout: timedelta
) -> list[ReplicaReload]:
    """The request outlives `timeout`: a replica that has not answered still reloads."""
    with database.write() as tx:
        if not (asked := replicas.ask_to_reload(tx)):
            raise Conflict("no daemon is running; the next `drift-monitor run` reads the config")
        for stream in streams:
            audit.record(tx, stream, actor, "reload", utc_now())
    deadline = time.monotonic() + timeout.total_seconds()
    while True:
        with database.read() as tx:
            live = {each.holder: each for each in replicas.live(tx)}
        waiting = (e for e in asked if e.holder in live and not _has_answered(e, live[e.holder]))
        if not any(waiting) or time.monotonic() > deadline:
            return [_result(each, live.get(each.holder)) for each in asked]
        time.sleep(_POLL_SECONDS)


def describe_failures(results: Iterable[ReplicaReload]) -> list[str]:
    wording = {
        ReloadOutcome.REFUSED: "refused the config and keeps its old settings",
        ReloadOutcome.UNANSWERED: "has not answered",
    }
    failed = (each for each in results if each.outcome in wording)
    return [f"{each.host} {wording[each.outcome]}: {each.error}" for each in failed]


def _has_answered(asked: LiveReplica, now: LiveReplica) -> bool:
    return now.report.reload.request >= asked.reloads_asked


def _result(asked: LiveReplica, now: LiveReplica | None) -> ReplicaReload:
    host, pid, _ = asked.holder
    if now is None:
        return ReplicaReload(host, pid, ReloadOutcome.UNANSWERED, "it has stopped or is cut off")
    if not _has_answered(asked, now):
        return ReplicaReload(host, pid, ReloadOutcome.UNANSWERED, "it may yet reload")
    report = now.report.reload
    outcome = ReloadOutcome.APPLIED if report.error is None else ReloadOutcome.REFUSED
    return ReplicaReload(host, pid, outcome, report.error, report.needs_restart)
