"""What a firing rule will lead to, or why it leads to nothing.

Selection obeys the same answer that alerts, `status` and the dashboard show.
"""

import shlex
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from monitor.domain.alerts import Alert
from monitor.domain.assignment import in_words
from monitor.domain.records import OVERFLOW_SEGMENT
from monitor.domain.swaps import ActiveModel, Phase, Swap, SwapState, Trigger
from monitor.domain.time import format_duration
from monitor.swaps.policy import SwapPolicy, cooldown_end
from monitor.swaps.traffic import Traffic


@dataclass(frozen=True)
class Circumstances:
    """Of a whole stream, or of one segment that may have its own model."""

    active: ActiveModel
    unfinished: Sequence[Swap]
    last: Swap | None  # the one that the cooldown runs from
    alerts: Sequence[Alert]  # those that fire, of rules with `select_model`
    # Their segments, if they fire on the active model's latest windows, with those windows' ids.
    firing: Mapping[str, Collection[int]]
    traffic: Traffic
    behind: int | None  # unread records; 0 if the windows are too new for that to matter
    segment: str | None = None
    has_own_pin: bool = False


class Outlook(NamedTuple):
    text: str | None = None  # None while nothing calls for a swap
    may_select: bool = False


def outlook(
    at: Circumstances, policy: SwapPolicy, now: datetime, models: int | None = None
) -> Outlook:
    """`models` is the size of the zoo, if it is known."""
    waiting = next(filter(None, map(waits_for, at.unfinished)), None)
    if any(map(blocks_selection, at.unfinished)) or not at.alerts:
        return Outlook(waiting)
    obstacle = _obstacle(at, policy, now)
    text = waiting or obstacle or _promise(at, policy, models)
    return Outlook(text, may_select=obstacle is None)


def blocks_selection(swap: Swap) -> bool:
    return swap.phase in (Phase.APPLYING, Phase.SHADOW) or swap.is_waiting_edit


def waits_for(swap: Swap) -> str | None:
    to = f"the new weights of {swap.to_model}" if swap.trigger is Trigger.WEIGHTS else swap.to_model
    name = f"Swap {swap.id} to {to}{for_whom(swap)}"
    match swap.phase:
        case Phase.SHADOW:
            return f"{name} waits for fresh windows to confirm it."
        case Phase.HELD:
            return f"{name} waits, as {swap.from_model} is pinned. Run: drift-monitor unpin"
        case Phase.APPROVAL:
            return f"{name} waits for approval{_gain(swap)}. Run: drift-monitor approve {swap.id}"
        case Phase.APPLYING:
            return f"{name} is being applied{f': {swap.problem}' if swap.problem else ''}."
    return None


def _gain(swap: Swap) -> str:
    estimates = {each.name: each.estimated_accuracy for each in swap.evidence.candidates}
    before, after = estimates.get(swap.from_model), estimates.get(swap.to_model)
    if before is None or after is None or (points := round(100 * (after - before))) < 2:
        return ""
    return f", and would gain about {points} points"


def for_whom(swap: Swap) -> str:
    return "" if swap.segments is None else f" for {in_words(swap.segments)}"


def _obstacle(at: Circumstances, policy: SwapPolicy, now: datetime) -> str | None:
    model = at.active.model
    if policy.mode == "off":
        return "No model is changed, as swap.mode is off."
    if at.active.pinned:
        only = f" --segment={shlex.quote(at.segment or '')}" if at.has_own_pin else ""
        command = f"drift-monitor unpin{only}"
        return f"No model is changed, as {model} is pinned. To allow it, run: {command}"
    if at.segment == OVERFLOW_SEGMENT:
        return "No model is changed, as segments past max_segments cannot have their own."
    if not at.traffic.samples({alert.segment for alert in at.alerts}):
        return "No model is changed, as the segments that fire have stopped sending."
    if not at.traffic.samples(at.firing):
        return f"The next windows of {model} will show whether it fits."
    if not at.traffic.is_majority(at.firing):
        return (
            f"No model is changed, as what fires is {at.traffic.share(at.firing):.0%} of the "
            "traffic, and one model serves it all; swap.per_segment gives a segment its own. "
            "To weigh a swap anyway, run: drift-monitor select"
        )
    if at.last and now < (end := cooldown_end(at.last, policy)):
        return (
            f"{_last_word(at.last)} The cooldown lets the zoo be scored again at "
            f"{end:%Y-%m-%d %H:%M:%S} UTC. To do it now, run: drift-monitor select"
        )
    return None


def _promise(at: Circumstances, policy: SwapPolicy, models: int | None) -> str:
    if models == 1 and not policy.adapts:
        return f"No model is changed, as the zoo has none but {at.active.model}."
    if at.behind:
        return (
            f"The zoo is scored once the monitor, now {at.behind:,} records behind, is within "
            f"{format_duration(policy.max_lag)} of the newest record."
        )
    if (last := at.last) and last.state is SwapState.KEPT and last.evidence.windows:
        newest = max(at.traffic.by_segment[name][-1].id for name in at.traffic.by_segment)
        if max(last.evidence.windows) >= newest:
            return f"{_last_word(last)} The zoo is scored again on new windows."
    ending = "is recommended" if policy.needs_approval else "takes over"
    adapting = ", a model is adapted if none fits" if policy.adapts else ""
    whom = "all the traffic" if at.segment is None else "the segment"
    return f"The zoo is scored next{adapting}, and a model that fits {whom} better {ending}."


def _last_word(last: Swap) -> str:
    if last.state is SwapState.KEPT and not last.steps:
        return f"Decision {last.id} kept {last.from_model}: {last.reason}."
    if last.activated_at:
        return f"Swap {last.id} has just activated {last.to_model}."
    latest = (step.text for step in last.steps[-1:])
    return " ".join([f"Swap {last.id} to {last.to_model} has not been made.", *latest])
