"""Recognising the usual mistakes in preparing images for a model."""

import numpy as np

from monitor.diagnosis.changes import Change, Property, Trend, figure
from monitor.diagnosis.norms import Gaps

_MIRRORED = ("warmth", "tilt", "hue")
_CONVENTIONS = {(0, 1): "0 to 1", (-1, 1): "-1 to 1", (0, 255): "0 to 255"}
_WIDER = 3.3  # than any change of lighting makes the range of values


def swapped_channels(gaps: Gaps) -> Change | None:
    """Whether the colours are the usual ones' mirror image, which no tint would make them."""
    if not any(map(gaps.beyond, _MIRRORED)):
        return None
    units = np.array([gaps.deviation(name) for name in _MIRRORED]) + np.array([0.01, 0.1, 0.1])
    usual, seen = (np.array([*map(of, _MIRRORED)]) / units for of in (gaps.usual, gaps.seen))
    is_mirrored = np.linalg.norm(seen + usual) < 0.5 * np.linalg.norm(seen - usual)
    if not is_mirrored or seen[1:] @ usual[1:] >= 0:
        return None
    text = "red and blue look swapped, as between RGB and BGR"
    return Change(Property.COLOUR, Trend.CHANGED, text, subject="channel_order")


def wrong_range(gaps: Gaps) -> Change | None:
    """Whether float inputs are on another scale than the usual one."""
    lowest, highest = gaps.traits.column("lowest"), gaps.traits.column("highest")
    usual = gaps.bounds("lowest")[0], gaps.bounds("highest")[1]
    seen = float(np.quantile(lowest, 0.01)), float(np.quantile(highest, 0.99))
    width = (seen[1] - seen[0]) / max(usual[1] - usual[0], 1e-12)
    convention = _convention(*seen)
    if convention and convention != _convention(*usual) and not 0.7 < width < 1.4:
        guess = f"look like pixels from {convention} that were not normalised"
    elif 1 / 400 < width < 1 / 160:
        guess = "look divided by 255 once too often"
    elif width > _WIDER:
        guess = "look normalised once too often" if seen[0] < 0 else "are on another scale"
    else:
        return None
    now, before = (" to ".join(map(figure, ends)) for ends in (seen, usual))
    text = f"the inputs {guess} (values {now}, usually {before})"
    return Change(Property.NORMALISATION, Trend.CHANGED, text, usual[1], seen[1])


def _convention(low: float, high: float) -> str | None:
    for (black, white), name in _CONVENTIONS.items():
        span = white - black
        if black <= low <= black + 0.1 * span and white - 0.2 * span <= high <= white:
            return name
    return None
