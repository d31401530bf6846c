"""Drives a source as a worker does, with a dict for a database."""

from monitor.domain.records import Cursor
from tests.support.processes import wait_until


class Worker:
    def __init__(self, source, cursors=None, accept=lambda record: True):
        """A record that is not accepted is postponed while it is unsettled."""
        self.source = source
        self.cursors = {} if cursors is None else cursors
        self.accept = accept
        self.owned = set()
        self.records, self.gaps, self.lag = [], [], {}

    @property
    def values(self):
        return [record.value for record in self.records]

    def step(self, timeout=0.05):
        fetched = self.source.poll(timeout)
        self.owned = self.owned - fetched.revoked | fetched.assigned
        for partition in fetched.assigned:
            self.source.seek(partition, self.cursors.get(partition, Cursor()))
        for partition, cursor in fetched.started.items():
            self._store(partition, cursor.offset, cursor.files)
        for gap in fetched.gaps:
            self.gaps.append(gap)
            self._store(gap.partition, gap.stop)
        if fetched.forgotten:
            cursor = self.cursors[0]
            self.cursors[0] = Cursor(cursor.offset, cursor.files - set(fetched.forgotten))
        for record in fetched.records:
            self._take(record)
        if fetched.records:
            self.source.commit({p: cursor.offset for p, cursor in self.cursors.items()})
        self.lag.update(fetched.lag)
        return fetched

    def drain(self, timeout=60):
        wait_until(lambda: self.step().drained, "the source to drain", timeout, interval=0)
        return self

    def run_until(self, condition, timeout=60):
        wait_until(lambda: self.step() and condition(), "the worker", timeout, interval=0)

    def _take(self, record):
        position = record.position
        assert position.partition in self.owned
        if not record.settled and not self.accept(record):
            self.source.postpone(record)
            return
        self.records.append(record)
        self._store(position.partition, position.offset + 1, filter(None, [position.file]))

    def _store(self, partition, offset, files=()):
        self.cursors[partition] = Cursor(
            offset, self.cursors.get(partition, Cursor()).files | set(files)
        )
