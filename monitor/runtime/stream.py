"""A stream at run time: its settings and its adapters. A reload makes a new one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime

from monitor.config.notifiers import NotifierSettings
from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.settings import StreamSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import ModelError
from monitor.domain.swaps import StreamState
from monitor.runtime.ports import Archive, RecordDecoder, ReferenceReader, Target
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
    loaded_at: datetime
    retained: Scorer | None = None  # the active version, if a reload found its file replaced

    def is_newer_than(self, state: StreamState) -> bool:
        """Whether these files were loaded after the active model took over."""
        return self.loaded_at >= state.activated_at

    @property
    def decoding(self) -> DecodeSettings:
        """`records`, with the class names that labels may use."""
        entry = self.scorers.zoo.entries.get(self.settings.model)
        return self.settings.records.with_classes(entry.classes if entry else None)

    def active_scorer(self, state: StreamState) -> Scorer:
        """Raises `ModelError` if this replica lacks the active version.

        New weights stand in for old ones that are gone while their swap waits, unless those are
        pinned. The stream is watched meanwhile, and a rolling update can go on.
        """
        kept = self.retained
        if kept and (kept.model.name, kept.model.version) == (state.model, state.version):
            return kept
        scorer = self.scorers.get(state.model)
        is_newer = self.is_newer_than(state)
        if scorer.model.version == state.version or (is_newer and not state.pinned):
            return scorer
        advice = "give it the same weights and reload it"
        raise ModelError(
            f"version {state.version[:12]} of {state.model} is active, but this replica has "
            f"{scorer.model.version[:12]}; {advice}{', or unpin the stream' * is_newer}"
        )

    def activation(self, model: str, version: str, generation: int, time: datetime) -> Activation:
        if derived := self.scorers.zoo.derived(model):
            return Activation(
                self.name, generation, model, version, derived.weights, time, derived.parent
            )
        entry = self.scorers.zoo.entries.get(model)
        weights = str(entry.weights) if entry and entry.weights else None
        return Activation(self.name, generation, model, version, weights, time)
