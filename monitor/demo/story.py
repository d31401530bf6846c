"""What the demo sets out to show, and the check that it happened."""

from collections.abc import Sequence
from dataclasses import dataclass

from monitor.demo.stage import Round, mean
from monitor.domain.errors import MonitorError
from monitor.domain.signals import Signal

HOME, SHIFT = "day", "fog"  # no model of the zoo is trained for this shift

_CLEAR_GAIN = 0.2


@dataclass(frozen=True)
class Act:
    """The mean of the stored windows of one kind of input under one model."""

    shift: str
    model: str
    samples: int
    drift: float
    accuracy: float


def acts(rounds: Sequence[Round]) -> list[Act]:
    """Before the shift, during it and after the swap. Raises `MonitorError` on any other story."""
    clean = [each for each in rounds if each.shift == "clean"]
    if any(each.fired for each in clean):
        raise _failed("an alert fired on clean images")
    if not any(each.fired for each in rounds):
        raise _failed(f"no alert fired on {SHIFT}")
    chosen = [swap.to_model for each in rounds for swap in each.swaps]
    if len(chosen) != 1 or not chosen[0].startswith(f"{HOME}-adapted-"):
        raise _failed(f"the daemon did not make exactly one swap, to a model derived from {HOME}")
    if not any(each.resolved for each in rounds):
        raise _failed("the alert did not resolve")
    before = _act(rounds, "clean", HOME)
    harmed, mended = _act(rounds, SHIFT, HOME), _act(rounds, SHIFT, chosen[0])
    if mended.accuracy < harmed.accuracy + _CLEAR_GAIN:
        raise _failed(f"the swap took accuracy from {harmed.accuracy:.0%} to {mended.accuracy:.0%}")
    return [before, harmed, mended]


def _act(rounds: Sequence[Round], shift: str, model: str) -> Act:
    windows = [window for each in rounds if each.shift == shift for window in each.under(model)]
    drift, accuracy = mean(Signal.DRIFT, windows), mean(Signal.ACCURACY, windows)
    if drift is None or accuracy is None:
        raise _failed(f"no scores were stored for the {model} model on {shift} images")
    return Act(shift, model, sum(window.samples for window in windows), drift, accuracy)


def _failed(what: str) -> MonitorError:
    return MonitorError(f"the demo did not go as it should: {what}")
