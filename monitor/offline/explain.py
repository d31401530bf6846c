"""Diagnosing files against a model's baseline."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from monitor.baseline.advice import NO_PROPERTIES
from monitor.diagnosis.summary import Diagnosis
from monitor.domain.errors import UsageError
from monitor.domain.records import Batch
from monitor.incidents.accuracy import estimated_accuracy, labelled_accuracy, with_accuracy
from monitor.offline.sampling import spread_sample
from monitor.runtime.stream import Stream
from monitor.scoring.diagnosing.examination import examine
from monitor.scoring.scorer import Scorer

MOST_SAMPLES = 4096

_OTHER_FORM = "These inputs are of another form than the reference's, so the two were not compared."


@dataclass(frozen=True)
class FilesDiagnosed:
    diagnosis: dict[str, Any]  # JSON values
    examples: list[Batch]  # the sample of each that it lists


def diagnose_files(
    stream: Stream, scorer: Scorer, batches: Iterable[Batch], segment: str, examples: int
) -> FilesDiagnosed:
    """The files are one sequence. Of a long one, evenly spaced samples stand for all."""
    if (baseline := scorer.baseline(segment)) is None:
        raise UsageError(
            f"{scorer.model.name} has no baseline to compare with; run `drift-monitor calibrate "
            "FILE...` on known-good inputs"
        )
    sequence = _Sequence(batches)
    kept = [replace(each, segment=segment) for each in spread_sample(sequence, MOST_SAMPLES)]
    found = examine(scorer, kept, segment)
    stride, samples = 1, len(found.ranked)
    while samples * stride < sequence.samples:
        stride *= 2
    top = found.ranked[:examples]
    notes = [f"One in {stride} of the {sequence.samples:,} samples was looked at."] * (stride > 1)
    if not found.knows_usual:
        notes.append(_OTHER_FORM if baseline.usual else NO_PROPERTIES)
    diagnosis = Diagnosis(
        changes=found.changes,
        examples=[{**sequence.locate(stride * each.place), **each.as_json()} for each in top],
        samples=samples,
        model=scorer.model.name,
        notes=notes,
    )
    accuracy = labelled_accuracy(kept, found)
    if accuracy is None and stream.settings.estimate.enabled:
        accuracy = estimated_accuracy(scorer, kept)
    diagnosis = with_accuracy(diagnosis, accuracy, scorer, segment)
    rows = [(batch, row) for batch in kept for row in range(len(batch))]
    chosen = [batch[row : row + 1] for batch, row in (rows[each.place] for each in top)]
    return FilesDiagnosed(diagnosis.as_json("these files"), chosen)


class _Sequence:
    """Passes batches on, and remembers where each file begins."""

    def __init__(self, batches: Iterable[Batch]) -> None:
        self._batches = batches
        self._starts: list[int] = []
        self._files: list[str | None] = []
        self.samples = 0

    def __iter__(self) -> Iterator[Batch]:
        for batch in self._batches:
            file = str(batch.file) if batch.file else None
            if self._files[-1:] != [file]:
                self._starts.append(self.samples)
                self._files.append(file)
            self.samples += len(batch)
            yield replace(batch, probed=None)

    def locate(self, index: int) -> dict[str, Any]:
        at = bisect_right(self._starts, index) - 1
        return {"index": index, "file": self._files[at], "row": index - self._starts[at]}
