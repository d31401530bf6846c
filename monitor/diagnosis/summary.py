"""A diagnosis, and the few sentences that tell it to someone who has just been woken."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from monitor.diagnosis.changes import VAGUE, Change, Property, Trend
from monitor.diagnosis.history import Onset, Precedent
from monitor.diagnosis.inputs import images, tokens

_TOLD = 3  # changes, in the summary
_NORMAL_95 = 1.645

_FEED = "Check the camera and its feed: no model can make up for this."
_CAMERA = "Check the camera's resolution, and whatever resizes or encodes its frames."
_PIPELINE = "Check what produces these values, and their units."
_ADVICE: Mapping[Property, str] = {
    Property.NORMALISATION: "Check the sender's preprocessing against the model's.",
    Property.BLANK: _FEED,
    Property.FROZEN: _FEED,
    Property.BRIGHTNESS: "Check the lighting and the camera's exposure.",
    Property.CONTRAST: "Check for haze, a dirty lens or a change of the camera's settings.",
    Property.COLOUR: "Check the lighting, and the camera's white balance and night mode.",
    Property.SHARPNESS: "Check the camera's focus, lens and mounting.",
    Property.NOISE: "Check the lighting, and the camera's gain and cable.",
    Property.RESOLUTION: _CAMERA,
    Property.COMPRESSION: _CAMERA,
    Property.FEATURE: _PIPELINE,
    Property.LEVEL: _PIPELINE,
    Property.SPREAD: _PIPELINE,
    Property.MISSING_VALUES: "Check what produces that column.",
    Property.CATEGORY: "Check whether that column's codes, or the population, have changed.",
    Property.LENGTH: "Check where the texts come from, and whether they are cut or joined.",
    Property.UNKNOWN_TOKENS: "Check the texts' language and encoding.",
    Property.CLASS_MIX: "Check whether that mix is to be expected.",
    Property.CONTENT: "Look at the examples, and label some to learn how much it hurts.",
    Property.INPUTS: "Look at the examples.",
}


@dataclass(frozen=True)
class AccuracyNow:
    """The interval is meant to hold the truth nine times in ten."""

    value: float
    low: float
    high: float
    source: Literal["estimate", "labels", "both"]
    usual: float | None = None

    @classmethod
    def counted(cls, right: float, labelled: float) -> "AccuracyNow":
        """Wilson's interval."""
        extra = _NORMAL_95**2
        centre = (right + extra / 2) / (labelled + extra)
        margin = _NORMAL_95 * math.sqrt(right * (1 - right / labelled) + extra / 4)
        margin /= labelled + extra
        return cls(right / labelled, max(centre - margin, 0), min(centre + margin, 1), "labels")

    def __str__(self) -> str:
        told = f"about {self.value:.0%} ({100 * self.low:.0f} to {100 * self.high:.0f})"
        if self.usual is None:
            return f"Accuracy is {told}."
        link = "down from" if self.high < self.usual else "against the usual"
        return f"Accuracy is {told}, {link} {self.usual:.0%}."


@dataclass(frozen=True)
class OtherSegments:
    affected: int
    normal: int
    unknown: int  # not judged since the shift began

    def __str__(self) -> str:
        total = self.affected + self.normal + self.unknown
        every = "The other segment" if total == 1 else f"The other {total:,} segments"
        verbs = {
            ("is affected too", "are affected too"): self.affected,
            ("is normal", "are normal"): self.normal,
            ("has no verdict yet", "have no verdict yet"): self.unknown,
        }
        said = [(count, verb[count > 1]) for verb, count in verbs.items() if count]
        if len(said) == 1:
            return f"{every} {said[0][1]}."
        return f"Of the other segments, {_listed([f'{n:,} {verb}' for n, verb in said])}."


@dataclass(frozen=True)
class Diagnosis:
    """The fields' names are a public format."""

    changes: Sequence[Change] = ()
    examples: Sequence[Mapping[str, Any]] = ()
    accuracy: AccuracyNow | None = None
    onset: Onset | None = None
    segments: OtherSegments | None = None
    resembles: Precedent | None = None
    samples: int = 0
    model: str | None = None
    notes: Sequence[str] = ()  # what is missing, and how to get it

    def as_json(self, subject: str, since: str | None = None) -> dict[str, Any]:
        """`subject` names the segment, the stream or the files."""
        return {
            "summary": " ".join(self._sentences(subject, since)),
            "advice": _advice(self.changes[0]) if self.changes else None,
            **asdict(self),
        }

    def _sentences(self, subject: str, since: str | None) -> Iterator[str]:
        if self.changes and since:
            when = {
                Onset.SUDDEN: f"changed suddenly at {since}",
                Onset.GRADUAL: f"has changed gradually since {since}",
                None: f"has been different since {since}",
            }
            yield f"{subject} {when[self.onset]}: {in_words(self.changes)}."
        elif self.changes:
            yield f"In {subject}, {in_words(self.changes)}."
        elif self.samples:
            yield f"No change shows in {self.samples:,} samples of {subject}."
        else:
            yield f"What changed in {subject} is not known."
        yield from map(str, filter(None, (self.accuracy, self.segments)))
        if self.resembles:
            yield self.resembles.text


def in_words(changes: Sequence[Change]) -> str:
    """A fault also moves the predictions, so the class mix is told only if no cause is known.

    >>> dark = Change(Property.BRIGHTNESS, Trend.DOWN, "images are darker (0.4 to 0.1)")
    >>> in_words([dark, Change(Property.SHARPNESS, Trend.DOWN, "images are blurrier (0.5 to 0.3)")])
    'images are darker (0.4 to 0.1) and blurrier (0.5 to 0.3)'
    """
    causes = [each.text for each in changes if each.property is not Property.CLASS_MIX]
    if not causes or changes[0].property in VAGUE:
        return "; ".join(each.text for each in changes)
    texts = causes[:_TOLD]
    for subject in (images.SUBJECT, tokens.SUBJECT):
        if all(text.startswith(subject) for text in texts):
            texts[1:] = [text.removeprefix(subject) for text in texts[1:]]
    return _listed(texts + [f"{len(causes) - _TOLD} more"] * (len(causes) > _TOLD))


def headline(diagnosis: Mapping[str, Any] | None) -> str | None:
    """The first change of a stored diagnosis without its figures, short enough for a title."""
    if not diagnosis or not diagnosis["changes"]:
        return None
    first = diagnosis["changes"][0]
    short = {Property.CLASS_MIX: "the class mix changed", Property.CONTENT: "the content changed"}
    return short.get(first["property"]) or re.sub(r" \([^()]*\)$", "", first["text"])


def _advice(change: Change) -> str:
    if change.property is Property.COLOUR and change.direction is Trend.CHANGED:
        return "Check the sender's channel order: OpenCV gives BGR."
    return _ADVICE[change.property]


def _listed(parts: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))
