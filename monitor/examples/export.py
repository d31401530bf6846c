"""Writing the samples that are worth labelling to a folder: a sheet, pictures, and tasks."""

import csv
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from monitor.domain.errors import UsageError
from monitor.domain.time import format_time
from monitor.examples import label_studio
from monitor.examples.display import Shown, pictures, show
from monitor.examples.gallery import POOL, predicted_name
from monitor.examples.labelling import unlabelled_pool
from monitor.examples.picking import fair_order, hardest
from monitor.examples.reading import fetch, in_chunks
from monitor.examples.survey import Surveyed, class_names, entry_of
from monitor.records.keys import folded
from monitor.records.tables.delimited import inert
from monitor.runtime.stream import Stream
from monitor.store.charts.stretches import Stretch
from monitor.store.database import Database

SHEET, TASKS, INTERFACE = "labels.csv", "label-studio.json", "label-studio.xml"

_CHOICE = 4  # samples looked at for each one that is written
_TASK_SIDE = 512
_READ_COLUMNS = ("id", "label", "labels")


@dataclass(frozen=True)
class ExportedSample:
    sample: Surveyed
    is_fair: bool
    shown: Shown
    file: str | None

    @property
    def id(self) -> str:
        return self.sample.where.address.id(self.is_fair)


def export(
    database: Database, stream: Stream, stretch: Stretch, count: int, fair: int, folder: Path
) -> list[ExportedSample]:
    """The first `fair` are a fair sample, and the others the hardest. `folder` must exist."""
    pool = unlabelled_pool(database, stream, stretch, max(POOL, _CHOICE * count))
    drawn = fair_order(pool)[: min(fair, count)]
    chosen = [*drawn, *hardest(pool, count - len(drawn), drawn)]
    if not (rows := _written(database, stream, chosen, len(drawn), folder)):
        raise UsageError("no sample is left: all have a label, or the source no longer has them")
    classes = class_names(stream, rows[0].sample.where.model, max(s.classes for s in chosen))
    _write_sheet(folder / SHEET, [dict(_cells(stream, row)) for row in rows])
    tasks = [label_studio.task(row.id, row.sample, row.shown, classes) for row in rows]
    (folder / TASKS).write_text(json.dumps(tasks, indent=1))
    (folder / INTERFACE).write_text(label_studio.interface(rows[0].shown, classes), "utf-8")
    return rows


def numbered_class(stream: Stream, model: str) -> tuple[str, int] | None:
    """A class that is named by another number than its index, which a sheet would give wrongly."""
    named = ((name, index) for index, name in enumerate(class_names(stream, model)))
    return next(((name, i) for name, i in named if name.isdecimal() and name != str(i)), None)


def _written(
    database: Database, stream: Stream, chosen: Sequence[Surveyed], fair: int, folder: Path
) -> list[ExportedSample]:
    """Writes each picture at its full size and without loss, so that it can be trained on."""
    places = {each.where.address: place for place, each in enumerate(chosen)}
    rows = {}
    for chunk in in_chunks(fetch(database, stream, places)):
        batches, entry = [s.batch for s in chunk], entry_of(stream, chunk[0].where.model)
        shown = show(batches, stream.decoding, entry, _TASK_SIDE, whole=True)
        for sample, display, picture in zip(chunk, shown, pictures(batches, entry), strict=True):
            place, file = places[sample.where.address], None
            if picture:
                file = f"images/{place + 1:04}.png"
                (folder / "images").mkdir(exist_ok=True)
                picture.save(folder / file)
            rows[place] = ExportedSample(chosen[place], place < fair, display, file)
    return [rows[place] for place in sorted(rows)]


def _cells(stream: Stream, row: ExportedSample) -> Iterator[tuple[str, Any]]:
    sample, where = row.sample, row.sample.where
    own = {
        "id": row.id,
        "label": "",
        **({"file": row.file} if row.file else {}),
        **({} if row.shown.text is None else {"text": row.shown.text}),
    }
    about = {
        "prediction": predicted_name(stream, sample),
        "confidence": sample.confidence and round(sample.confidence, 3),
        "segment": where.segment,
        "time": format_time(where.time),
        "record": where.record,
    }
    yield from own.items()
    for name, value in row.shown.fields.items():
        is_taken = folded(name) in (*own, *about, *_READ_COLUMNS)
        yield f"input.{name}" if is_taken else name, value
    yield from about.items()


def _write_sheet(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    columns = list(dict.fromkeys(name for row in rows for name in row))
    # Excel takes a file for UTF-8 only if it starts with the mark. Quotes keep a cell whole where
    # a spreadsheet splits on semicolons.
    with path.open("w", encoding="utf-8-sig", errors="replace", newline="") as file:
        writer = csv.writer(file, quoting=csv.QUOTE_ALL)
        writer.writerow(map(inert, columns))
        writer.writerows([inert(_text(row.get(name))) for name in columns] for row in rows)


def _text(value: Any) -> str:
    """A cell of a spreadsheet holds 32,767 characters."""
    return "" if value is None else str(value)[:32_000].replace("\0", "\ufffd")
