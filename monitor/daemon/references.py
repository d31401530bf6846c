"""Reading known-good files and folders, with labels where their names or a CSV give them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from monitor.config.manifest import ModelEntry
from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import UsageError
from monitor.domain.records import Batch, Subfolders
from monitor.records.formats.content import listing
from monitor.records.label_values import named_class
from monitor.scoring.scorer import Scorer
from monitor.sources import labelled
from monitor.sources.files import expand, read_files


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
            classes = _folder_classes(path, decoding, scorer, subfolders or entry.subfolders)
        found = (
            labelled.read_classified(classes, decoding) if classes else read_files([path], decoding)
        )
        yield from (batch for _, batch in found)


def _folder_classes(
    path: Path, decoding: DecodeSettings, scorer: Scorer, stated: Subfolders | None
) -> labelled.Classes | None:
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
    if stated and not names and len(folders) == count:
        return labelled.folder_classes(path, sorted(folders, key=lambda name: numbers.get(name, 0)))
    if stated:
        raise UsageError(
            f"{path}: its folders {listing(folders)} do not name the model's {count:,} classes; "
            "name them by index, or as the manifest's `classes` do"
        )
    if named or are_indexes or (not names and len(folders) == count):
        raise UsageError(
            f"{path}: are its folders {listing(folders)} the model's classes, or segments such as "
            "cameras? Say which with --subfolders classes or --subfolders segments, or with "
            "`subfolders` in the manifest's entry"
        )
    return None
