"""Deriving a candidate from the inputs of a selection, and keeping the candidates bounded."""

from collections.abc import Sequence
from functools import partial

import structlog

from monitor.controller.adapting.checkpoints import Checkpoints, is_in_repository, location
from monitor.domain.derived import DerivedModel, derived_name
from monitor.domain.errors import BadRecord, ModelError, Unavailable, UsageError
from monitor.domain.records import NO_SEGMENT
from monitor.domain.tasks import Purpose
from monitor.domain.windows import Window
from monitor.runtime.clock import Clock
from monitor.runtime.late_labels import LateLabels, earlier_windows, late_labels
from monitor.runtime.lease import Leadership
from monitor.runtime.reread import reread
from monitor.runtime.stream import Stream
from monitor.scoring.adapting.derive import Adaptation, adapt
from monitor.scoring.adapting.usable import NotAdapted
from monitor.scoring.comparing.model_pass import MOST_JUDGED
from monitor.scoring.scorer import Scorer
from monitor.scoring.stored_baselines import save_baseline
from monitor.store import streams, swaps
from monitor.store.database import Transaction
from monitor.store.work import tasks
from monitor.store.zoo import assignments, derived
from monitor.telemetry.pulse import waiting_for

log = structlog.get_logger()


class Deriver:
    """One stream's. Nothing is stored until a model is whole, so a crash costs only the time."""

    def __init__(self, stream: Stream, clock: Clock) -> None:
        assert stream.settings.swap.adapt is not None
        self._stream, self._clock = stream, clock
        self._settings, self._checkpoints = stream.settings.swap.adapt, Checkpoints(stream)

    def derive(
        self, leadership: Leadership, parent: str, windows: Sequence[Window]
    ) -> DerivedModel:
        """Add a model to the stream's zoo. Raises `NotAdapted`."""
        stream = self._stream
        with leadership.database.read() as tx:
            windows = _pooled(tx, windows, min(stream.settings.swap.max_samples, MOST_JUDGED))
            labels = late_labels(tx, windows, picked=True)
        try:
            scorer = stream.scorers.candidate(parent)
            adaptation = self._adapt(scorer, windows, labels)
        except (ModelError, BadRecord, UsageError) as error:
            raise NotAdapted(str(error)) from None
        if (made := adaptation.derived) is None:
            raise NotAdapted(adaptation.reason)
        now = self._clock()
        name = derived_name(parent, now, made.version)
        suffix = stream.scorers.zoo.entries[parent].checkpoint_suffix
        model = DerivedModel(
            name=name,
            version=made.version,
            parent=parent,
            parent_version=scorer.model.version,
            method=made.method,
            reason=adaptation.reason,
            windows=tuple(window.id for window in windows),
            time=now,
            weights=location(stream.settings.swap, name, suffix, now),
        )
        with leadership.write() as tx:
            if known := derived.listed(tx, stream.name, version=made.version):
                raise NotAdapted(f"adapting gives {known[0].name} again")
            derived.add(tx, stream.name, model, made.changes)
            save_baseline(tx, stream.name, name, made.fingerprint, NO_SEGMENT, made.baseline, now)
        return model

    def keep(self, leadership: Leadership, model: DerivedModel) -> None:
        """Write its checkpoint, and make room by removing those that served longest ago."""
        if not is_in_repository(model):
            try:
                self._checkpoints.write(model)
            except (Unavailable, ModelError) as error:  # its swap tries again, and reports it
                log.warning(str(error), stream=self._stream.name)
        with leadership.database.read() as tx:
            models = derived.listed(tx, self._stream.name)
            used, needed = derived.last_activated(tx, self._stream.name), self._needed(tx)
        spare = [each for each in models if each.name not in {*needed, model.name}]
        spare.sort(key=lambda each: used.get(each.name, each.time))
        for each in spare[: max(len(models) - self._settings.max_models, 0)]:
            self.discard(leadership, each)

    def discard(self, leadership: Leadership, model: DerivedModel) -> None:
        with leadership.write() as tx:
            streams.lock(tx, self._stream.name)
            if model.name in self._needed(tx):  # an operator has just chosen it
                return
            derived.remove(tx, self._stream.name, model.name)
        try:
            self._checkpoints.remove(model)
        except Unavailable as error:
            log.warning(str(error), stream=self._stream.name)

    def _adapt(self, parent: Scorer, windows: Sequence[Window], labels: LateLabels) -> Adaptation:
        stream, name = self._stream, parent.model.name
        inputs = reread(stream, windows, stream.settings.swap.max_samples, labels)
        if inputs.shortfall:
            raise NotAdapted(inputs.shortfall)
        paths = stream.scorers.zoo.entries[name].reference
        reference = partial(stream.read_reference, paths, parent) if paths else None
        budget, min_gain = self._settings.budget, stream.settings.swap.min_accuracy_gain
        with waiting_for(f"{name} to be adapted", budget):
            return adapt(stream.scorers, name, inputs.batches, reference, budget, min_gain)

    def _needed(self, tx: Transaction) -> set[str]:
        """The models that serve, are about to, or could be rolled back to."""
        state = streams.get(tx, self._stream.name)
        assignment = assignments.of(tx, state)
        arrivals = {active.arrival for active in (assignment.default, *assignment.own.values())}
        made = (swaps.find(tx, arrival) for arrival in arrivals)
        live = filter(None, [*made, *swaps.unfinished(tx, state.name)])
        swapped = {name for swap in live for name in (swap.from_model, swap.to_model)}
        results = (task.result for task in tasks.listed(tx, state.name, [Purpose.SELECTION]))
        chosen = {each.decision.choice for each in results if each and each.decision}
        return assignment.models | swapped | chosen


def _pooled(tx: Transaction, newest: Sequence[Window], most: int) -> list[Window]:
    """A rule hands over only a few windows, and a better model comes of more.

    Each segment's oldest is left out, since a shift begins in the middle of a window.
    """
    pooled, room = list(newest), most - sum(window.samples for window in newest)
    earlier = earlier_windows(tx, newest) if newest and room > 0 else []
    oldest = {window.segment: window.id for window in earlier}
    for window in (each for each in earlier if each.id != oldest[each.segment]):
        if (room := room - window.samples) < 0:
            break
        pooled.append(window)
    return pooled
