"""Times as people type them."""

import re
import warnings
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from dateutil import parser

from monitor.domain.errors import UsageError
from monitor.domain.time import parse_duration

_UNIT_WORDS = r"(?<=[\d\s])([smhdw])(?:ec(?:ond)?s?|in(?:ute)?s?|ours?|rs?|ays?|eeks?)\b"
_DAYS = {"yesterday": -1, "today": 0, "tomorrow": 1}


def parse_range(since: str | None, until: str | None) -> tuple[datetime | None, datetime | None]:
    now = datetime.now(UTC)
    start = None if since is None else parse_time("--since", since, now)
    end = None if until is None else parse_time("--until", until, now)
    if start and end and start > end:
        raise UsageError(f"--since {since} is later than --until {until}; swap them")
    return start, end


def parse_time(option: str, text: str, now: datetime, *, ahead: bool = False) -> datetime:
    """Read an instant. A bare duration counts back from `now` or, with `ahead`, forward.

    >>> now = datetime(2030, 6, 15, 12, tzinfo=UTC)
    >>> [parse_time("--since", text, now).day for text in ("2 days ago", "yesterday", "3 June")]
    [13, 14, 3]
    """
    words = text.strip().casefold()
    midnight = now.replace(hour=0, minute=0, second=0, microsecond=0)
    if words == "now":
        return now
    if words in _DAYS:
        return midnight + timedelta(days=_DAYS[words])
    with suppress(ValueError):
        duration = parse_duration(re.sub(_UNIT_WORDS, r"\1", words.removesuffix("ago")))
        return now + duration if ahead and not words.endswith("ago") else now - duration
    try:
        readings = {_in_utc(time) for time in _readings(text.strip(), midnight)}
    except (ValueError, OverflowError, parser.UnknownTimezoneWarning):
        raise UsageError(
            f"{option}: cannot read {text!r}; write it like 2030-06-15, 2030-06-15T08:00Z or 2h"
        ) from None
    if len(readings) > 1:
        either = " or ".join(f"{time:%Y-%m-%d}" for time in sorted(readings))
        raise UsageError(f"{option}: {text!r} could be {either}; write the one you mean")
    return readings.pop()


def _readings(text: str, today: datetime) -> list[datetime]:
    with suppress(ValueError):
        return [datetime.fromisoformat(text)]
    if re.fullmatch(r"@?\d{10}(\.\d+)?", text):
        return [datetime.fromtimestamp(float(text.lstrip("@")), UTC)]
    if text.isdigit():
        raise ValueError(text)
    # dateutil takes UTC+2 as POSIX does, for two hours west.
    text = re.sub(r"(?i)\b(?:UTC|GMT)\s*(?=[+-]\d)", "", text)
    # What is left out is the start of the named period, or today for a time of day.
    default = today if re.match(r"\d\d?:|\d\d?\s*[ap]m", text, re.I) else today.replace(day=1)
    orders = [False] if re.match(r"\d{4}\D", text) else [False, True]
    with warnings.catch_warnings(action="error", category=parser.UnknownTimezoneWarning):
        return [
            parser.parse(text, default=default.replace(tzinfo=None), dayfirst=o) for o in orders
        ]


def _in_utc(time: datetime) -> datetime:
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)
