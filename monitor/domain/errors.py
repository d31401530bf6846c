"""Expected failures, sorted by whose fault they are. Each message is written for an operator."""

from datetime import timedelta
from enum import StrEnum


class MonitorError(Exception):
    """A run-time failure. Commands exit 1."""


class UsageError(MonitorError):
    """Bad usage, config or input. Commands exit 2."""


class ConfigError(UsageError):
    """A config file or manifest is wrong. The message names the key and the fix."""


class ModelError(UsageError):
    """A zoo model cannot be built, loaded or monitored. Never a record's fault."""


class NotFound(UsageError):
    """A stream, model, rule or swap that the caller named does not exist."""


class Conflict(UsageError):
    """An action does not apply in the present state."""


class Cause(StrEnum):
    """Why a record was rejected. A closed set, since it is also a metric label."""

    EMPTY = "empty"
    MALFORMED = "malformed"
    PICKLED = "pickled"
    OVERSIZED = "oversized"
    NON_FINITE = "non_finite"
    WRONG_TYPE = "wrong_type"
    WRONG_SHAPE = "wrong_shape"
    BAD_LABELS = "bad_labels"
    MISSING_OBJECT = "missing_object"
    WRONG_VERSION = "wrong_version"


class BadRecord(UsageError):
    """The record's own fault: it is stored as a rejection and the stream goes on."""

    def __init__(self, cause: Cause, detail: str) -> None:
        super().__init__(detail)
        self.cause = cause


class Unavailable(MonitorError):
    """A broker, database, object store or receiver is out of reach. Wait and try again."""

    def __init__(self, detail: str, retry_after: timedelta | None = None) -> None:
        super().__init__(detail)
        self.retry_after = retry_after


class Refused(MonitorError):
    """A serving target answered no. Trying again will not help."""


class Fenced(MonitorError):
    """Another replica has taken over this partition or lease, so the write was refused."""
