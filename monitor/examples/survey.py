"""What a model makes of some samples: numbers that are kept when the samples are let go."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import structlog

from monitor.config.manifest import ModelEntry
from monitor.diagnosis.changes import Change
from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.records import Batch, is_text
from monitor.examples.reading import Sample, Whereabouts, in_chunks
from monitor.runtime.stream import Stream
from monitor.scoring.diagnosing.examination import examine
from monitor.scoring.diagnosing.learning import learn_usual
from monitor.scoring.scorer import Scorer

_EXAMINED_BYTES = 256 << 20  # shifts compare well only among samples that are examined together

log = structlog.get_logger()


@dataclass(frozen=True)
class Surveyed:
    """All after `digest` is unknown if the model that served the sample cannot be run any more."""

    where: Whereabouts
    digest: bytes  # equal for equal inputs
    shift: float | None = None  # higher is further from the reference
    prediction: int | None = None
    confidence: float | None = None
    classes: int = 0


class Survey(NamedTuple):
    samples: list[Surveyed]
    changes: Sequence[Change]  # of the largest part that has one segment and one model


def survey(
    stream: Stream,
    samples: Iterable[Sample],
    model: tuple[str, str] | None = None,
    earlier: Sequence[Sample] = (),
) -> Survey:
    """Run each sample through the model that served it, or else through this name and version.

    `earlier` samples say what is usual, for a model whose baseline does not.
    """
    parts: list[Survey] = []
    for chunk in in_chunks(samples, _EXAMINED_BYTES):
        groups = defaultdict(list)
        for sample in chunk:
            where = sample.where
            groups[*(model or (where.model, where.version)), where.segment].append(sample)
        for (name, version, _), group in sorted(groups.items()):
            try:
                parts.append(_examined(_scorer(stream, name, version), group, earlier))
            except (ModelError, BadRecord) as error:
                log.warning("examples have no predictions", model=name, error=str(error))
                parts.append(Survey([Surveyed(s.where, _digest(s.batch)) for s in group], ()))
    largest = max(parts, key=lambda part: len(part.samples), default=Survey([], ()))
    return Survey([each for part in parts for each in part.samples], largest.changes)


def entry_of(stream: Stream, model: str) -> ModelEntry | None:
    """The configured model's stands in for that of a model that has left the zoo."""
    entries = stream.scorers.zoo.entries
    return entries.get(model) or entries.get(stream.settings.model)


def class_names(stream: Stream, model: str, count: int = 0) -> list[str]:
    """The manifest's names, or else the indexes."""
    entry = entry_of(stream, model)
    names = entry.classes if entry and isinstance(entry.classes, tuple) else ()
    count = count or (entry.class_count if entry else None) or 0
    return [names[index] if index < len(names) else str(index) for index in range(count)]


def _scorer(stream: Stream, name: str, version: str) -> Scorer:
    kept = (each for each in stream.retained if each.model.version == version)
    scorer = next(kept, None) or stream.scorers.candidate(name)
    if scorer.model.version != version:
        raise ModelError(f"the weights of {name} have been replaced since")
    return scorer


def _examined(scorer: Scorer, group: Sequence[Sample], earlier: Sequence[Sample]) -> Survey:
    segment, usual = group[0].where.segment, None
    if earlier and not ((baseline := scorer.baseline(segment)) and baseline.usual):
        with suppress(BadRecord):  # an earlier model may have taken other inputs
            usual = learn_usual(scorer, [sample.batch for sample in earlier])
    found = examine(scorer, [sample.batch for sample in group], segment, usual)
    samples = [
        Surveyed(sample.where, _digest(sample.batch), shift, prediction, confidence, found.classes)
        for sample, (_, shift, prediction, confidence) in zip(
            group, sorted(found.ranked), strict=True
        )
    ]
    return Survey(samples, found.changes)


def _digest(batch: Batch) -> bytes:
    digest = hashlib.blake2b(digest_size=12)
    for array in batch.arrays:
        digest.update(ascii(array.tolist()).encode() if is_text(array) else array.tobytes())
    return digest.digest()
