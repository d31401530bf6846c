"""Reading known-good files and folders, with labels where their names or a CSV give them."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import structlog

from monitor.config.manifest import ModelEntry
from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import UsageError
from monitor.domain.records import Batch, Subfolders
from monitor.drift.quality import chance_warnings
from monitor.records.formats.content import listing
from monitor.records.label_values import named_class
from monitor.scoring.scorer import Scorer
from monitor.sources import labelled
from monitor.sources.files import expand, read_files

_TRIAL_SAMPLES = 256
_SAY_WHICH = (
    "Say which with --subfolders classes or --subfolders segments, or with `subfolders` in the "
    "manifest's entry"
)

log = structlog.get_logger()


def read_reference(
    decoding: DecodeSettings,
    entries: Mapping[str, ModelEntry],
    paths: Sequence[Path],
    scorer: Scorer,
    subfolders: Subfolders | None = None,
) -> Iterator[Batch]:
    """Unless `subfolders` says what they are, folders are classes only if their names say so."""
    entry = entries[scorer.model.name]
    decoding = decoding.with_classes(entry.classes)
    expand(paths)  # a missing file is reported before the others are measured
    for path in paths:
        classes = labelled.listed_classes(path, decoding)
        if classes is None and path.is_dir():
            stated, can_ask = subfolders or entry.subfolders, path not in (entry.reference or ())
            classes = _folder_classes(path, decoding, scorer, stated, can_ask=can_ask)
        found = (
            labelled.read_classified(classes, decoding) if classes else read_files([path], decoding)
        )
        yield from (batch for _, batch in found)


def _folder_classes(
    path: Path,
    decoding: DecodeSettings,
    scorer: Scorer,
    stated: Subfolders | None,
    *,
    can_ask: bool,
) -> labelled.Classes | None:
    """The daemon reads a manifest's `reference` unattended, so doubt must not stop that."""
    names = decoding.class_names or None
    if stated is Subfolders.SEGMENTS or not (folders := labelled.subfolders(path)):
        return None
    inside = [path / folder for folder in folders]
    _, first = next(read_files(inside, decoding, chunk=1), (None, None))
    if first is None or first.probed or first.labels is not None:
        return None
    log_probs = scorer.model.measure([first]).log_probs
    count = 0 if log_probs is None else log_probs.shape[1]
    numbers = labelled.numbers_of(folders) or {}
    are_indexes = max(numbers.values(), default=count) < count
    named = [folder for folder in folders if named_class(folder, names or ()) is not None]
    if named and (stated or named == folders):
        return labelled.folder_classes(path, names)
    # Cameras are numbered too, but seldom from 0.
    if are_indexes and (stated or 0 in numbers.values()):
        return labelled.folder_classes(path, None)
    are_as_many = not names and len(folders) == count
    if stated and are_as_many:
        return labelled.folder_classes(path, folders)
    if stated:
        raise UsageError(
            f"{path}: its folders {listing(folders)} do not name the model's {count:,} classes; "
            "name them by index, or as the manifest's `classes` do"
        )
    if not (named or are_indexes or are_as_many):
        return None
    doubt = f"{path}: are its folders {listing(folders)} the model's classes, or segments"
    doubt += f" such as cameras? {_SAY_WHICH}"
    if can_ask or named:
        raise UsageError(doubt)
    if are_as_many and _are_predicted(inside, decoding, scorer):
        log.warning(f"{doubt}. They are read as classes, since the model's predictions agree")
        return labelled.folder_classes(path, folders)
    log.warning(f"{doubt}. Until then they give no labels")
    return None


def _are_predicted(folders: Sequence[Path], decoding: DecodeSettings, scorer: Scorer) -> bool:
    """Whether the model puts each folder's samples in the class of its place, beyond chance."""
    each, hits = max(_TRIAL_SAMPLES // len(folders), 1), []
    for index, folder in enumerate(folders):
        batches = [batch for _, batch in islice(read_files([folder], decoding, chunk=1), each)]
        if batches and (log_probs := scorer.model.measure(batches).log_probs) is not None:
            hits.append(log_probs.argmax(axis=1) == index)
    accuracy = float(np.mean([folder.mean() for folder in hits]))
    return not chance_warnings(accuracy, len(folders), sum(map(len, hits)))
