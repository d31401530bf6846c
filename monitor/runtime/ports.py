"""What workers and the controller ask of the outside world. Adapters fit these by shape."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Protocol

from monitor.domain.decisions import Activation
from monitor.domain.messages import Message
from monitor.domain.records import Batch, Cursor, Fetched, Position, Record, SourceId, Subfolders
from monitor.scoring.scorer import Scorer


class Source(Protocol):
    """A worker's share of a stream. Used from one thread. An outage raises `Unavailable`."""

    def poll(self, timeout: float) -> Fetched:
        """Return the next records, a bounded number of bytes, in order within each partition.

        A source that has long had none may wait for a second, whatever the `timeout`.
        """

    def recognises(self, known: SourceId) -> bool:
        """Whether this is a source that the stream has read before. Asked after an assignment."""

    def seek(self, partition: int, cursor: Cursor) -> None:
        """Go on from what the database holds, forgetting whatever was delivered since."""

    def postpone(self, record: Record) -> None:
        """Deliver an unsettled record again later: it may be a file still being written."""

    def commit(self, offsets: Mapping[int, int]) -> None:
        """Tell lag tools how far the database has got. Best effort: never blocks or raises."""

    def close(self) -> None: ...


class Archive(Protocol):
    """A source read again, outside the consumer group. An outage raises `Unavailable`."""

    def read(self, positions: Sequence[Position]) -> Iterator[Record]:
        """Yield those of the records that are still there."""

    def between(self, since: datetime | None, until: datetime | None) -> Iterator[Record]:
        """Yield the records whose time is at least `since` and before `until`."""

    def newest_time(self) -> datetime | None: ...

    def recognises(self, known: SourceId) -> bool:
        """Whether this is a source that the stream has read before."""

    def close(self) -> None: ...


class RecordDecoder(Protocol):
    def decode(self, record: Record) -> Batch | None:
        """Return None for a record that is not an input. Raises `BadRecord` or `Unavailable`."""


class ReferenceReader(Protocol):
    def __call__(
        self, paths: Sequence[Path], scorer: Scorer, subfolders: Subfolders | None = None
    ) -> Iterator[Batch]:
        """Known-good files and folders, with their labels if they have any."""


class Receiver(Protocol):
    """Where notifications go. A failed delivery raises `Unavailable`."""

    def send(self, message: Message) -> None: ...

    def remind(self, firing: Sequence[Message]) -> None:
        """Called every minute with the alerts still firing, for receivers that forget them."""

    def close(self) -> None: ...


class Publisher(Protocol):
    """Where activations are announced. A failed delivery raises `Unavailable`."""

    def publish(self, activation: Activation) -> None: ...

    def published(self, stream: str) -> Activation | None:
        """The swap that a new follower would take, if any. Creates nothing, and ends on time.

        Raises `Refused` if this user may write but not read.
        """

    def close(self) -> None: ...


class Target(Protocol):
    """The system that really serves. Both calls may raise `Unavailable` or `Refused`."""

    def apply(self, activation: Activation) -> None:
        """Ask it to serve this model. Harmless when repeated."""

    def confirm(self, activation: Activation) -> bool:
        """Whether it serves this model now. Does not wait."""

    def close(self) -> None: ...
