"""Whether the shift has passed, so that the stream's own `model` can serve again."""

from collections.abc import Sequence
from dataclasses import replace

from monitor.controller.tasks.comparison import SampledWindows, compare, would_fire
from monitor.domain.decisions import Decision, Outcome
from monitor.domain.swaps import Evidence
from monitor.runtime.stream import Stream
from monitor.swaps.policy import home_fits_again


def compare_with_home(
    stream: Stream, active: str, samples: Sequence[SampledWindows]
) -> tuple[Decision, Evidence]:
    # With home as the incumbent, the accuracy floor cannot lock it out.
    ranked, evidence = compare(stream, stream.settings.model, samples, only=[active])
    home, away = ranked.candidate(stream.settings.model), ranked.candidate(active)
    if not home or not away:
        return replace(ranked, outcome=Outcome.UNKNOWN, choice=active), evidence
    if would_fire(stream, home) or not home_fits_again(home, away):
        reason = f"{home.name} does not fit the data now"
        return replace(ranked, outcome=Outcome.STAY, choice=active, reason=reason), evidence
    reason = (
        f"the shift has passed: {home.name} fits again "
        f"(drift {home.drift:.3g}, against {away.drift:.3g} for {away.name})"
    )
    return replace(ranked, outcome=Outcome.SWAP, choice=home.name, reason=reason), evidence
