"""Which groups of segments are due a selection, when each may have its own model."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import cache, cached_property, partial
from typing import NamedTuple

from monitor.controller.choosing.inputs import sample_of, telling_windows
from monitor.controller.choosing.trigger import DueSelection, has_enough, may_return_home
from monitor.domain.assignment import Assignment
from monitor.domain.records import OVERFLOW_SEGMENT
from monitor.domain.swaps import Swap, Trigger
from monitor.domain.tasks import Question
from monitor.domain.windows import Arrival
from monitor.drift.signatures import pooled
from monitor.runtime.circumstances import calling_alerts, segment_circumstances
from monitor.runtime.stream import Stream
from monitor.store import swaps
from monitor.store.database import Transaction
from monitor.store.zoo import assignments, quarantines
from monitor.swaps.groups import alike, is_joinable, nearest
from monitor.swaps.outlook import Circumstances, blocks_selection, outlook
from monitor.swaps.policy import swaps_each
from monitor.swaps.traffic import Traffic

_RECENT_DECISIONS = 256


class _Standing(NamedTuple):
    """Segments share a decision only if they agree in this."""

    weights: tuple[str, str]
    quarantined: frozenset[str]
    is_at_limit: bool  # of swaps a day


class DueSegments:
    """A stream's segments as one transaction sees them. `asked` are the selections under way."""

    def __init__(self, tx: Transaction, stream: Stream, asked: Sequence[Swap], now: datetime):
        self._tx, self._stream, self._asked, self._now = tx, stream, asked, now
        self._settings, self._policy = stream.settings, stream.settings.swap.policy
        self._taken = {OVERFLOW_SEGMENT, *(name for swap in asked for name in swap.segments or ())}
        self._at: dict[str, Circumstances] = {}

    @cached_property
    def assignment(self) -> Assignment:
        return assignments.read(self._tx, self._stream.name)

    def requested(self, named: Collection[str] | None) -> Iterator[DueSelection]:
        """An operator who names a silent segment still gets a decision, which says that."""
        names = self._free(self.assignment.known if named is None else named, despite_cooldown=True)
        sending = [name for name in names if self._at[name].traffic.by_segment]
        yield from self._groups(Trigger.REQUEST, {name: self._telling(name) for name in sending})
        silent = set(names if named or not sending else ()).difference(sending)
        for some in self._by_standing(silent).values():
            yield self._due(Trigger.REQUEST, dict.fromkeys(some, ()), ())

    def firing(self) -> tuple[dict[int, list[str]], Iterator[DueSelection]]:
        """Those that join a decision, by its id, and the groups of the others.

        Segments that look like a selection under way are in neither, and wait for it.
        """
        calling = calling_alerts(self._tx, self._stream.name, self._settings)
        names = self._free({alert.segment for alert in calling})
        due = [
            name for name in names if outlook(self._at[name], self._policy, self._now).may_select
        ]
        self._taken.update(due)
        joining, left = defaultdict(list), {}
        for standing, some in self._by_standing(due).items():
            decisions = self._joinable(standing)
            members = {swap.id: frozenset(swap.segments or ()) for swap in decisions}
            for name in some:
                group = nearest(pooled(self._telling(name)), decisions)
                # One that a waiting recommendation already names is due to be compared again.
                if group is None or (group.activated_at is None and name in members[group.id]):
                    left[name] = self._telling(name)
                elif group.id:
                    joining[group.id].append(name)
        return joining, self._groups(Trigger.RULE, left)

    def homeward(self) -> Iterator[DueSelection]:
        assignment, stream = self.assignment, self._stream
        arrival = cache(partial(swaps.find, self._tx))
        away = (
            name
            for name in assignment.known
            if may_return_home(stream, own := assignment.of(name), arrival(own.arrival), ())
        )
        fresh = {}
        for name in self._free(away):
            at = self._at[name]
            recent = at.traffic.by_segment.get(name, ())
            own_windows = [each for each in recent if each.generation == at.active.generation]
            may = may_return_home(stream, at.active, arrival(at.active.arrival), at.unfinished)
            if may and has_enough(stream, own_windows):
                fresh[name] = telling_windows(own_windows, (), self._settings)
        return self._groups(Trigger.HOME, fresh)

    def _free(self, segments: Iterable[str], *, despite_cooldown: bool = False) -> list[str]:
        """Those for which a selection may begin. Their circumstances are read last, being dear."""
        names = set(segments) - self._taken
        if names and not despite_cooldown:
            since = self._now - self._policy.cooldown
            for swap in swaps.cooling_since(self._tx, self._stream.name, since):
                names.difference_update(swap.segments or list(names))
        if not (names := {name for name in names if not self.assignment.of(name).pinned}):
            return []
        self._at |= segment_circumstances(
            self._tx, self.assignment, self._settings, names, self._now
        )
        return sorted(n for n in names if not any(map(blocks_selection, self._at[n].unfinished)))

    def _telling(self, name: str) -> list[Arrival]:
        at = self._at[name]
        return telling_windows(at.traffic.by_segment[name], at.firing.get(name, ()), self._settings)

    def _joinable(self, standing: _Standing) -> list[Swap]:
        if standing.is_at_limit:
            return []
        recent = swaps.recent(self._tx, self._stream.name, [Trigger.RULE], _RECENT_DECISIONS)
        return [
            swap
            for swap in (*self._asked, *recent)
            if (swap.from_model, swap.from_version) == standing.weights
            and swap.to_model not in standing.quarantined - {swap.from_model}
            and is_joinable(swap, self.assignment, self._policy, self._now)
            # A model that those segments were denied may be the best one for these.
            and self._quarantined(swap.segments or ()).keys()
            <= {*standing.quarantined, swap.to_model}
        ]

    def _by_standing(self, segments: Collection[str]) -> dict[_Standing, list[str]]:
        if not segments:
            return {}
        today = swaps.selected_since(self._tx, self._stream.name, self._now - timedelta(days=1))
        made, found = swaps_each(today, segments), defaultdict(list)
        for name in sorted(segments):
            is_at_limit = self._policy.mode == "auto" and made[name] >= self._policy.max_per_day
            excluded = frozenset(self._quarantined([name]))
            found[_Standing(self.assignment.of(name).weights, excluded, is_at_limit)].append(name)
        return found

    def _groups(
        self, trigger: Trigger, telling: Mapping[str, Sequence[Arrival]]
    ) -> Iterator[DueSelection]:
        for standing, some in self._by_standing(telling).items():
            for group, signature in alike({name: pooled(telling[name]) for name in some}):
                # No later segment should share a decision that a segment's own limit shaped.
                signature = () if standing.is_at_limit else signature
                yield self._due(trigger, {name: telling[name] for name in group}, signature)

    def _due(
        self, trigger: Trigger, group: Mapping[str, Sequence[Arrival]], signature: tuple[float, ...]
    ) -> DueSelection:
        segments, assignment = tuple(sorted(group)), self.assignment
        each = [self._at[name] for name in segments]
        traffic = Traffic({n: own for at in each for n, own in at.traffic.by_segment.items()})
        samples = (sample_of(traffic, group, self._settings),) if traffic.by_segment else ()
        active, models = assignment.of_all(segments), assignment.models
        frees_one = assignment.exceptions.get(active.weights) == segments
        is_full = len(models) >= self._policy.max_models_in_use and not frees_one
        question = Question(
            active,
            samples,
            self._quarantined(segments),
            homeward=trigger is Trigger.HOME,
            room=tuple(sorted(models)) if is_full else None,
        )
        alerts = [alert for at in each for alert in at.alerts if trigger is Trigger.RULE]
        first = min(alerts, key=lambda alert: alert.id, default=None)
        may_lag = trigger is not Trigger.REQUEST and each[0].behind != 0
        newest = traffic.newest_time if may_lag else None
        return DueSelection(trigger, question, first, newest, segments, signature)

    def _quarantined(self, segments: Sequence[str]) -> dict[str, datetime]:
        everywhere, own = self._quarantines
        return {m: t for name in segments for m, t in own.get(name, {}).items()} | everywhere

    @cached_property
    def _quarantines(self) -> tuple[dict[str, datetime], dict[str, dict[str, datetime]]]:
        where = (self._tx, self._stream.name, self._now)
        return quarantines.of_stream(*where), quarantines.by_segment(*where)
