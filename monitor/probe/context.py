"""What a server says of the calls that it makes next, on one thread or task."""

from collections.abc import Iterable
from contextvars import ContextVar

from monitor.domain.records import NO_SEGMENT, SampleId
from monitor.probe.counts import Counts, Loss


class Ids:
    """The ids by which labels will name some samples: one for them all, or one each."""

    def __init__(self, given: object) -> None:
        if hasattr(given, "tolist"):  # the text of a tensor's item is not that of its number
            given = given.tolist()
        several = isinstance(given, Iterable) and not isinstance(given, str | bytes)
        self._each = [_text(id) for id in given] if several else None  # type: ignore[attr-defined]
        self._shared = None if several else _text(given)
        self._taken: dict[str, int] = {}

    def take(self, samples: int) -> list[SampleId | None]:
        """The ids of the next call. Raises `ValueError` if there is not one for each sample."""
        names = [self._shared] * samples if self._each is None else self._each
        if len(names) != samples:
            raise ValueError(f"{len(names)} ids were given for a call of {samples} samples")
        return [self._next(name) if name else None for name in names]

    def _next(self, name: str) -> SampleId:
        self._taken[name] = (place := self._taken.get(name, 0)) + 1
        return SampleId(name, place)


def take_ids(samples: int, counts: Counts) -> list[SampleId | None] | None:
    """The ids that the server gave for its next call, if it gave any that fit."""
    try:
        return ids.take(samples) if (ids := current_ids.get()) else None
    except ValueError as error:
        counts.drop(Loss.WRONG_IDS, samples, error)
        return None


def _text(id: object) -> str | None:
    if id is None:
        return None
    return id.decode(errors="backslashreplace") if isinstance(id, bytes) else str(id)


current_segment: ContextVar[str] = ContextVar("segment", default=NO_SEGMENT)
current_ids: ContextVar[Ids | None] = ContextVar("ids", default=None)
