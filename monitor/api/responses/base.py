"""What every answer is built from."""

import json
import re
from datetime import datetime
from typing import Annotated, Any, Generic, TypeVar

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema

from monitor.domain.time import format_time

Time = Annotated[
    datetime,
    PlainSerializer(format_time),
    WithJsonSchema({"type": "string", "format": "date-time"}),
]
Item = TypeVar("Item")


class Answer(BaseModel):
    model_config = ConfigDict(from_attributes=True, protected_namespaces=())


class Items(Answer, Generic[Item]):
    items: list[Item]


class Page(Items[Item], Generic[Item]):
    next: str | None = Field(description="The `cursor` of the next page; null on the last.")


def with_public_names(openapi: dict[str, Any]) -> dict[str, Any]:
    """Drops the suffix that tells an answer's class from the type of the domain that it shows.

    >>> with_public_names({"$ref": "#/components/schemas/Page_SwapAnswer_"})
    {'$ref': '#/components/schemas/Page_Swap_'}
    """
    renamed: dict[str, Any] = json.loads(re.sub(r"(?<=[a-z])Answer", "", json.dumps(openapi)))
    return renamed
