"""Making one batch of several: the parts of a table, or the inputs of a request."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause
from monitor.domain.records import MASKS, Batch, Samples, is_text
from monitor.records.formats.content import brief, listing


def chosen_inputs(names: Collection[str], settings: DecodeSettings) -> list[str]:
    """Those of `records.input`, or else `inputs`, or else all. Masks go with any of them."""
    others = [name for name in names if name != settings.labels] or list(names)
    wanted = list(settings.input_names)
    if absent := [name for name in wanted if name not in names]:
        if wanted != absent or "inputs" not in names:
            problem = f"no input is named {listing(absent)}, only {listing(names)}"
            raise BadRecord(Cause.MALFORMED, f"{problem}; rename one, or change records.input")
        wanted = []
    if not others:
        raise BadRecord(Cause.EMPTY, "the record has no inputs")
    wanted = wanted or (["inputs"] if "inputs" in names else others)
    return wanted + [name for name in others if name in MASKS and name not in wanted]


def check_counts(counts: Mapping[str, int]) -> None:
    if len(set(counts.values())) > 1:
        first, *others = counts
        other = next(name for name in others if counts[name] != counts[first])
        raise BadRecord(
            Cause.WRONG_SHAPE,
            f"{brief(first)} holds {counts[first]:,} samples and {brief(other)} {counts[other]:,}; "
            "name the model's inputs in records.input",
        )


def side_by_side(inputs: Mapping[str, Batch]) -> Batch:
    """The inputs of the same samples. An only input needs no name."""
    if len(inputs) == 1:
        return next(iter(inputs.values()))
    check_counts({name: len(batch) for name, batch in inputs.items()})
    named = {name: samples for name, batch in inputs.items() for samples in batch.named.values()}
    return Batch(named, layout=next(filter(None, (b.layout for b in inputs.values())), None))


def kind_of(batch: Batch) -> tuple[object, ...]:
    """Equal for batches that can follow each other in one."""
    texts = sorted((name, is_text(samples)) for name, samples in batch.named.items())
    return batch.layout, batch.probed is None, *texts


def concatenated(batches: Sequence[Batch]) -> Batch:
    """Labels are kept only if every batch has them."""
    first = batches[0]
    if len(batches) == 1:
        return first
    if any(kind_of(batch) != kind_of(first) for batch in batches):
        raise BadRecord(Cause.WRONG_TYPE, "the record mixes kinds of input; send each by itself")
    named = {name: _in_turn([batch.named[name] for batch in batches]) for name in first.named}
    labels = [batch.labels for batch in batches if batch.labels is not None]
    shared = [name for name in first.shares if all(name in batch.shares for batch in batches)]
    return replace(
        first,
        inputs=named if isinstance(first.inputs, dict) else next(iter(named.values())),
        labels=np.concatenate(labels) if len(labels) == len(batches) else None,
        shares={name: np.concatenate([b.shares[name] for b in batches]) for name in shared},
    )


def _in_turn(parts: Sequence[Samples]) -> Samples:
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) == len(parts) and len({(x.shape[1:], x.dtype) for x in arrays}) == 1:
        return np.concatenate(arrays)
    return tuple(np.asarray(sample) for part in parts for sample in part)
