"""Joining the messages about one rule's alerts, so that a wide shift is told in a few."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Any

from monitor.diagnosis.summary import headline
from monitor.domain.messages import Event, Message
from monitor.domain.time import backoff, format_time

_SMALLEST = 4  # fewer alerts are no flood, and each keeps its own explanation
_NAMED = 10  # segments in the text; `details` lists them all
_MAX_BYTES = 500_000  # of that list: half of what a Kafka broker takes by default


@dataclass(frozen=True)
class Burst:
    """The messages of one rule that followed each other closely. Each quadruples the next wait."""

    rounds: int
    sent_at: datetime
    segments: frozenset[str]  # enough of its segments to tell whether they are few
    last_place: int  # in the queue, of the messages that were waiting then

    def after(
        self, ready: Mapping[int, Message], last_place: int, longest: timedelta, now: datetime
    ) -> "Burst":
        """The burst once `ready` are sent. A quiet spell before them starts a new one."""
        goes_on = ready[min(ready)].time - self.sent_at <= longest
        before = self if goes_on else NO_BURST
        segments = before.segments | segments_of(ready.values())
        rounds = before.rounds + 1 if len(segments) >= _SMALLEST else 1
        return Burst(rounds, now, frozenset(islice(segments, _SMALLEST)), last_place)

    def holds_back(self, ready: Mapping[int, Message], longest: timedelta, now: datetime) -> bool:
        """Whether to wait for more. A few segments that come and go have nothing to wait for."""
        are_few = len(self.segments | segments_of(ready.values())) < _SMALLEST
        has_waited = min(ready) <= self.last_place
        is_urgent = any(message.event is Event.ALERT_FIRING for message in ready.values())
        wait = backoff(2 * self.rounds, longest) if is_urgent else longest
        return not (are_few or has_waited) and now < self.sent_at + wait


NO_BURST = Burst(0, datetime.min.replace(tzinfo=UTC), frozenset(), 0)


def segments_of(messages: Iterable[Message]) -> frozenset[str]:
    return frozenset(segment for message in messages for segment in message.alerts.values())


def next_in_line(
    waiting: Mapping[int, Message], under_way: Iterable[Message]
) -> dict[int, Message]:
    """Each segment's first waiting message, unless an earlier one has yet to be delivered."""
    busy, ready = set(segments_of(under_way)), {}
    for place, message in waiting.items():
        if message.segment not in busy:
            ready[place] = message
        busy.update(message.alerts.values())
    return ready


def grouped(messages: Mapping[int, Message]) -> dict[int, Message]:
    """Fewer messages that tell the same, each in the place of the first that it stands for.

    They are of one rule, and each is about another segment.
    """
    found: dict[int, Message] = {}
    for event in {message.event for message in messages.values()}:
        for part in _parts({at: each for at, each in messages.items() if each.event is event}):
            found |= part if len(part) < _SMALLEST else {min(part): _joined([*part.values()])}
    return found


def _parts(messages: Mapping[int, Message]) -> Iterator[dict[int, Message]]:
    part: dict[int, Message] = {}
    size = 0
    for place, message in messages.items():
        own = len(json.dumps(_entry(message)))
        if part and size + own > _MAX_BYTES:
            yield part
            part, size = {}, 0
        part[place] = message
        size += own
    yield part


def _joined(messages: Sequence[Message]) -> Message:
    """It has the keys of its first message, so a receiver of lone alerts can read it."""
    first, count = messages[0], len(messages)
    names = [message.segment or "(none)" for message in messages[:_NAMED]]
    others = f" and {count - _NAMED:,} more" if count > _NAMED else ""
    state = "firing" if first.event is Event.ALERT_FIRING else "resolved"
    digest = hashlib.sha256(" ".join(message.id for message in messages).encode())
    segments = f"Segments: {', '.join(names)}{others}"
    lines = [segments, f"The first is {names[0]}.", first.text]
    summary = (first.details.get("diagnosis") or {}).get("summary")
    if summary and first.text.startswith(summary):  # which names its segment itself
        lines = [summary, segments + first.text.removeprefix(summary)]
    cause = headline(first.details.get("diagnosis")) if state == "firing" else None
    is_shared = all(headline(each.details.get("diagnosis")) == cause for each in messages)
    ending = f": {cause}" if cause and is_shared else ""
    return replace(
        first,
        id=f"msg_{digest.hexdigest()[:32]}",
        time=max(message.time for message in messages),
        title=f"{first.rule} is {state} on {first.stream}, in {count:,} segments{ending}",
        text="\n".join(lines),
        segment=None,
        since=min(message.since or message.time for message in messages),
        details={**first.details, "alerts": [_entry(message) for message in messages]},
    )


def _entry(message: Message) -> dict[str, Any]:
    return {
        "alert_id": message.details["alert_id"],
        "segment": message.segment,
        "value": message.details["value"],
        "since": format_time(message.since or message.time),
        "summary": (message.details.get("diagnosis") or {}).get("summary"),
        "link": message.link,
    }
