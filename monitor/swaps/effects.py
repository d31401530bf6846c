"""What the swap machine asks to be done, in the transaction that stores the swap."""

from dataclasses import dataclass
from datetime import datetime

from monitor.domain.alerts import Builtin
from monitor.domain.messages import Event
from monitor.domain.swaps import Scope, Swap
from monitor.swaps.events import Discredited, Ordered, Outranked, Overtaken, Superseded


@dataclass(frozen=True)
class TellOthers:
    """Give the stream's other unfinished swaps this event, which names the present swap."""

    event: type[Superseded | Overtaken | Outranked | Discredited]


@dataclass(frozen=True)
class Undo:
    """Tell the swap that this one rolls back, and those that joined it."""

    swap: int


@dataclass(frozen=True)
class Open:
    """Begin another swap."""

    swap: Swap
    event: Ordered


@dataclass(frozen=True)
class Issue:
    """Use up a generation, before anyone outside can hear of it."""

    generation: int


@dataclass(frozen=True)
class Activate:
    """Change the assignment. Until a `lasting` swap of the default, the config names that."""

    lasting: bool


@dataclass(frozen=True)
class Quarantine:
    model: str
    until: datetime
    segments: Scope


@dataclass(frozen=True)
class Publish:
    """Tell followers and rules that the swap's model is active."""


@dataclass(frozen=True)
class Announce:
    event: Event | None = None  # by default, the one that is named after the swap's state


@dataclass(frozen=True)
class RaiseAlert:
    name: Builtin
    summary: str


@dataclass(frozen=True)
class ClearAlert:
    name: Builtin
    segments: Scope = None


Report = Publish | Announce | RaiseAlert | ClearAlert
Effect = TellOthers | Undo | Open | Issue | Activate | Quarantine | Report
