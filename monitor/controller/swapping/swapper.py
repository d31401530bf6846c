"""Carrying a swap out: verify the weights, tell the serving target, wait for its word.

Each step is stored before the next is taken and is harmless when repeated, so a crash at any
point ends with the database and the target agreeing.
"""

from collections.abc import Callable
from datetime import timedelta

from monitor.controller.adapting.checkpoints import Checkpoints
from monitor.controller.swapping.journal import tell
from monitor.domain.assignment import Assignment
from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError, Refused, Unavailable
from monitor.domain.swaps import EDITS, Phase, Swap
from monitor.domain.time import Backoff, format_duration
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.ports import Target
from monitor.runtime.stream import Stream
from monitor.store import swaps
from monitor.store.zoo import assignments
from monitor.swaps.events import Delayed, Failed, Lapsed, SwapEvent, Switched, Verified

_LONGEST_WAIT = timedelta(minutes=10)
_ROLLING_UPDATE = timedelta(minutes=10)  # how long a swap waits for a controller with its files
# The next controller may have stale files too, and alerts need a controller meanwhile.
_BETWEEN_RESIGNATIONS = timedelta(seconds=30)


class _Handover:
    """This controller's dealings with the target about one activation."""

    def __init__(self, target: Target, activation: Activation, clock: Clock) -> None:
        self.activation, self.began = activation, clock()
        self.problem: str | None = None
        self._target, self._clock = target, clock
        self._backoff, self._applied = Backoff(_LONGEST_WAIT), False

    def is_served(self, leadership: Leadership) -> bool:
        """Raises `Refused`."""
        if self._backoff.left(self._clock().timestamp()):
            return False
        leadership.confirm()
        try:
            if not self._applied:
                self._target.apply(self.activation)
                self._applied = True
            return self._target.confirm(self.activation)
        except (Unavailable, Refused) as error:
            self.problem = str(error)
            self._backoff.fail(self._clock().timestamp())
            if isinstance(error, Refused):
                self._applied = False
                raise
            return False


class Swapper:
    """One stream's. `published` gives the generation that followers have."""

    def __init__(self, stream: Stream, published: Callable[[], int], clock: Clock) -> None:
        self._stream, self._published, self._clock = stream, published, clock
        self._checkpoints = Checkpoints(stream)
        self._handover: _Handover | None = None
        self._may_resign_at = clock()

    def run(self, leadership: Leadership) -> bool:
        """Take one step. Returns whether a swap was being applied."""
        with leadership.database.read() as tx:
            by_phase = {swap.phase: swap for swap in swaps.unfinished(tx, self._stream.name)}
            if not (swap := by_phase.get(Phase.APPLYING) or by_phase.get(Phase.REVERTING)):
                return False
            assignment = assignments.read(tx, self._stream.name)
        if swap.phase is Phase.REVERTING:
            event = self._revert(leadership, swap, assignment)
        elif swap.generation is not None:
            event = self._apply(leadership, swap, assignment)
        elif self._lacks_files(swap):
            self._leave_to_another(leadership, swap)
            return False
        else:
            event = self._verify(swap)
        if event and event != Delayed(swap.problem or ""):
            tell(leadership, self._stream, swap, event, self._clock())
        return swap.phase is Phase.APPLYING

    def _verify(self, swap: Swap) -> SwapEvent:
        if swap.restores:
            return Verified(swap.from_version, self._published())
        zoo, target = self._stream.scorers.zoo, self._stream.settings.swap.target
        try:
            version = zoo.verify(swap.to_model).version
            if derived := zoo.derived(swap.to_model):
                self._checkpoints.write(derived)
        except (ModelError, Unavailable) as error:
            return Failed(str(error))
        if target and (key := target.missing(zoo.entries[swap.to_model])):
            return Failed(f"the serving target needs models.{swap.to_model}.{key} in the manifest")
        return Verified(version, self._published())

    def _apply(self, leadership: Leadership, swap: Swap, before: Assignment) -> SwapEvent | None:
        target, settings = self._stream.target, self._stream.settings.swap.target
        if target is None or settings is None:
            return Switched()
        time, generation = swap.phase_time, swap.generation or 0
        after = before.after(swap, time)
        activation = self._stream.activation(after, generation, time, swap.segments)
        handover = self._handover_of(target, activation)
        try:
            if handover.is_served(leadership):
                return Switched()
        except Refused as error:
            return Failed(f"the serving target refused: {error}")
        if self._clock() - handover.began > settings.timeout:
            problem = handover.problem or "it has not confirmed"
            waited = format_duration(settings.timeout)
            return Failed(f"the serving target did not switch within {waited}: {problem}")
        return Delayed(handover.problem) if handover.problem else None

    def _revert(self, leadership: Leadership, swap: Swap, before: Assignment) -> SwapEvent | None:
        if (target := self._stream.target) is None:
            return Switched()
        old = self._stream.activation(before, before.stream.issued, swap.phase_time, swap.segments)
        handover = self._handover_of(target, old)
        try:
            if handover.is_served(leadership):
                return Switched()
        except Refused as error:
            return Delayed(str(error))
        return Delayed(handover.problem) if handover.problem else None

    def _handover_of(self, target: Target, activation: Activation) -> _Handover:
        if self._handover is None or self._handover.activation != activation:
            self._handover = _Handover(target, activation, self._clock)
        return self._handover

    def _lacks_files(self, swap: Swap) -> bool:
        """Whether the swap came from a replica with newer files, as in a rolling update."""
        if swap.trigger not in EDITS or self._stream.loaded_at > swap.time:
            return False
        try:
            return self._stream.scorers.zoo.load_in_time(swap.to_model).version != swap.to_version
        except ModelError:
            return True

    def _leave_to_another(self, leadership: Leadership, swap: Swap) -> None:
        now, problem = self._clock(), "no replica that has these weights is the controller"
        if now - swap.phase_time > _ROLLING_UPDATE:
            tell(leadership, self._stream, swap, Lapsed(problem), now)
        elif now >= self._may_resign_at:
            self._may_resign_at = now + _BETWEEN_RESIGNATIONS
            tell(leadership, self._stream, swap, Delayed(problem), now)
            leadership.resign()
