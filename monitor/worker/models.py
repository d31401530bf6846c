"""The models that a worker has in use, and which of them measures which segment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from monitor.domain.assignment import Assignment
from monitor.domain.records import Batch
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import Scorer


class ModelsInUse:
    """It holds them all, so `compute.max_loaded_models` never makes one load again."""

    def __init__(
        self, stream: Stream, assignment: Assignment, earlier: "ModelsInUse | None" = None
    ) -> None:
        """`earlier` is of the same `stream`. Raises `ModelError`."""
        self.assignment = assignment
        kept = earlier.scorers if earlier else {}
        in_use = [assignment.default, *map(assignment.of_all, assignment.exceptions.values())]
        self.scorers: Mapping[tuple[str, str], Scorer] = {
            active.weights: kept.get(active.weights) or stream.active_scorer(active)
            for active in in_use
        }

    def scorer(self, segment: str) -> Scorer:
        return self.scorers[self.assignment.of(segment).weights]

    def generation(self, segment: str) -> int:
        return self.assignment.of(segment).generation

    def refresh(self) -> None:
        for scorer in self.scorers.values():
            scorer.refresh()

    def share_out(self, batches: Iterable[Batch]) -> dict[Scorer, list[Batch]]:
        """Each model's samples, in order, so that its passes are full."""
        shares = defaultdict(list)
        for batch in batches:
            is_mixed = len(self.scorers) > 1 and len(set(map(self.scorer, batch.segments))) > 1
            for part in batch.runs() if is_mixed else [batch]:
                shares[self.scorer(next(iter(part.segments), part.segment))].append(part)
        return shares
