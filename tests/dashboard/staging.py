"""Stands in for the controller: the real swap machine, told by a test what has happened."""

from datetime import UTC, datetime, timedelta

from monitor.controller.swapping.journal import Journal
from monitor.domain.health import LoopKind, LoopReport, ReloadReport, ReplicaReport
from monitor.runtime.lease import CONTROLLER
from monitor.store import leases
from monitor.store.health import replicas
from monitor.store.zoo import assignments
from monitor.swaps import events as on
from monitor.swaps.drafts import draft, limited
from tests.support.history import START, STREAM, config_of

HOST = leases.Holder("node-1", 1, 0.0)
HOUR = timedelta(hours=1)


def report(database, reload=None, **trouble):
    """Has a daemon lead and read the stream. `trouble` is its worker's."""
    worker = LoopReport("worker", LoopKind.INPUTS, partitions=(0,), **trouble)
    up_since = START if trouble else datetime.now(UTC) + HOUR  # spares it from storing progress
    said = ReplicaReport(up_since, HOUR, (worker,), reload=reload or ReloadReport())
    with database.write() as tx:
        replicas.save(tx, HOST, said, HOUR)
        leases.acquire(tx, CONTROLLER, HOST, HOUR, lambda _: False)


def tell(database, swap, *events):
    policy = config_of().streams[STREAM].swap.policy
    with database.write() as tx:
        journal = Journal(tx, STREAM, policy, datetime.now(UTC))
        for event in events:
            swap = journal.tell(swap, event)
    return swap


def order(database, trigger, model, version=None, segments=None):
    with database.read() as tx:
        assignment = assignments.read(tx, STREAM)
    swap = draft(assignment.stream, trigger, model, "it fits", datetime.now(UTC), version)
    return tell(database, limited(swap, segments, assignment.of_all(segments)), on.Ordered())


def land(database, trigger, model, segments=None):
    version = f"{model}-version"
    swap = order(database, trigger, model, version, segments)
    return tell(database, swap, on.Verified(version), on.Switched())
