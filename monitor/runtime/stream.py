"""A stream at run time: its settings and its adapters. A reload makes a new one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from monitor.config.notifiers import NotifierSettings
from monitor.config.stream.settings import StreamSettings
from monitor.domain.errors import ModelError
from monitor.domain.records import Batch
from monitor.domain.swaps import StreamState
from monitor.runtime.ports import Archive, RecordDecoder, Target
from monitor.scoring.scorer import Scorer, Scorers


@dataclass(frozen=True, eq=False)
class Stream:
    name: str
    settings: StreamSettings
    scorers: Scorers
    decoder: RecordDecoder
    open_archive: Callable[[], Archive]
    read_reference: Callable[[Sequence[Path], Scorer], Iterator[Batch]]
    target: Target | None
    notifiers: Mapping[str, NotifierSettings]
    loaded_at: datetime

    def active_scorer(self, state: StreamState) -> Scorer:
        """Raises `ModelError` if this replica lacks the active version."""
        scorer = self.scorers.get(state.model)
        if scorer.model.version != state.version:
            raise ModelError(
                f"version {state.version[:12]} of {state.model} is active, but this replica has "
                f"{scorer.model.version[:12]}; give it the same weights and reload it"
            )
        return scorer
