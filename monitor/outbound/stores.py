"""The errors of the stores that fsspec reaches, such as S3, as outages that quote no secret."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from monitor.domain.errors import MonitorError, Unavailable

_LONGEST_CODE = 40


@contextmanager
def as_outage(problem: str) -> Iterator[None]:
    """Any error but one of ours becomes `Unavailable`."""
    try:
        yield
    except MonitorError:
        raise
    except ImportError as error:
        raise Unavailable(f"{problem}: {error}") from None
    except Exception as error:  # each store has errors of its own, which may quote secrets
        raise Unavailable(f"{problem}: {_reason(error)}") from None


def s3_error(error: Exception) -> tuple[str, str]:
    """The code and the message of the botocore error that s3fs raised this one from, if any."""
    match getattr(error.__cause__, "response", None):
        case {"Error": {"Code": str(code)} as details}:
            return repr(code[:_LONGEST_CODE])[1:-1], str(details.get("Message"))
    return "", ""


def _reason(error: Exception) -> str:
    number = error.errno if isinstance(error, OSError) else None
    return s3_error(error)[0] or (os.strerror(number) if number else type(error).__name__)
