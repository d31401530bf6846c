"""A stream at run time: its settings and its adapters. A reload makes a new one."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property

from monitor.config.notifiers import NotifierSettings
from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.settings import StreamSettings
from monitor.domain.assignment import Assignment
from monitor.domain.decisions import Activation, SegmentRoute
from monitor.domain.errors import ModelError
from monitor.domain.swaps import ActiveModel, Scope, StreamState
from monitor.runtime.ports import Archive, RecordDecoder, ReferenceReader, Target
from monitor.scoring.ports import Model
from monitor.scoring.scorer import Scorer, Scorers


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    settings: StreamSettings
    scorers: Scorers
    decoder: RecordDecoder
    open_archive: Callable[[], Archive]
    read_reference: ReferenceReader
    target: Target | None
    notifiers: Mapping[str, NotifierSettings]
    dashboard: str = field(default="", kw_only=True)  # its URL, for links
    loaded_at: datetime
    retained: Sequence[Scorer] = ()  # active versions whose files a reload found replaced
    # The zoo never loads a model again while it is held, whatever `compute.max_loaded_models`.
    in_use: list[Model] = field(default_factory=list)

    def is_newer_than(self, active: ActiveModel | StreamState) -> bool:
        """Whether these files were loaded after the active model took over."""
        return self.loaded_at >= active.activated_at

    @cached_property
    def digest(self) -> str:
        """Of the settings that tasks depend on. Paths are left out, as they differ among hosts."""
        settings, zoo = self.settings, self.scorers.zoo
        models = [name for name in zoo.entries if not zoo.derived(name)]
        facts = (settings.swap.policy, settings.swap.selection, settings.rules, settings.estimate)
        return hashlib.sha256(ascii((settings.model, models, facts)).encode()).hexdigest()[:16]

    @property
    def decoding(self) -> DecodeSettings:
        """`records`, with the class names that labels may use."""
        entry = self.scorers.zoo.entries.get(self.settings.model)
        return self.settings.records.with_classes(entry.classes if entry else None)

    def active_scorer(self, active: ActiveModel | StreamState) -> Scorer:
        """Raises `ModelError` if this replica lacks the active version.

        New weights stand in for old ones that are gone while their swap waits, unless those are
        pinned. The stream is watched meanwhile, and a rolling update can go on.
        """
        for kept in self.retained:
            if (kept.model.name, kept.model.version) == (active.model, active.version):
                return kept
        scorer = self.scorers.get(active.model)
        is_newer = self.is_newer_than(active)
        if scorer.model.version == active.version or (is_newer and not active.pinned):
            return scorer
        advice = "give it the same weights and reload it"
        raise ModelError(
            f"version {active.version[:12]} of {active.model} is active, but this replica has "
            f"{scorer.model.version[:12]}; {advice}{', or unpin what it serves' * is_newer}"
        )

    def activation(
        self, assignment: Assignment, generation: int, time: datetime, moved: Scope = None
    ) -> Activation:
        default = self._route(*assignment.default.weights, ())
        return Activation(
            stream=self.name,
            generation=generation,
            model=default.model,
            version=default.version,
            weights=default.weights,
            time=time,
            parent=default.parent,
            exceptions=tuple(self._route(*w, own) for w, own in assignment.exceptions.items()),
            segments=moved,
        )

    def _route(self, model: str, version: str, segments: tuple[str, ...]) -> SegmentRoute:
        if derived := self.scorers.zoo.derived(model):
            return SegmentRoute(model, version, derived.weights, segments, derived.parent)
        entry = self.scorers.zoo.entries.get(model)
        weights = str(entry.weights) if entry and entry.weights else None
        return SegmentRoute(model, version, weights, segments)
