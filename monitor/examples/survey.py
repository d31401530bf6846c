"""What a model makes of some samples: numbers that are kept when the samples are let go."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import structlog

from monitor.domain.errors import BadRecord, ModelError
from monitor.domain.moments import Floats, Measurement
from monitor.domain.records import Batch, is_text
from monitor.examples.reading import Sample, Whereabouts, in_chunks
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import Scorer

log = structlog.get_logger()


@dataclass(frozen=True)
class Surveyed:
    """All after `digest` is None if the model that served the sample cannot be run any more."""

    where: Whereabouts
    digest: bytes  # equal for equal inputs
    shift: float | None = None  # higher is further from the reference
    prediction: int | None = None
    confidence: float | None = None
    classes: int | None = None


def survey(
    stream: Stream, samples: Iterable[Sample], model: tuple[str, str] | None = None
) -> list[Surveyed]:
    """Run each sample through the model that served it, or else through this name and version."""
    found: list[Surveyed] = []
    for chunk in in_chunks(samples):
        groups = defaultdict(list)
        for sample in chunk:
            where = sample.where
            groups[*(model or (where.model, where.version)), where.segment].append(sample)
        for (name, version, _), group in sorted(groups.items()):
            try:
                found += _measured(_scorer(stream, name, version), group)
            except (ModelError, BadRecord) as error:
                log.warning("examples have no predictions", model=name, error=str(error))
                found += [Surveyed(each.where, _digest(each.batch)) for each in group]
    return found


def class_names(stream: Stream, model: str, count: int | None = None) -> list[str]:
    """The manifest's names, or else the indexes."""
    entry = stream.scorers.zoo.entries.get(model)
    names = entry.classes if entry and isinstance(entry.classes, tuple) else ()
    count = count or (entry.class_count if entry else None) or 0
    return [names[index] if index < len(names) else str(index) for index in range(count)]


def _scorer(stream: Stream, name: str, version: str) -> Scorer:
    kept = stream.retained
    scorer = kept if kept and kept.model.version == version else stream.scorers.candidate(name)
    if scorer.model.version != version:
        raise ModelError(f"the weights of {name} have been replaced since")
    return scorer


def _measured(scorer: Scorer, group: Sequence[Sample]) -> list[Surveyed]:
    rows: list[tuple[float | None, int | None, float | None, int | None]] = []
    for measurement in scorer.measure([sample.batch for sample in group]):
        shifts = _shifts(scorer, measurement, group[0].where.segment)
        for row, distance in enumerate(shifts.tolist()):
            shift = distance if np.isfinite(distance) else None
            scores = None if measurement.log_probs is None else measurement.log_probs[row]
            if scores is None or np.isnan(scores).any():
                rows.append((shift, None, None, None))
            else:
                rows.append((shift, int(scores.argmax()), float(np.exp(scores.max())), len(scores)))
    pairs = zip(group, rows, strict=True)
    return [Surveyed(sample.where, _digest(sample.batch), *row) for sample, row in pairs]


def _shifts(scorer: Scorer, measurement: Measurement, segment: str) -> Floats:
    gaps = measurement.mean**2 + (np.sqrt(measurement.var) - 1) ** 2
    shifts: Floats = measurement.layout.per_layer(gaps).mean(axis=1)
    return shifts


def _digest(batch: Batch) -> bytes:
    digest = hashlib.blake2b(digest_size=12)
    for array in batch.arrays:
        digest.update(ascii(array.tolist()).encode() if is_text(array) else array.tobytes())
    return digest.digest()
