"""What the demo sets out to show, and the check that it happened."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from monitor.demo.stage import Round
from monitor.domain.errors import MonitorError
from monitor.domain.records import NO_SEGMENT

HOME, CAMERA, SHIFT = "day", "till", "murk"

_CLEAR_GAIN = 0.1


@dataclass(frozen=True)
class Fate:
    """One camera's last model, and its mean true accuracy in each part of the story."""

    camera: str
    model: str
    before: float
    shifted: float
    healed: float


def is_healed(played: Round) -> bool:
    return played.shots[CAMERA].model != HOME


def fates(rounds: Sequence[Round]) -> list[Fate]:
    """Raises `MonitorError` unless one camera was diagnosed and healed, and no other touched."""
    clean = [each for each in rounds if each.shots[CAMERA].shift == "clean"]
    harmed = [each for each in rounds[len(clean) :] if not is_healed(each)]
    healed = list(filter(is_healed, rounds))
    fired = [alert for each in rounds for alert in each.fired]
    made = [swap for each in rounds for swap in each.swaps]
    if any(each.fired for each in clean) or {alert.segment for alert in fired} - {
        CAMERA,
        NO_SEGMENT,
    }:
        raise _failed("an alert fired on clean images")
    changes = (
        change for alert in fired if alert.diagnosis for change in alert.diagnosis["changes"]
    )
    if "brightness" not in {change["property"] for change in changes}:
        raise _failed(f"no alert said that {CAMERA} is darker")
    if [swap.segments for swap in made] != [(CAMERA,)] or not healed:
        raise _failed(f"the daemon did not make exactly one swap, for {CAMERA} alone")
    if not any(each.resolved for each in rounds):
        raise _failed("the alert did not resolve")
    found = {}
    for camera, last in rounds[-1].shots.items():
        parts = (fmean(r.shots[camera].accuracy for r in part) for part in (clean, harmed, healed))
        found[camera] = Fate(camera, last.model, *parts)
    if (own := found[CAMERA]).healed < own.shifted + _CLEAR_GAIN:
        raise _failed(f"the swap took accuracy from {own.shifted:.0%} to {own.healed:.0%}")
    return list(found.values())


def _failed(what: str) -> MonitorError:
    return MonitorError(f"the demo did not go as it should: {what}")
