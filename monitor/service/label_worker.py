"""Reading delayed labels from a topic or a directory."""

from collections.abc import Callable, Mapping, Sequence

from monitor.config.stream import StreamSettings
from monitor.domain.errors import BadRecord
from monitor.domain.progress import Progress
from monitor.domain.records import Record, labels_of
from monitor.service.decoding import Decoded
from monitor.service.holdings import Holdings
from monitor.service.labels import submit
from monitor.service.ports import Source
from monitor.service.stream import utc_now
from monitor.service.tallier import note_read
from monitor.service.worker import POLL_SECONDS
from monitor.store.database import Database
from monitor.telemetry.metrics import Metrics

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
    ) -> None:
        self._database, self._stream, self._settings, self._read = database, stream, settings, read
        self._holdings = Holdings(database, labels_of(stream), source, metrics)

    def step(self, *, until_idle: bool = False) -> bool:
        """Poll once and store what that brought. Returns whether the source is drained."""
        holdings = self._holdings
        try:
            if (fetched := holdings.poll(POLL_SECONDS, self._settings.window.policy)) is None:
                return False
            labels: dict[str, Sequence[int]] = {}
            for record in fetched.records:
                labels |= self._labels_in(
                    record, holdings.claimed[record.position.partition].progress
                )
            # Labels go first: storing them twice does no harm, and losing them would.
            if labels:
                submit(self._database, self._stream, self._settings, labels, utc_now())
            holdings.save(utc_now())
        except BaseException:
            holdings.forget_unsaved()
            raise
        return fetched.drained

    def close(self) -> None:
        self._holdings.source.close()

    def _labels_in(self, record: Record, progress: Progress) -> Labels:
        if not record.settled:  # half a table reads as well as a whole one
            self._holdings.source.postpone(record)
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
