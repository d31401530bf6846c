"""What the service asks of the outside world. Adapters fit these by shape, not by import."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Protocol

from monitor.config.manifest import ModelEntry
from monitor.domain.decisions import Activation
from monitor.domain.messages import Message
from monitor.domain.moments import Floats, Measurement, Moments
from monitor.domain.records import Batch, Cursor, Fetched, Position, Record
from monitor.drift.baseline import Baseline


class Source(Protocol):
    """A worker's share of a stream. Used from one thread. An outage raises `Unavailable`."""

    def poll(self, timeout: float) -> Fetched:
        """Return the next records, a bounded number of bytes, in order within each partition."""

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

    def close(self) -> None: ...


class Decoder(Protocol):
    def decode(self, record: Record) -> Batch | None:
        """Return None for a record that is not an input. Raises `BadRecord` or `Unavailable`."""


class Model(Protocol):
    """A loaded zoo model, ready to be measured. Safe to use from several threads."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str:
        """The SHA-256 of the loaded state dict."""

    @property
    def fingerprint(self) -> str:
        """A digest of all that moments depend on: version, preprocess, precision, settings."""

    @property
    def frozen(self) -> bool:
        """Whether its running statistics describe pre-training and not its own data."""

    @property
    def input_shape(self) -> tuple[int, ...] | None:
        """That of one float sample, if the manifest tells."""

    def batch_size(self, batch: Batch) -> int:
        """How many such samples to measure at a time, for speed and bounded memory."""

    def measure(self, batches: Sequence[Batch]) -> Measurement:
        """Measure the samples in order. Raises `BadRecord` if any is refused, or `ModelError`."""

    def adopt(self, probed: Moments) -> Moments:
        """Fit a serving process's moments to this model's scored layers, or raise `BadRecord`."""

    def realign(self, batches: Sequence[Batch], expected: Moments) -> Floats:
        """Return log-probabilities with each scored layer's input moved onto `expected`."""


class Estimator(Protocol):
    def estimate(self, batches: Sequence[Batch], measurement: Measurement) -> Mapping[str, Floats]:
        """Per-sample uncertainty, NaN where a sample was passed over."""


class Baselines(Protocol):
    """A stream's stored baselines."""

    def digests(self, model: str, fingerprint: str) -> Mapping[str, str]:
        """The digest of each segment's baseline; the stream's own is under `NO_SEGMENT`."""

    def load(self, digest: str) -> Baseline: ...


class Zoo(Protocol):
    """A stream's registered models, behind a bounded cache. Safe to use from several threads."""

    @property
    def entries(self) -> Mapping[str, ModelEntry]: ...

    def load(self, name: str) -> Model:
        """Raises `ModelError`."""


class Receiver(Protocol):
    """Where notifications go. A failed delivery raises `Unavailable`."""

    def send(self, message: Message) -> None: ...

    def remind(self, firing: Sequence[Message]) -> None:
        """Called every minute with the alerts still firing, for receivers that forget them."""

    def close(self) -> None: ...


class Publisher(Protocol):
    """Where activations are announced. A failed delivery raises `Unavailable`."""

    def publish(self, activation: Activation) -> None: ...

    def close(self) -> None: ...


class Target(Protocol):
    """The system that really serves. Both calls may raise `Unavailable` or `Refused`."""

    def apply(self, activation: Activation) -> None:
        """Ask it to serve this model. Harmless when repeated."""

    def confirm(self, activation: Activation) -> bool:
        """Whether it serves this model now. Does not wait."""

    def close(self) -> None: ...
