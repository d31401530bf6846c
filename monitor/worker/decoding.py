"""Decoding a worker's records in groups, one group ahead of the model."""

import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from datetime import datetime

from monitor.config.stream.settings import SamplingSettings
from monitor.domain.errors import BadRecord
from monitor.domain.records import Batch, Record
from monitor.runtime.stream import Stream
from monitor.scoring.groups import GROUP_BYTES, GROUP_SAMPLES


@dataclass(frozen=True, eq=False)
class Decoded:
    """A record with neither a batch nor an error is not an input, or was sampled out."""

    record: Record
    batch: Batch | None = None
    error: BadRecord | None = None
    sampled_out: bool = False


def decode_groups(
    stream: Stream, records: Iterable[Record], now: datetime, models: int = 1
) -> Iterator[list[Decoded]]:
    """Consecutive records of one partition, enough to fill a forward pass of each model in use."""
    group: list[Decoded] = []
    samples = size = 0
    for record in records:
        partition = record.position.partition
        is_full = samples >= models * GROUP_SAMPLES or size >= GROUP_BYTES
        if group and (is_full or partition != group[0].record.position.partition):
            yield group
            group, samples, size = [], 0, 0
        group.append(decoded := _decode(stream, record, now))
        if decoded.batch is not None:
            samples += max(len(decoded.batch), 1)
            size += decoded.batch.nbytes
    if group:
        yield group


def one_ahead(
    next_group: Callable[[], list[Decoded]], executor: Executor
) -> Iterator[list[Decoded]]:
    """Prepare each group while the caller works on the one before, until one is empty."""
    coming = executor.submit(next_group)
    while group := coming.result():
        coming = executor.submit(next_group)
        yield group


def _decode(stream: Stream, record: Record, now: datetime) -> Decoded:
    if _is_sampled_out(record, stream.settings.sampling, now):
        return Decoded(record, sampled_out=True)
    try:
        batch = stream.decoder.decode(record)
        return Decoded(record, batch if batch is None else batch.sorted_by_segment())
    except BadRecord as error:
        return Decoded(record, error=error.with_traceback(None))


def _is_sampled_out(record: Record, sampling: SamplingSettings | None, now: datetime) -> bool:
    if sampling is None or now - record.time <= sampling.when_behind:
        return False
    # By a hash, since taking every tenth record would starve cameras that take turns.
    return zlib.crc32(str(record.position).encode()) / 2**32 >= sampling.keep
