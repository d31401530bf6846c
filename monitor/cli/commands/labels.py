"""`export` and `label`: getting samples out to be labelled, and their labels back in."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile, Json, Since, StreamName, Until
from monitor.cli.output import Printer
from monitor.domain.errors import BadRecord, UsageError

if TYPE_CHECKING:
    from monitor.config.root import Config
    from monitor.store.charts.stretches import Stretch
    from monitor.store.database import Database

_MAX_EXPORT_BYTES = 1 << 30  # Label Studio's holds the pictures too


def export(
    output: Annotated[Path, Option("--output", "-o", help="A new or empty folder.")],
    alert: Annotated[int | None, Option(min=1, help="The whole episode of this alert.")] = None,
    since: Since = None,
    until: Until = None,
    segment: Annotated[str | None, Option(help="Only this segment, of a time range.")] = None,
    samples: Annotated[int, Option(min=1, max=5000, help="How many to write.")] = 200,
    fair: Annotated[
        int, Option(min=0, help="How many of them are drawn fairly. The others are the hardest.")
    ] = 100,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Write samples that are worth labelling, with a sheet for `label` and Label Studio's tasks."""
    from monitor.cli.opening import opened
    from monitor.cli.times import parse_range
    from monitor.daemon.assembly import open_stream
    from monitor.examples import export as exporting
    from monitor.store.charts import stretches

    if (alert is None) == (since is None and until is None) or (alert and segment is not None):
        raise UsageError("give either --alert, or --since or --until with an optional --segment")
    if output.exists() and not (output.is_dir() and not any(output.iterdir())):
        raise UsageError(f"{output} exists; remove it, or choose another --output")
    with Printer(as_json) as out, opened(config) as (settings, database):
        if alert is None:
            name = settings.one_stream(stream)
            stretch = stretches.Stretch(name, segment, *parse_range(since, until))
        else:
            stretch = _episode(settings, database, alert, stream)
        with database.read() as tx:
            if not (size := stretches.size(tx, stretch)).windows:
                raise UsageError("no windows of that time are stored; see `drift-monitor history`")
        source = open_stream(settings, database, stretch.stream)
        try:
            output.mkdir(parents=True, exist_ok=True)
            # The files appear once they are whole, so a failure leaves the folder fit for a retry.
            with TemporaryDirectory(dir=output, prefix=".") as draft:
                rows = exporting.export(database, source, stretch, samples, fair, Path(draft))
                for path in list(Path(draft).iterdir()):
                    path.rename(output / path.name)
        except OSError as error:
            raise UsageError(f"--output: {output} cannot be written: {error.strerror}") from None
        drawn, sheet = sum(row.is_fair for row in rows), output / exporting.SHEET
        if as_json:
            counts = {"samples": len(rows), "fair": drawn, "windows": size.windows}
            out.rows([{"sheet": str(sheet), **counts}], {})
        out.say(
            f"Wrote {len(rows):,} of {size.samples:,} samples to {output}: {drawn:,} drawn fairly, "
            f"and then the {len(rows) - drawn:,} hardest.\nFill in the label column from the top, "
            f"and run `drift-monitor label {sheet}`."
        )
        if numbered := exporting.numbered_class(source, rows[0].sample.where.model):
            name, index = numbered
            out.say(f"A number is read as a class's index, so write {index} for the class {name}.")


def label(
    files: Annotated[list[Path], Argument(metavar="FILE...", help="CSV or JSON: id and label.")],
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Give the true labels of records by their ids, or of the samples that `export` wrote."""
    from monitor.cli.opening import opened
    from monitor.config.manifest import load_manifest
    from monitor.daemon.assembly import open_stream
    from monitor.domain.windows import SampleAddress
    from monitor.examples.labelling import check
    from monitor.runtime.clock import utc_now
    from monitor.sources.files import expand
    from monitor.worker.labels import submit

    labels: dict[str, list[int]] = {}
    paths = expand(files)
    with opened(config, create=True) as (settings, database):
        name = settings.one_stream(stream)
        own = settings.streams[name]
        entry = load_manifest(own.zoo).models.get(own.model)
        classes = own.records.with_classes(entry.classes if entry else None).class_names
        for path in paths:
            labels |= _labels_in(path, classes)
        if single := sum(1 for id in labels if SampleAddress.of(id)):
            check(database, open_stream(settings, database, name), labels)
        submit(database, name, own, labels, utc_now())
    of = "" if single == len(labels) else f" of {len(labels):,} records"
    print(f"Stored {sum(map(len, labels.values())):,} labels{of}.")


def _labels_in(path: Path, classes: tuple[str, ...]) -> dict[str, list[int]]:
    from monitor.examples.label_studio import annotations
    from monitor.records.labels import MAX_BYTES, read_labels

    with path.open("rb") as file:
        data = file.read(MAX_BYTES + 1)
        if data.lstrip().startswith(b"["):
            data += file.read(_MAX_EXPORT_BYTES)
    if annotated := annotations(data):
        return annotated
    if annotated is not None:
        raise UsageError(f"{path}: there are no labels; export annotated tasks as JSON")
    try:
        return read_labels(data, classes)
    except BadRecord as error:
        raise UsageError(f"{path}: {error}") from None


def _episode(config: "Config", database: "Database", id: int, stream: str | None) -> "Stretch":
    from monitor.cli.opening import find_alert
    from monitor.examples import episodes

    alert = find_alert(config, database, id, stream)
    with database.read() as tx:
        stretch = episodes.of_alert(tx, config.streams[alert.stream], alert)
    if stretch is None:
        raise UsageError(f"--alert: {alert.rule} is not about the inputs; give a time range")
    return stretch
