"""A stream's `labels:`, which turns on the join of delayed labels to predictions."""

from datetime import timedelta
from typing import Annotated

from pydantic import Field

from monitor.config.base import Duration, Settings
from monitor.config.stream.sources import SourceSettings


class LabelSettings(Settings):
    source: SourceSettings | None = None  # labels may also come from the API or a command
    wait: Duration = timedelta(days=1)  # how long a prediction or a label waits for the other
    min_samples: Annotated[int, Field(ge=1)] = 32  # labelled, before a window has an accuracy
