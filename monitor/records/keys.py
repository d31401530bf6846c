"""Matching the names in a config to the columns and keys of a record, however they are spelled."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from functools import lru_cache
from typing import Any

from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import brief

_MAX_REMEMBERED = 200  # characters of a name
# Between two digits a separator tells names apart, as in x1_1 and x11.
_SEPARATOR = re.compile(r"(?<=[^\W\d_])[-_.](?=[^\W_])|(?<=\d)[-_.](?=[^\W\d_])")


def folded(name: str) -> str:
    """A name without the differences that people do not mean.

    >>> folded(" Monthly Amount") == folded("monthly_amount")
    True
    """
    return unicodedata.normalize("NFKC", name).strip().casefold().replace(" ", "_")


def column_key(name: str) -> str:
    """Equal for a column's name in the styles of different languages.

    >>> {column_key(name) for name in ("monthlyAmount", "Monthly Amount", "monthly-amount")}
    {'monthlyamount'}
    """
    return _joined(name) if len(name) <= _MAX_REMEMBERED else folded(name)


def find_name(names: Collection[str], name: str) -> str | None:
    """Which of a table's columns is `name`: as it is spelled, in another case, or restyled."""
    for key in (str, folded, column_key):
        wanted = key(name)
        found = [each for each in names if key(each) == wanted]
        if len(found) > 1:
            raise BadRecord(Cause.MALFORMED, f"two columns are named {brief(name)}; keep one")
        if found:
            return found[0]
    return None


def field_value(fields: Mapping[str, Any], name: str) -> Any:
    """`a.b` is the key of that name, or else `b` within `a`."""
    if fields.get(name) is not None:
        return fields[name]
    value: Any = fields
    for step in name.split("."):
        if not isinstance(value, Mapping):
            return None
        key = step if step in value else find_name(value, step)
        value = None if key is None else value[key]
    return value


@lru_cache(maxsize=16_384)
def _joined(name: str) -> str:
    return _SEPARATOR.sub("", folded(name))
