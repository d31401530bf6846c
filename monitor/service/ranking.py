"""Selection: score the zoo on the same inputs, and say which model should serve them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from types import MappingProxyType

import numpy as np

from monitor.domain.decisions import Decision, Outcome
from monitor.domain.records import Batch
from monitor.service.scorer import Scorers
from monitor.service.showings import inputs_only, show
from monitor.swap.eligibility import objection
from monitor.swap.selection import SelectionPolicy, by_drift


def rank(
    scorers: Scorers,
    active: str,
    batches: Sequence[Batch],
    policy: SelectionPolicy,
    *,
    excluded: Mapping[str, str] = MappingProxyType({}),
    only: Collection[str] | None = None,
    needs_baseline: bool = False,
    on_progress: Callable[[str], None] | None = None,
) -> Decision:
    """Decide whether another model should take over from `active` on these inputs."""
    if not (batches := inputs_only(batches)):
        return Decision(Outcome.UNKNOWN, active, "there are no inputs to score the zoo on")
    others = [n for n in scorers.zoo.entries if n != active and (only is None or n in only)]
    showings = {}
    for name in [active, *others]:
        showings[name] = show(scorers, name, batches)
        if on_progress:
            on_progress(name)
    preprocessed = any(batch.inputs[0].dtype != np.uint8 for batch in batches)
    candidates = [showings[active].candidate]
    for name in others:
        showing = showings[name]
        reason = (
            showing.candidate.excluded
            or excluded.get(name)
            or objection(
                showing.profile,
                showings[active].profile,
                policy,
                preprocessed=preprocessed,
                needs_baseline=needs_baseline,
            )
        )
        candidates.append(replace(showing.candidate, excluded=reason))
    return by_drift(active, candidates, policy)
