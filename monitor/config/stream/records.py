"""How a stream's records are read: its `records:` key."""

from collections import Counter
from typing import Annotated, Any, Literal, Self

from pydantic import ByteSize, Field, ValidationInfo, field_validator, model_validator

from monitor.config.base import Name, Settings, folder_of
from monitor.domain.records import TensorLayout

EXPANSION = 4
"""A record may decode to this many times `max_size`."""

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
    """A tabular model's input column. The model sees `(value − mean) / std`."""

    name: Name
    mean: float = 0.0
    std: Annotated[float, Field(gt=0)] = 1.0
    fill: float | None = None  # stands in for a missing value, before scaling

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str | int) else value


class ObjectSettings(Settings):
    """Where records may point instead of carrying their data."""

    allow: tuple[str, ...] = ()
    options: Annotated[dict[str, Any], Field(repr=False, exclude=True)] = {}  # may hold secrets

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
    input: Name | None = None  # None is `inputs`, or a request's only tensor
    labels: Name | None = "labels"
    layout: TensorLayout | None = None
    segment: FieldOrigin | Literal["auto", "key", "subfolder", "none"] = "auto"
    id: FieldOrigin | Literal["auto", "key", "none"] = "auto"
    component: Name | None = None  # of KServe: the only one whose events count
    features: tuple[Feature, ...] = ()
    decimal: Literal[".", ","] | None = None
    objects: ObjectSettings = ObjectSettings()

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
        for name, count in Counter(feature.name for feature in features).items():
            if count > 1:
                raise ValueError(f"{name} is listed {count} times; keep one")
        return features

    @property
    def max_decoded_size(self) -> int:
        return EXPANSION * self.max_size

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)
