"""The top-level `retention:`. Ages count from when a row was stored, not from a record's time."""

from datetime import timedelta
from typing import Annotated

from pydantic import AfterValidator, Field

from monitor.config.base import Duration, Settings


def _positive(age: timedelta) -> timedelta:
    if not age:
        raise ValueError("would keep nothing; use an age like 30d, or 36500d to keep everything")
    return age


Age = Annotated[Duration, AfterValidator(_positive)]


class RetentionSettings(Settings):
    windows: Age = timedelta(days=30)  # with gaps, and roll-ups finer than an hour
    hourly: Age = timedelta(days=90)
    daily: Age = timedelta(days=730)
    events: Age = timedelta(days=365)  # resolved alerts, finished swaps and the audit log
    examples: Age = timedelta(days=30)  # of streams with `keep_examples`
    traffic: Age = timedelta(days=7)
    rejections: Age = timedelta(days=30)
    max_rejections: Annotated[int, Field(ge=1, le=10_000_000)] = 10_000  # of each stream
    segments: Age = timedelta(days=7)
    undelivered: Age = timedelta(days=30)
