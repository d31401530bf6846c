"""Carrying a swap out: tell the serving target, wait for its word, then activate.

Each step is stored before the next is taken and is harmless when repeated, so a crash at any
point ends with the database and the target agreeing.
"""

from dataclasses import dataclass
from datetime import datetime, timedelta

from monitor.controller.alerting.alerts import Alerting
from monitor.controller.notifying.messages import announce_swap, publish
from monitor.controller.swapping import journal
from monitor.domain.alerts import Builtin
from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError, Refused, Unavailable
from monitor.domain.swaps import SELECTED, Phase, Swap, SwapState
from monitor.domain.time import backoff, format_duration
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.ports import Target
from monitor.runtime.stream import Stream
from monitor.store import streams, swaps
from monitor.store.database import Transaction


@dataclass
class _Attempt:
    """This controller's dealings with the target about one generation."""

    generation: int
    began: datetime
    retry_at: datetime
    failures: int = 0
    applied: bool = False
    problem: str = "it has not confirmed"


class Swapper:
    """One stream's."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._attempt: _Attempt | None = None

    def run(self, leadership: Leadership, stream: Stream) -> bool:
        """Take one step. Returns whether a swap was being applied."""
        with leadership.database.read() as tx:
            by_phase = {swap.phase: swap for swap in swaps.unfinished(tx, stream.name)}
        if swap := by_phase.get(Phase.APPLYING):
            (self._prepare if swap.generation is None else self._apply)(leadership, stream, swap)
        elif reverting := by_phase.get(Phase.REVERTING):
            self._revert(leadership, stream, reverting)
        return swap is not None

    def _prepare(self, leadership: Leadership, stream: Stream, swap: Swap) -> None:
        """Check that the model loads, and give the swap its generation."""
        try:
            version = _version_to_serve(stream, swap)
        except ModelError as error:
            self._fail(leadership, stream, swap, str(error))
            return
        with leadership.write() as tx:
            if journal.hold(tx, swap):
                generation = _issue_generation(tx, stream)
                changes = {"generation": generation, "to_version": version}
                why = f"Applying as generation {generation}."
                journal.move(tx, swap, Phase.APPLYING, why, self._clock(), **changes)

    def _apply(self, leadership: Leadership, stream: Stream, swap: Swap) -> None:
        generation, version = swap.generation or 0, swap.to_version or ""
        activation = _activation(stream, swap.to_model, version, generation, swap.phase_time)
        if stream.target and (settings := stream.settings.swap.target):
            attempt = self._attempt_at(generation)
            try:
                serving = self._is_serving(leadership, stream.target, activation, attempt)
            except Refused as error:
                self._fail(leadership, stream, swap, f"the serving target refused: {error}")
                return
            if not serving:
                if self._clock() - attempt.began > settings.timeout:
                    waited = format_duration(settings.timeout)
                    why = f"the serving target did not switch within {waited}: {attempt.problem}"
                    self._fail(leadership, stream, swap, why)
                return
        with leadership.write() as tx:
            if journal.hold(tx, swap):
                _activate(tx, stream, swap, activation, self._clock())

    def _revert(self, leadership: Leadership, stream: Stream, swap: Swap) -> None:
        """A target that failed may have switched all the same, so it is given the old model."""
        with leadership.database.read() as tx:
            state = streams.get(tx, stream.name)
        if stream.target:
            old = _activation(stream, state.model, state.version, state.issued, swap.phase_time)
            attempt = self._attempt_at(state.issued)
            try:
                if not self._is_serving(leadership, stream.target, old, attempt):
                    return
            except Refused:
                return
        with leadership.write() as tx:
            if journal.hold(tx, swap):
                why = f"The serving target is back on {state.model}."
                journal.move(tx, swap, Phase.DONE, why, self._clock())

    def _attempt_at(self, generation: int) -> _Attempt:
        if self._attempt is None or self._attempt.generation != generation:
            self._attempt = _Attempt(generation, self._clock(), self._clock())
        return self._attempt

    def _is_serving(
        self, leadership: Leadership, target: Target, activation: Activation, attempt: _Attempt
    ) -> bool:
        if self._clock() < attempt.retry_at:
            return False
        leadership.confirm()
        try:
            if not attempt.applied:
                target.apply(activation)
                attempt.applied = True
            return target.confirm(activation)
        except (Unavailable, Refused) as error:
            attempt.problem = str(error)
            attempt.retry_at = self._clock() + backoff(attempt.failures, timedelta(minutes=10))
            attempt.failures += 1
            if isinstance(error, Refused):
                attempt.applied = False
                raise
            return False

    def _fail(self, leadership: Leadership, stream: Stream, swap: Swap, why: str) -> None:
        now = self._clock()
        with leadership.write() as tx:
            if not journal.hold(tx, swap):
                return
            phase = Phase.DONE if swap.generation is None else Phase.REVERTING
            if phase is Phase.REVERTING:
                _issue_generation(tx, stream)  # or the target would ignore the old model
                for earlier in swaps.unfinished(tx, stream.name):
                    if earlier.phase is Phase.REVERTING:
                        journal.withdraw(tx, earlier, f"Overtaken by swap {swap.id}.", now)
            swap = journal.move(tx, swap, phase, f"Failed: {why}.", now, state=SwapState.FAILED)
            announce_swap(tx, stream, swap, now)
            summary = f"{swap.from_model} stays active, as swap {swap.id} to {swap.to_model} failed"
            Alerting(tx, stream, now).raise_builtin(Builtin.SWAP_FAILED, f"{summary}: {why}")


def _version_to_serve(stream: Stream, swap: Swap) -> str:
    version = stream.scorers.zoo.load(swap.to_model).version
    if swap.to_version not in (None, version):
        raise ModelError(f"the weights of {swap.to_model} have changed since the decision")
    target = stream.settings.swap.target
    if target and (key := target.missing(stream.scorers.zoo.entries[swap.to_model])):
        raise ModelError(f"the serving target needs models.{swap.to_model}.{key} in the manifest")
    return version


def _issue_generation(tx: Transaction, stream: Stream) -> int:
    generation = streams.get(tx, stream.name).issued + 1
    streams.update(tx, stream.name, issued=generation)
    return generation


def _activation(
    stream: Stream, model: str, version: str, generation: int, time: datetime
) -> Activation:
    entry = stream.scorers.zoo.entries.get(model)
    weights = str(entry.weights) if entry and entry.weights else None
    return Activation(stream.name, generation, model, version, weights, time)


def _activate(
    tx: Transaction, stream: Stream, swap: Swap, activation: Activation, now: datetime
) -> None:
    policy = stream.settings.swap.policy
    streams.activate(tx, activation, now)
    streams.update(tx, stream.name, swapped=True)
    streams.release(tx, stream.name, swap.to_model)
    for other in swaps.unfinished(tx, stream.name):
        if other.id != swap.id:
            journal.withdraw(tx, other, f"Overtaken by swap {swap.id}.", now)
    phase = Phase.PROBATION if swap.trigger in SELECTED and policy.probation_windows else Phase.DONE
    swap = journal.move(
        tx, swap, phase, "Activated.", now, state=SwapState.ACTIVE, activated_at=now
    )
    publish(tx, stream, activation)
    if swap.undoes and (undone := swaps.find(tx, swap.undoes)):
        streams.quarantine(tx, stream.name, undone.to_model, now + policy.quarantine)
        why = f"Rolled back by swap {swap.id}: {swap.reason}."
        swap = journal.move(tx, undone, Phase.DONE, why, now, state=SwapState.ROLLED_BACK)
    announce_swap(tx, stream, swap, now)
    alerting = Alerting(tx, stream, now)
    alerting.drop_pending()
    alerting.clear_builtin(Builtin.SWAP_FAILED)
    alerting.clear_builtin(Builtin.RETRAINING_NEEDED)
