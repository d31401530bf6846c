"""Single samples, and what their labels show."""

from typing import Self

from pydantic import Field

from monitor.api.responses.base import Answer, Time
from monitor.api.responses.swaps import SwapAnswer
from monitor.examples.gallery import Example


class ExampleAnswer(Answer):
    id: str = Field(description="What `labels` takes for this one sample.")
    time: Time
    segment: str
    record: str
    image: str | None = Field(description="A data URL.")
    text: str | None
    fields: list[tuple[str, str]] = Field(description="A row's names and values, in order.")
    prediction: str | None = Field(description="The class's name, or else its index.")
    confidence: float | None
    shift: float | None = Field(description="Higher is further from the reference.")

    @classmethod
    def of(cls, example: Example) -> Self:
        shown = vars(example.shown) | {"fields": list(example.shown.fields.items())}
        return cls.model_validate(vars(example) | shown)


class GalleryAnswer(Answer):
    shifted: list[ExampleAnswer] = Field(description="The most shifted first.")
    before: list[ExampleAnswer] = Field(description="Usual ones of the same segment.")
    model: str | None
    drawn: int = Field(description="How many samples were ranked.")
    missing: str | None = Field(description="Why a side is empty.")
    changes: list[str] = Field(description="What differs in the ranked samples, in words.")
    kept: bool = Field(description="Whether these come from the database, and not the source.")


class LabellingAnswer(Answer):
    classes: list[str] = Field(description="Empty unless the model is a classifier.")
    items: list[ExampleAnswer] = Field(description="Any start of them is a fair sample.")
    missing: str | None = Field(description="Why there are none.")


class IntervalAnswer(Answer):
    value: float
    low: float
    high: float = Field(description="The truth should lie within these nine times in ten.")


class ScoreAnswer(Answer):
    right: int
    samples: int
    accuracy: IntervalAnswer | None


class EpisodeAnswer(Answer):
    windows: int
    samples: int
    first: str | None = Field(description="Where its first record sits in the source.")
    last: str | None
    labelled: int = Field(description="Samples that a person has labelled, fairly drawn or not.")
    estimated: IntervalAnswer | None = Field(description="The accuracy without labels.")
    served: ScoreAnswer = Field(description="By the estimate, and fair labels or the records' own.")
    proposed: ScoreAnswer | None = Field(description="The fix's, on the fairly drawn labels.")
    decision: SwapAnswer | None = Field(description="The one that answers the alert.")
    next_step: str | None = Field(description="What a firing rule leads to, for this segment.")
