"""The one judgement of a stream's health. It is pure: the facts and the time are passed in."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from monitor.domain.health import (
    HealthProblem,
    LoopKind,
    LoopReport,
    Obstacle,
    StreamHealth,
)
from monitor.domain.messages import publish_destination
from monitor.store.health.replicas import LiveReplica
from monitor.store.health.vitals import DifferingTarget, PartitionVitals, Reverting, Undelivered
from monitor.store.leases import Holder

LAG_REPORTS = timedelta(seconds=15)
"""How often a worker touches a partition of its own that gets no records."""

_LAG_REPORT_DELAY = timedelta(seconds=10)  # a poll and a write, on a busy machine

_START_UP = timedelta(seconds=90)
"""Many streams may take this long to start. A worker that hangs meanwhile is `stalled` sooner."""

MIN_UNSCORED = 5
"""Fewer bad records in a row are the records' own fault, and say little about the stream."""

_RESPONSES_TRAIL = timedelta(seconds=30)  # the last responses of a burst follow its last input


@dataclass(frozen=True)
class Fleet:
    """The replicas of one database."""

    replicas: Sequence[LiveReplica]
    controller: Holder | None
    lease_ended: datetime | None = None  # while there is no controller
    vanished: str | None = None  # while there is no replica: the host of one that fell silent


@dataclass(frozen=True)
class StreamFacts:
    name: str
    partitions: Sequence[PartitionVitals] = ()
    waiting_since: datetime | None = None  # of the next window to be evaluated
    undelivered: Sequence[Undelivered] = ()
    reverting: Sequence[Reverting] = ()
    missing_baseline: HealthProblem | None = None
    stranded_samples: HealthProblem | None = None
    missing_signal: HealthProblem | None = None
    differing_target: DifferingTarget | None = None


def judge(stream: StreamFacts, fleet: Fleet, now: datetime) -> StreamHealth:
    """A stream is failing once a problem has outlasted the replicas' patience."""
    running = [each for each in fleet.replicas if any(_loops(stream, [each], LoopKind.INPUTS))]
    of_data = (
        *_of_rejections(stream),
        *filter(None, [stream.stranded_samples, stream.missing_signal]),
    )
    if not running:
        text = "no running daemon has this stream" if fleet.replicas else "no daemon is running"
        if fleet.vanished:
            text += f": the one on {fleet.vanished} is dead, frozen or cannot write to the database"
        since = min(fleet.lease_ended or now, now)
        left = (HealthProblem(Obstacle.NO_DAEMON, text, since), *of_data)
        return StreamHealth(
            tuple(replace(p, since=min(p.since, now), has_lasted=True) for p in left)
        )
    up_since = min(each.report.up_since for each in running)
    found = (
        *_of_reading(stream, running, up_since),
        *_of_held_partitions(stream, running, now),
        *_of_backlog(stream, running),
        *of_data,
        *_of_controller(stream, fleet, up_since),
        *_of_windows(stream, now),
        *_of_deliveries(stream, running),
        *filter(None, [stream.missing_baseline]),
    )
    # What piled up while no daemon ran gets the same time to pass as anything else.
    dated = (replace(each, since=min(max(each.since, up_since), now)) for each in found)
    patience = max(each.report.patience for each in running)
    problems = (replace(p, has_lasted=p.has_lasted or now - p.since >= patience) for p in dated)
    return StreamHealth(tuple(sorted(problems, key=lambda each: each.since)))


def describe(problems: Iterable[HealthProblem]) -> str:
    return "; ".join(problem.text for problem in problems)


def _loops(
    stream: StreamFacts, replicas: Iterable[LiveReplica], kind: LoopKind
) -> Iterator[tuple[LiveReplica, LoopReport]]:
    for replica in replicas:
        for loop in replica.report.loops:
            if loop.kind is kind and loop.stream in (stream.name, None):
                yield replica, loop


def _of_loop(replica: LiveReplica, loop: LoopReport) -> HealthProblem:
    """Why a loop that does not work does not."""
    workers = {LoopKind.INPUTS: "the worker", LoopKind.LABELS: "the worker for labels"}
    who = f"{workers.get(loop.kind) or f'the job `{loop.name}`'} on {replica.holder.host}"
    if loop.failing_since:
        cause = Obstacle.JOB_FAILING if loop.kind is LoopKind.JOB else Obstacle.WORKER_FAILING
        return HealthProblem(cause, f"{who} cannot go on: {loop.error}", loop.failing_since)
    if loop.silent_since:
        why = f", waiting for {loop.waiting_for}" if loop.waiting_for else ""
        return HealthProblem(Obstacle.STALLED, f"{who} has stalled{why}", loop.silent_since)
    since = replica.report.up_since + _START_UP
    return HealthProblem(Obstacle.STARTING, f"{who} is starting", since)


def _of_reading(
    stream: StreamFacts, replicas: Sequence[LiveReplica], up_since: datetime
) -> Iterator[HealthProblem]:
    """A worker's trouble is the stream's, unless other workers read all of its partitions."""
    labellers = list(_loops(stream, replicas, LoopKind.LABELS))
    if not any(loop.works for _, loop in labellers):
        yield from (_of_loop(*each) for each in labellers)

    workers = list(_loops(stream, replicas, LoopKind.INPUTS))
    troubles = [_of_loop(replica, loop) for replica, loop in workers if not loop.works]
    if len(troubles) == len(workers):
        yield from troubles
        return
    held = {number for _, loop in workers if loop.works for number in loop.partitions}
    unread = [each for each in stream.partitions if each.partition not in held]
    if held and not unread:
        return
    # Partitions change hands at every restart, so the wait counts from their last owner's silence.
    touched = (max(filter(None, (p.lag_at, p.last_read_at, up_since))) for p in unread)
    since = min(touched, default=up_since) + LAG_REPORTS
    yield from (replace(each, since=max(each.since, since)) for each in troubles)
    if not troubles:
        numbers = ", ".join(str(n) for n in sorted(each.partition for each in unread))
        what = f"partition {numbers} of the source" if held else "the source"
        text = f"no worker has been given {what}; another consumer may be in the same group"
        yield HealthProblem(Obstacle.UNREAD, text, since)


def _of_held_partitions(
    stream: StreamFacts, replicas: Sequence[LiveReplica], now: datetime
) -> Iterator[HealthProblem]:
    """A loop that turns proves little. What it stores does, even if that is only its lag."""
    touched = {p.partition: (p.lag_at, p.last_read_at) for p in stream.partitions}
    for replica, loop in _loops(stream, replicas, LoopKind.INPUTS):
        up_since = replica.report.up_since
        times = (max(filter(None, (*touched.get(n, ()), up_since))) for n in loop.partitions)
        since = min(times, default=now) + LAG_REPORTS
        if loop.works and now - since > _LAG_REPORT_DELAY:
            text = (
                f"the worker on {replica.holder.host} stores no progress: "
                "the source does not answer, or one record is taking very long"
            )
            yield HealthProblem(Obstacle.UNREAD, text, since)


def _of_backlog(stream: StreamFacts, replicas: Sequence[LiveReplica]) -> Iterator[HealthProblem]:
    behind = (loop.behind_since for _, loop in _loops(stream, replicas, LoopKind.INPUTS))
    if since := min(filter(None, behind), default=None):
        text = "records arrive faster than they are scored; `drift-monitor bench` shows why"
        yield HealthProblem(Obstacle.FALLING_BEHIND, text, since)


def _of_rejections(stream: StreamFacts) -> Iterator[HealthProblem]:
    scored_at = max(filter(None, (p.last_scored_at for p in stream.partitions)), default=None)
    barren = [
        each
        for each in stream.partitions
        if each.last_read_at and (scored_at is None or each.last_read_at > scored_at)
    ]
    began = min(filter(None, (each.unscored_since for each in barren)), default=None)
    if began and sum(each.unscored for each in barren) >= MIN_UNSCORED:
        causes = sorted({each.unscored_cause for each in barren if each.unscored_cause})
        read_at = max(filter(None, (each.last_read_at for each in barren)))
        if not causes and scored_at and read_at - scored_at < _RESPONSES_TRAIL:
            return
        text = (
            f"every record is rejected ({', '.join(causes)}); `drift-monitor rejections` says why"
            if causes
            else "records are read, but none holds a new input: all are responses or repeats"
        )
        yield HealthProblem(Obstacle.NOTHING_SCORED, text, max(began, scored_at or began))


def _of_controller(
    stream: StreamFacts, fleet: Fleet, up_since: datetime
) -> Iterator[HealthProblem]:
    if fleet.controller is None:
        text = "no replica holds the controller's lease, so no window is judged"
        yield HealthProblem(Obstacle.NO_CONTROLLER, text, fleet.lease_ended or up_since)
    leading = (each for each in fleet.replicas if each.holder == fleet.controller)
    yield from (_of_loop(*each) for each in _loops(stream, leading, LoopKind.JOB))


def _of_windows(stream: StreamFacts, now: datetime) -> Iterator[HealthProblem]:
    # A busy stream nearly always has a window on its way to the rules.
    if stream.waiting_since and now - stream.waiting_since > LAG_REPORTS:
        text = "windows wait for the controller to judge them"
        yield HealthProblem(Obstacle.NOTHING_JUDGED, text, stream.waiting_since)


def _of_deliveries(stream: StreamFacts, replicas: Sequence[LiveReplica]) -> Iterator[HealthProblem]:
    """A destination that has left the config does not count, since nothing could mend it."""
    wanted = {name for each in replicas for name in each.report.destinations}
    for destination, since, error in stream.undelivered:
        if destination not in wanted:
            continue
        if destination == publish_destination(stream.name):
            text = f"the active model cannot be published, so servers keep another: {error}"
            yield HealthProblem(Obstacle.SWAP_NOT_SERVED, text, since)
        else:
            text = f"messages to {destination} cannot be delivered: {error}"
            yield HealthProblem(Obstacle.UNDELIVERED, text, since)
    for swap in stream.reverting:
        text = (
            f"swap {swap.id} to {swap.to_model} failed, and the serving target has not confirmed "
            f"that it is back on {swap.from_model}"
        )
        yield HealthProblem(Obstacle.SWAP_NOT_SERVED, text, swap.since)
    if target := stream.differing_target:
        # The target has already been asked twice, so this is no hiccup.
        yield HealthProblem(Obstacle.TARGET_DIFFERS, target.summary, target.since, has_lasted=True)
