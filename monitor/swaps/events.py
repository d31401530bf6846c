"""What can happen to a swap.

A `why` is a clause, without a capital or a full stop. An event with `segments` concerns only those.
"""

from dataclasses import dataclass

from monitor.domain.decisions import Outcome
from monitor.domain.swaps import Evidence, Scope
from monitor.swaps.policy import Verdict


class SwapEvent:
    pass


@dataclass(frozen=True)
class Decided(SwapEvent):
    """Selection has ended. The same outcome as last time is no news."""

    outcome: Outcome
    is_news: bool = True
    made_today: int = 0  # automatic swaps in the last 24 hours, of the segment that had most
    total_today: int = 0  # the same for the stream, counting each group once


@dataclass(frozen=True)
class Joined(SwapEvent):
    """More segments have shifted like the swap's own."""

    segments: tuple[str, ...]


@dataclass(frozen=True)
class Ordered(SwapEvent):
    """Someone has named the model: an operator, the config, a failed probation or the servers."""

    needs_approval: bool = False


@dataclass(frozen=True)
class DecidedAgain(SwapEvent):
    reason: str
    evidence: Evidence
    alert_id: int | None = None  # if a rule asked this time


@dataclass(frozen=True)
class ShadowEnded(SwapEvent):
    confirmed: bool
    why: str
    evidence: Evidence


@dataclass(frozen=True)
class Approved(SwapEvent):
    actor: str


@dataclass(frozen=True)
class Pinned(SwapEvent):
    actor: str
    segments: Scope = None


@dataclass(frozen=True)
class Unpinned(SwapEvent):
    actor: str


@dataclass(frozen=True)
class Lapsed(SwapEvent):
    """The reason for the swap has gone."""

    why: str
    segments: Scope = None


@dataclass(frozen=True)
class Superseded(SwapEvent):
    """A later decision was made."""

    by: int
    segments: Scope = None


@dataclass(frozen=True)
class Overtaken(SwapEvent):
    """Another swap changed the assignment."""

    by: int


@dataclass(frozen=True)
class Outranked(SwapEvent):
    """Another swap has the last word to the serving target."""

    by: int


@dataclass(frozen=True)
class Discredited(SwapEvent):
    """Another swap failed its probation."""

    by: int


@dataclass(frozen=True)
class Verified(SwapEvent):
    """The model's weights were read from where servers will read them."""

    version: str
    published: int = 0  # the generation that followers have, which may be from a lost database


@dataclass(frozen=True)
class Delayed(SwapEvent):
    problem: str


@dataclass(frozen=True)
class Switched(SwapEvent):
    """The serving target has the model that it was last given, or there is no target."""


@dataclass(frozen=True)
class Failed(SwapEvent):
    why: str


@dataclass(frozen=True)
class Judged(SwapEvent):
    """A check after the swap has ended: a comparison with the old model, or the labels."""

    verdict: Verdict
    why: str
    evidence: Evidence


@dataclass(frozen=True)
class Undone(SwapEvent):
    by: int
    why: str
    blameless: bool = False  # whether the data, and not the model, was at fault
    segments: Scope = None
