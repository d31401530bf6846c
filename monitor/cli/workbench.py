"""A stream's models and files, for commands that run models. Imported only when they run."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from monitor.cli.opening import opened
from monitor.cli.output import progress_bar
from monitor.config.loading import suggest
from monitor.controller.swapping.edits import wanted_model
from monitor.daemon.assembly import open_stream
from monitor.domain.errors import NotFound
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.health.facts import baseline_state
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import Scorer
from monitor.sources.files import expand, read_files
from monitor.store import baselines, streams
from monitor.store.database import Database
from monitor.store.zoo import assignments


@dataclass(frozen=True)
class Workbench:
    database: Database
    stream: Stream
    active: str

    def scorer(self, model: str | None, segment: str = NO_SEGMENT) -> Scorer:
        """By default, the model that serves this segment."""
        entries = self.stream.scorers.zoo.entries
        if model is not None and model not in entries:
            raise NotFound(f"--model: the zoo has no model {model}; {suggest(model, entries)}")
        if segment and not self._knows(segment):
            unknown = f"--segment: {segment} has sent nothing and has no baseline of its own"
            print(f"{unknown}, so it counts as a new segment.", file=sys.stderr)
        return self.stream.scorers.get(model or self._own_model(segment) or self.active)

    def _knows(self, segment: str) -> bool:
        with self.database.read() as tx:
            calibrated = baselines.catalogue(tx, self.stream.name, segment=segment)
            return bool(calibrated) or segment in streams.known_segments(tx, self.stream.name)

    def _own_model(self, segment: str) -> str | None:
        with self.database.read() as tx:
            if not (segment and (state := streams.find(tx, self.stream.name))):
                return None
            own = assignments.of(tx, state, [segment]).own.get(segment)
        return own.model if own else None

    def warn_if_stale(self, scorer: Scorer) -> None:
        with self.database.read() as tx:
            state = baseline_state(tx, self.stream.name, scorer.model.name, scorer.fingerprint)
        if state == "stale":
            stale = (
                f"The baseline of {scorer.model.name} is stale: it is for other weights or settings"
            )
            print(f"{stale}, and is not used.", file=sys.stderr)

    @contextmanager
    def reading(self, what: str, paths: Sequence[Path]) -> Iterator[Iterable[Batch]]:
        """The files' batches, behind a progress bar."""
        files = expand(paths)

        def batches() -> Iterator[Batch]:
            found = read_files(files, self.stream.decoding)
            for _, of_file in groupby(found, key=lambda each: each[0]):
                yield from (batch for _, batch in of_file)
                advance(1)

        with progress_bar(what, len(files)) as advance:
            yield batches()


@contextmanager
def workbench(
    path: Path, stream: str | None, *, create: bool = False, **drift: Any
) -> Iterator[Workbench]:
    """`drift` overrides those of the stream's drift settings that are not None."""
    with opened(path, create=create) as (config, database):
        name = config.one_stream(stream)
        settings = config.streams[name]
        overrides = {key: value for key, value in drift.items() if value is not None}
        settings = settings.model_copy(
            update={"drift": settings.drift.model_copy(update=overrides)}
        )
        opened_stream = open_stream(config, database, name, settings)
        with database.read() as tx:
            state = streams.find(tx, name)
        active = wanted_model(opened_stream, state) if state else settings.model
        yield Workbench(database, opened_stream, active)
