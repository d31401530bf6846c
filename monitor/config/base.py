"""The base class and the value types of all settings."""

import re
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationInfo,
)

from monitor.domain.time import parse_duration


class Settings(BaseModel):
    """Frozen settings in which an unknown key is an error.

    Validators raise `ValueError` with the fix; the loader adds the file and the key.
    """

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        protected_namespaces=(),
    )


def folder_of(info: ValidationInfo) -> Path:
    """The folder of the file being read, where its relative paths start."""
    return Path((info.context or {}).get("folder", "."))


def _resolve(path: Path, info: ValidationInfo) -> Path:
    return (folder_of(info) / path.expanduser()).absolute()


def _duration(value: Any) -> timedelta:
    return value if isinstance(value, timedelta) else parse_duration(str(value))


def _printable(name: str) -> str:
    if re.search(r"[\x00-\x1f\x7f]", name):
        raise ValueError("remove the control characters from this name")
    return name


ConfigPath = Annotated[Path, AfterValidator(_resolve)]
Duration = Annotated[timedelta, BeforeValidator(_duration)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Name = Annotated[str, StringConstraints(min_length=1, max_length=200), AfterValidator(_printable)]
