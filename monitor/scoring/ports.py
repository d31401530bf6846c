"""What scoring asks of models and stored baselines. Adapters fit these by shape."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray

from monitor.baseline.baseline import Baseline
from monitor.config.manifest import ModelEntry
from monitor.domain.derived import DerivedModel
from monitor.domain.moments import Floats, Measurement, Moments
from monitor.domain.records import Batch
from monitor.scoring.adapting.ports import Draft


class Model(Protocol):
    """A loaded zoo model, ready to be measured. Safe to use from several threads."""

    @property
    def name(self) -> str: ...

    @property
    def entry(self) -> ModelEntry: ...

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

    def first_inputs(
        self, batches: Sequence[Batch]
    ) -> Iterator[tuple[NDArray[Any], NDArray[Any] | None]]:
        """The network's first input, a pass at a time, and where it is not padding.

        The tokenizer's token for what it cannot read is -1. Raises `BadRecord`.
        """

    def adopt(self, probed: Moments) -> Moments:
        """Fit a serving process's moments to this model's scored layers, or raise `BadRecord`."""

    def read_scores(self, scores: Floats) -> tuple[Floats | None, Mapping[str, Floats]]:
        """Log-probabilities and signals of what a served copy returned. Raises `BadRecord`."""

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


class Catalogue(Protocol):
    """A stream's registered models, behind a bounded cache. Safe to use from several threads."""

    @property
    def entries(self) -> Mapping[str, ModelEntry]: ...

    def derived(self, name: str) -> DerivedModel | None:
        """Where the model came from, unless it is one of the manifest's."""

    def write(self, name: str, path: Path) -> list[Path]:
        """Write a derived model's whole checkpoint. No files, if its parent has changed since."""

    def load(self, name: str) -> Model:
        """Raises `ModelError`."""

    def load_in_time(self, name: str) -> Model:
        """Also raises `ModelError` after `compute.load_timeout`. The load itself goes on."""

    def verify(self, name: str) -> Model:
        """Like `load_in_time`, but from the weights as they are stored now, not from the cache."""

    def derive(self, name: str, parent: str, changes: bytes) -> Model:
        """The parent with some tensors changed. It is not cached. Raises `ModelError`."""

    def write_derived(self, parent: str, changes: bytes, path: Path) -> list[Path]:
        """Write that model's whole checkpoint, and return its files. Raises `ModelError`."""

    def draft(self, parent: str, pulse: Callable[[], None]) -> Draft:
        """`pulse` is called before each of its passes, and may raise. Raises `ModelError`."""
