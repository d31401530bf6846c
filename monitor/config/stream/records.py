"""How a stream's records are read: its `records:` key."""

import math
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, PrivateAttr, ValidationInfo, field_validator, model_validator

from monitor.config.base import Duration, Name, Settings, folder_of
from monitor.domain.records import TensorLayout

EXPANSION = 4
"""A record may decode to this many times `max_size`."""

MAX_CATEGORIES = 100_000

MAX_IMAGE_SIDE = 1 << 20
"""Pillow's memory grows with a side's length, however few pixels the image has."""


class FieldOrigin(Settings):
    """The Kafka header, or the field of the record itself, that gives a segment or an id."""

    header: Name | None = None
    field: Name | None = None

    @model_validator(mode="after")
    def _names_one(self) -> Self:
        if (self.header is None) == (self.field is None):
            raise ValueError("give either header or field")
        return self


class Feature(Settings):
    """A tabular model's input column. The model sees `(value − mean) / std`.

    The value of a category is its index in `categories`.
    """

    name: Name
    mean: float = 0.0
    std: Annotated[float, Field(gt=0)] = 1.0
    categories: Annotated[tuple[str, ...], Field(max_length=MAX_CATEGORIES)] = ()
    one_hot: bool = False  # a column for each category
    fill: float | str | None = None  # stands in for a missing value, before scaling
    unseen: float | None = None  # for a category that is not listed; None is the next index

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str | int) else value

    @field_validator("categories", mode="before")
    @classmethod
    def _as_words(cls, names: Any) -> Any:
        return [_word(name) for name in names] if isinstance(names, list) else names

    @field_validator("fill", mode="plain")
    @classmethod
    def _category_or_number(cls, fill: Any, info: ValidationInfo) -> float | str | None:
        categories = info.data.get("categories", ())
        if fill is None or (fill := _word(fill) if categories else fill) in categories:
            return None if fill is None else str(fill)
        with suppress(TypeError, ValueError, OverflowError):
            if math.isfinite(number := float(fill)):
                return number
        raise ValueError(
            "should be a finite number" + " or one of the categories" * bool(categories)
        )

    @model_validator(mode="after")
    def _check_categories(self) -> Self:
        if not self.categories and (self.one_hot or self.unseen is not None):
            raise ValueError(".categories: required with one_hot or unseen; list them")
        _check_distinct(self.categories, ".categories: ")
        return self

    @property
    def fill_value(self) -> float | None:
        return self.categories.index(self.fill) if isinstance(self.fill, str) else self.fill


def _word(value: Any) -> Any:
    """YAML reads `true` and `3` as other than text."""
    return str(value).lower() if isinstance(value, bool | int | float) else value


def _check_distinct(names: Sequence[str], key: str = "") -> None:
    for name, count in Counter(names).items():
        if count > 1:
            raise ValueError(f"{key}{name} is listed {count} times; keep one")


class ObjectSettings(Settings):
    """Where records may point instead of carrying their data."""

    allow: tuple[str, ...] = ()
    options: Annotated[dict[str, Any], Field(repr=False, exclude=True)] = {}  # may hold secrets
    timeout: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(seconds=30)  # for all of one

    @field_validator("allow")
    @classmethod
    def _as_folders(cls, prefixes: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        folders = []
        for prefix in prefixes:
            scheme, _, rest = prefix.rpartition("://")
            if "::" in prefix or not rest.strip("/"):
                raise ValueError("name a bucket or a folder, like s3://frames/cameras/")
            url = prefix if scheme else f"file://{(folder_of(info) / prefix).resolve()}"
            folders.append(url.rstrip("/") + "/")
        return tuple(folders)


class DecodeSettings(Settings):
    max_size: Annotated[ByteSize, Field(ge=1 << 10, le=1 << 30)] = ByteSize(64 << 20)
    input: Name | tuple[Name, ...] | None = None  # None is `inputs`, or else all of a record's
    labels: Name | None = "labels"
    layout: TensorLayout | None = None
    segment: FieldOrigin | Literal["auto", "key", "subfolder", "none"] = "auto"
    id: FieldOrigin | Literal["auto", "key", "none"] = "auto"
    component: Name | None = None  # of KServe: the only one whose events count
    features: tuple[Feature, ...] = ()
    decimal: Literal[".", ","] | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None  # of pixels stored in 16 bits
    objects: ObjectSettings = ObjectSettings()
    _class_names: tuple[str, ...] = PrivateAttr(())

    @field_validator("segment", "id", mode="before")
    @classmethod
    def _one_message(cls, value: Any, info: ValidationInfo) -> Any:
        """Left to itself, a union complains once for each of its members."""
        words = ["auto", "key", "none"] + ["subfolder"] * (info.field_name == "segment")
        if value is None:
            return "none"
        keys = list(value) if isinstance(value, dict) else None
        if value in words or isinstance(value, FieldOrigin) or keys in (["header"], ["field"]):
            return value
        raise ValueError(f"use {{header: NAME}}, {{field: NAME}} or one of {', '.join(words)}")

    @field_validator("features")
    @classmethod
    def _distinct(cls, features: tuple[Feature, ...]) -> tuple[Feature, ...]:
        _check_distinct([feature.name for feature in features])
        return features

    @property
    def max_decoded_size(self) -> int:
        return EXPANSION * self.max_size

    @property
    def input_names(self) -> tuple[str, ...]:
        return (
            (self.input,) if isinstance(self.input, str) else tuple(dict.fromkeys(self.input or ()))
        )

    @property
    def class_names(self) -> tuple[str, ...]:
        """What labels may say in place of an index. They come from the manifest."""
        return self._class_names

    def with_classes(self, classes: int | tuple[str, ...] | None) -> Self:
        copy = self.model_copy()
        copy._class_names = classes if isinstance(classes, tuple) else ()
        return copy

    @property
    def column_names(self) -> tuple[str, ...]:
        """A name for each number that a tabular model takes."""
        return tuple(
            name
            for each in self.features
            for name in (
                [f"{each.name}={c}" for c in each.categories] if each.one_hot else [each.name]
            )
        )

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)
