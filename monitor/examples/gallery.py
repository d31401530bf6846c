"""The most shifted samples of some windows, beside the same segment's samples from before."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from datetime import datetime
from itertools import islice

from monitor.examples import episodes
from monitor.examples.display import THUMBNAIL, Shown, show
from monitor.examples.picking import fair_order, most_shifted
from monitor.examples.reading import draw, draw_from, fetch, in_chunks
from monitor.examples.survey import Surveyed, class_names, entry_of, survey
from monitor.runtime.stream import Stream
from monitor.store.charts import stretches
from monitor.store.charts.stretches import Stretch
from monitor.store.database import Database

SHOWN = 12
POOL = 256
"""The samples that the most shifted are chosen from."""

_EARLIER = 128  # samples, which say what is usual if no baseline does

_GONE = "The source no longer has these inputs, or a probe never forwarded them."
_EXPIRED = "Retention has removed these windows."
_NONE_BEFORE = "No earlier inputs of this segment are left to compare with."


@dataclass(frozen=True)
class Example:
    id: str
    time: datetime
    segment: str
    record: str
    shown: Shown
    prediction: str | None
    confidence: float | None
    shift: float | None


@dataclass(frozen=True)
class Gallery:
    shifted: list[Example] = field(default_factory=list)
    before: list[Example] = field(default_factory=list)
    model: str | None = None  # that served the most shifted one
    drawn: int = 0  # how many samples were ranked
    missing: str | None = None  # why a side is empty
    changes: list[str] = field(default_factory=list)  # in words, the most telling first

    @property
    def before_time(self) -> datetime | None:
        return max((each.time for each in self.before), default=None)


def gather(database: Database, stream: Stream, stretch: Stretch, count: int = SHOWN) -> Gallery:
    """Reads the source and runs the model. Raises `Unavailable`."""
    with database.read() as tx:
        if stretches.oldest(tx, stretch) is None:
            return Gallery(missing=_EXPIRED)
        earlier = episodes.before(tx, stretch)
    drawn = (sample for window in earlier for sample in draw_from(stream, window, _EARLIER))
    with closing(drawn):
        calm = next(in_chunks(islice(drawn, _EARLIER)), ())
    pool, changes = survey(stream, draw(database, stream, stretch, POOL), earlier=calm)
    if not (shifted := most_shifted(pool, count)):
        return Gallery(missing=_GONE)
    usual = fair_order(survey(stream, calm[:: max(len(calm) // (3 * count), 1)]).samples)[:count]
    found = {each.id: each for each in examples_of(database, stream, [*shifted, *usual])}
    after, before = (
        [found[id] for each in side if (id := each.where.address.id()) in found]
        for side in (shifted, usual)
    )
    missing = None if before else _NONE_BEFORE
    return Gallery(
        after, before, shifted[0].where.model, len(pool), missing, [each.text for each in changes]
    )


def examples_of(
    database: Database, stream: Stream, chosen: Sequence[Surveyed], side: int = THUMBNAIL
) -> list[Example]:
    """Read these again to show them, in this order."""
    if not chosen:
        return []
    samples = list(fetch(database, stream, (each.where.address for each in chosen)))
    entry = entry_of(stream, chosen[0].where.model)
    displays = show([sample.batch for sample in samples], stream.decoding, entry, side)
    shown = {sample.where.address: each for sample, each in zip(samples, displays, strict=True)}
    return [
        Example(
            id=each.where.address.id(),
            time=each.where.time,
            segment=each.where.segment,
            record=each.where.record,
            shown=shown[each.where.address],
            prediction=predicted_name(stream, each),
            confidence=each.confidence,
            shift=each.shift,
        )
        for each in chosen
        if each.where.address in shown
    ]


def predicted_name(stream: Stream, sample: Surveyed) -> str | None:
    if sample.prediction is None:
        return None
    return class_names(stream, sample.where.model, sample.classes)[sample.prediction]
