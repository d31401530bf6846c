"""Reading known-good files and folders, with labels where the folders give them."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from monitor.config.manifest import ModelEntry
from monitor.config.stream.records import DecodeSettings
from monitor.domain.records import Batch
from monitor.scoring.scorer import Scorer
from monitor.sources.files import expand, read_files, read_labelled_folder


def read_reference(
    decoding: DecodeSettings,
    entries: Mapping[str, ModelEntry],
    paths: Sequence[Path],
    scorer: Scorer,
) -> Iterator[Batch]:
    """A folder is labelled if its subfolders are named after classes, or are as many as those."""
    classes = entries[scorer.model.name].classes
    names = classes if isinstance(classes, tuple) else None
    expand(paths)  # a missing file is reported before the others are measured
    for path in paths:
        if path.is_dir() and _has_class_folders(path, names, decoding, scorer):
            found = read_labelled_folder(path, decoding, names)
        else:
            found = read_files([path], decoding)
        yield from (batch for _, batch in found)


def _has_class_folders(
    path: Path, names: Sequence[str] | None, decoding: DecodeSettings, scorer: Scorer
) -> bool:
    files = [file.relative_to(path) for file in expand([path])]
    folders = {file.parts[0] for file in files if len(file.parts) > 1}
    _, first = next(read_files([path], decoding, chunk=1), (None, None))
    if not folders or first is None or first.probed or first.labels is not None:
        return False
    if names:
        return not folders.isdisjoint(names)
    log_probs = scorer.model.measure([first]).log_probs
    return log_probs is not None and log_probs.shape[1] == len(folders)
