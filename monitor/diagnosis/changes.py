"""What a diagnosis finds. The names and values here are a public format."""

from dataclasses import dataclass
from enum import StrEnum, auto


class Property(StrEnum):
    NORMALISATION = auto()
    BLANK = auto()
    FROZEN = auto()
    BRIGHTNESS = auto()
    CONTRAST = auto()
    COLOUR = auto()
    SHARPNESS = auto()
    NOISE = auto()
    RESOLUTION = auto()
    COMPRESSION = auto()
    FEATURE = auto()
    MISSING_VALUES = auto()
    CATEGORY = auto()
    LENGTH = auto()
    UNKNOWN_TOKENS = auto()
    LEVEL = auto()
    SPREAD = auto()
    CLASS_MIX = auto()
    CONTENT = auto()  # the inputs changed, and no plain property did
    INPUTS = auto()  # they changed, and their usual properties are not known


VAGUE = (Property.CONTENT, Property.INPUTS)


class Trend(StrEnum):
    UP = auto()
    DOWN = auto()
    CHANGED = auto()

    @classmethod
    def of(cls, gap: float) -> "Trend":
        return cls.UP if gap > 0 else cls.DOWN


@dataclass(frozen=True)
class Change:
    property: Property
    direction: Trend
    text: str  # a clause that can stand alone; it may hold a user's names
    before: float | None = None
    after: float | None = None
    subject: str | None = None  # a feature's name, or the kind of change within the property
    share: float = 1.0  # of the samples, where the others are as usual


def figure(value: float) -> str:
    """Three digits, without an exponent for everyday sizes.

    >>> figure(0.012345), figure(41.26), figure(52_340.7)
    ('0.0123', '41.3', '52,341')
    """
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value + 0.0:.3g}"
