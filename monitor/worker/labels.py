"""Taking delayed labels in: from a topic, a directory, a command or the API."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime

from monitor.config.stream.settings import StreamSettings
from monitor.domain.errors import BadRecord, Conflict
from monitor.domain.progress import Progress
from monitor.domain.records import Record, labels_of
from monitor.domain.windows import SampleAddress
from monitor.runtime.clock import utc_now
from monitor.runtime.ports import Source
from monitor.store import labels as waiting
from monitor.store.database import Database
from monitor.telemetry.metrics import Metrics
from monitor.telemetry.pulse import Pulse
from monitor.worker.decoding import Decoded
from monitor.worker.inputs import POLL_SECONDS, shows_progress
from monitor.worker.partitions import OwnedPartitions
from monitor.worker.windowing import note_read

Labels = Mapping[str, Sequence[int]]


class LabelWorker:
    """Keeps its positions and rejections as a stream of its own, `<stream>:labels`."""

    def __init__(
        self,
        database: Database,
        stream: str,
        settings: StreamSettings,
        source: Source,
        read: Callable[[bytes], Labels],
        metrics: Metrics,
        pulse: Pulse,
    ) -> None:
        self._database, self._stream, self._settings, self._read = database, stream, settings, read
        self._owned = OwnedPartitions(database, labels_of(stream), source, metrics)
        self._pulse = pulse

    def step(self, *, until_idle: bool = False) -> bool:
        """Poll once and store what that brought. Returns whether the source is drained."""
        owned = self._owned
        try:
            if (fetched := owned.poll(POLL_SECONDS, self._settings.window.policy)) is None:
                return False
            labels: dict[str, Sequence[int]] = {}
            for record in fetched.records:
                labels |= self._labels_in(record, owned.claimed[record.position.partition].progress)
            # Labels go first: storing them twice does no harm, and losing them would.
            if labels:
                submit(self._database, self._stream, self._settings, labels, utc_now())
            owned.save(utc_now())
        except BaseException:
            owned.forget_unsaved()
            raise
        if shows_progress(fetched):
            self._pulse.note(None)
        return fetched.drained

    def close(self) -> None:
        self._owned.source.close()

    def _labels_in(self, record: Record, progress: Progress) -> Labels:
        if not record.settled:  # half a table reads as well as a whole one
            self._owned.source.postpone(record)
            return {}
        try:
            if record.fault:
                raise BadRecord(*record.fault)
            labels = self._read(record.value)
        except BadRecord as error:
            note_read(progress, Decoded(record, error=error))
            return {}
        note_read(progress, Decoded(record))
        return labels


def submit(
    database: Database,
    stream: str,
    settings: StreamSettings,
    labels: Mapping[str, Sequence[int]],
    now: datetime,
) -> None:
    """Store labels by the id of a record, which may be scored later, or of a single sample."""
    if settings.labels is None and not all(map(SampleAddress.of, labels)):
        raise Conflict(f"{stream} keeps no predictions to label; give it `labels: {{}}`")
    with database.write() as tx:
        waiting.add(tx, stream, labels, now)
