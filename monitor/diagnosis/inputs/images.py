"""Naming what happened to some images.

One fault moves several properties: dim light also lowers contrast, and noise passes for detail.
So each property is judged on what the others leave unexplained, and sized in steps that a person
would just notice. The largest comes first.
"""

import math
from collections.abc import Iterator

import numpy as np

from monitor.diagnosis.changes import Change, Property, Trend
from monitor.diagnosis.inputs.preprocessing import swapped_channels, wrong_range
from monitor.diagnosis.norms import Gaps

SUBJECT = "images are "
LOCAL = (
    *("brightness", "contrast", "warmth", "greenness", "saturation"),
    *("sharpness", "noise", "steps", "blocks"),
)
"""The properties in which a part of a window may stand out."""

_MUCH = 4  # steps
_FEWEST_LEFT = 16

Sized = tuple[float, Change]


def image_changes(gaps: Gaps, are_floats: bool) -> list[Change]:
    if are_floats and (mistake := wrong_range(gaps)):
        return [mistake]
    stuck = _stuck(gaps)
    if stuck:
        # One picture's brightness or colour says nothing of the camera's.
        live = np.flatnonzero(gaps.traits.column("blank") + gaps.traits.column("repeated") == 0)
        if len(live) < max(_FEWEST_LEFT, len(gaps.traits) / 2) or stuck[0].subject == "still":
            return stuck
        # When all pictures fade, the plainest of them pass for blank.
        if stuck[0].property is Property.BLANK and gaps.among(live).beyond("contrast") < 0:
            stuck = []
        else:
            gaps = gaps.among(live)
    sized = [*_size(gaps), *_lighting(gaps), *_colour(gaps), *_texture(gaps)]
    noticeable = sorted((each for each in sized if each[0] >= 1), key=lambda each: -each[0])
    return stuck + [change for _, change in noticeable]


def _stuck(gaps: Gaps) -> list[Change]:
    if gaps.beyond("blank") > 0.03:
        shade = gaps.traits.column("brightness")[gaps.traits.column("blank") > 0].mean()
        colour = "black" if shade < 0.1 else "white" if shade > 0.9 else "one shade"
        return [_share(gaps, "blank", Property.BLANK, f"blank ({colour})")]
    if gaps.beyond("repeated") > 0.2:
        return [_share(gaps, "repeated", Property.FROZEN, "frozen (each repeats the one before)")]
    if gaps.beyond("motion") < -math.log(6) + min(gaps.gap("contrast"), 0):
        text = f"{SUBJECT}frozen or still (each is nearly the one before)"
        return [Change(Property.FROZEN, Trend.UP, text, subject="still")]
    return []


def _share(gaps: Gaps, name: str, what: Property, words: str) -> Change:
    share = 1.0 if gaps.seen(name) > 0.95 else gaps.seen(name)
    text = f"{SUBJECT}{words}" if share == 1 else f"{share:.0%} of {SUBJECT}{words}"
    return Change(what, Trend.UP, text, gaps.usual(name), gaps.seen(name), share=share)


def _size(gaps: Gaps) -> Iterator[Sized]:
    if gap := max(gaps.beyond("height"), gaps.beyond("width"), key=abs):
        sizes = [[round(2 ** of(n)) for n in ("width", "height")] for of in (gaps.usual, gaps.seen)]
        told = " to ".join(f"{width}×{height}" for width, height in sizes)
        text = f"{SUBJECT}{'larger' if gap > 0 else 'smaller'} ({told})"
        before, after = (math.prod(size) for size in sizes)
        # Another size moves every property of single pixels, so it outranks them.
        steps = math.inf if abs(gap) > 0.25 else 0
        yield steps, Change(Property.RESOLUTION, Trend.of(gap), text, before, after, "size")


def _gain(gaps: Gaps) -> float:
    """The logarithm of the factor on brightness."""
    return math.log(max(gaps.seen("brightness"), 0.01) / max(gaps.usual("brightness"), 0.01))


def _lighting(gaps: Gaps) -> Iterator[Sized]:
    light = gaps.beyond("brightness")
    steps = abs(light) / (0.1 * (max(gaps.usual("brightness"), 0) + 0.05))
    yield _moved(gaps, "brightness", steps, "brighter" if light > 0 else "darker", logged=False)
    # More light may stretch the shades, or wash them out against white.
    explained = [_gain(gaps), -abs(_gain(gaps))] if light else []
    contrast = gaps.beyond("contrast", explained)
    words = "higher in contrast" if contrast > 0 else "lower in contrast"
    yield _moved(gaps, "contrast", abs(contrast) / 0.12, words)


def _colour(gaps: Gaps) -> Iterator[Sized]:
    factors = _gain(gaps), gaps.gap("contrast")
    saturation = gaps.beyond("saturation", factors)
    if saturation < 0 and gaps.seen("saturation") < math.log(1.2 / 255):
        yield _colour_change(abs(saturation) / 0.1, Trend.DOWN, "grey (no colour)", "saturation")
        return
    if swapped := swapped_channels(gaps):
        yield 2 * _MUCH, swapped
        return
    warmth, greenness = (
        gaps.beyond(name, [gaps.usual(name) * math.expm1(each) for each in factors])
        for name in ("warmth", "greenness")
    )
    cast = math.hypot(warmth, greenness) / (0.07 * (max(gaps.seen("brightness"), 0) + 0.05))
    if cast >= max(abs(saturation) / 0.2, 1):
        name, gap = max(("warmth", warmth), ("greenness", greenness), key=lambda each: abs(each[1]))
        tints = ("bluer", "redder") if name == "warmth" else ("more purple", "greener")
        before, after = gaps.usual(name), gaps.seen(name)
        words = f"{_much(cast)}{tints[gap > 0]} ({name} {before:+.2f} to {after:+.2f})"
        yield _colour_change(cast, Trend.of(gap), words, name, before, after)
    else:
        steps, words = abs(saturation) / 0.2, "more colourful" if saturation > 0 else "paler"
        yield _moved(gaps, "saturation", steps, words, Property.COLOUR)


def _colour_change(steps: float, trend: Trend, words: str, subject: str, *values: float) -> Sized:
    before, after = values or (None, None)
    return steps, Change(Property.COLOUR, trend, SUBJECT + words, before, after, subject)


def _texture(gaps: Gaps) -> Iterator[Sized]:
    """At most one of these, since each also moves the properties of those after it."""
    noise = gaps.beyond("noise", [gaps.gap("contrast")])
    sharpness = gaps.beyond("sharpness")
    if (steps := gaps.beyond("steps")) > 0.08:
        text = f"{SUBJECT}pixelated, as if enlarged from a lower resolution"
        yield steps / 0.04, Change(Property.RESOLUTION, Trend.DOWN, text, subject="pixelation")
    elif (blocks := gaps.beyond("blocks")) > 0.08:
        text = f"{SUBJECT}blocky, as from stronger compression"
        yield blocks / 0.05, Change(Property.COMPRESSION, Trend.UP, text)
    # Sharpening raises the detail everywhere in proportion; noise, most where there was least.
    elif noise > 0.25 and gaps.gap("noise") > 1.15 * gaps.gap("detail"):
        yield _moved(gaps, "noise", noise / 0.2, "noisier")
    else:
        words = "sharper" if sharpness > 0 else "blurrier"
        yield _moved(gaps, "sharpness", abs(sharpness) / 0.07, words)


def _moved(
    gaps: Gaps,
    name: str,
    steps: float,
    words: str,
    what: Property | None = None,
    *,
    logged: bool = True,
) -> Sized:
    values = gaps.usual(name), gaps.seen(name)
    before, after = map(math.exp, values) if logged else values
    digits = 2 if min(abs(before), abs(after)) >= 0.05 or not logged else 3
    text = f"{SUBJECT}{_much(steps)}{words} ({name} {before:.{digits}f} to {after:.{digits}f})"
    trend, subject = Trend.of(after - before), name if what else None
    return steps, Change(what or Property(name), trend, text, before, after, subject)


def _much(steps: float) -> str:
    return "much " if steps >= _MUCH else ""
