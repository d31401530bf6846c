"""`explain` and `report`: what changed, for a terminal and for a ticket."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile, Json, ModelName, Since, StreamName, Until
from monitor.cli.output import Printer
from monitor.domain.errors import MonitorError, UsageError

if TYPE_CHECKING:
    from monitor.config.root import Config
    from monitor.domain.alerts import Alert
    from monitor.offline.report.page import ReportPage
    from monitor.store.database import Database

SomeFiles = Annotated[
    list[Path] | None, Argument(metavar="[FILE]...", help="Records, images or folders.")
]
AlertId = Annotated[int | None, Option("--alert", min=1, help="An alert, in place of files.")]

_EXAMPLES = 12
_EXAMPLE_TABLE = {
    "index": "Index",
    "file": "Most shifted: file",
    "record": "Most shifted: record",
    "row": "Sample",
    "class": "Prediction",
    "confidence": "Confidence",
}


def explain(
    files: SomeFiles = None,
    alert: AlertId = None,
    model: ModelName = None,
    segment: Annotated[str, Option(help="For files: this segment's model and baseline.")] = "",
    examples: Annotated[
        int, Option(min=1, max=4096, help="How many samples of files to list.")
    ] = _EXAMPLES,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Say in plain words what changed in some files, or what made an alert fire."""
    from monitor.cli.opening import find_alert, opened

    if bool(files) == (alert is not None) or (alert and (model or segment)):
        raise UsageError("give either files, or --alert without --model and --segment")
    with Printer(as_json) as out:
        if alert is None:
            row, names = _of_files(config, stream, files or [], model, segment, examples)
        else:
            with opened(config) as (settings, database):
                found = find_alert(settings, database, alert, stream)
                row = _of_alert(settings, database, found)
            names = _class_names(settings, found.stream, row["model"])
        if as_json:
            out.rows([row], {})
        else:
            _tell(out, row, names)


def report(
    output: Annotated[Path, Option("--output", "-o", help="The HTML file to write.")] = Path(
        "report.html"
    ),
    files: SomeFiles = None,
    alert: AlertId = None,
    since: Since = None,
    until: Until = None,
    segment: Annotated[str | None, Option(help="Only this segment, or its baseline.")] = None,
    model: ModelName = None,
    examples: Annotated[
        bool, Option(help="Whether the report of an alert or of files shows samples.")
    ] = True,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
) -> None:
    """Write one self-contained HTML file about an alert, a time range or some files."""
    from monitor.cli.opening import find_alert, opened
    from monitor.cli.times import parse_range
    from monitor.daemon.assembly import open_stream
    from monitor.offline.report.stored import alert_report, range_report
    from monitor.runtime.clock import utc_now

    is_range = since is not None or until is not None
    if bool(files) + (alert is not None) + is_range > 1:
        raise UsageError("give only one of files, --alert, and a range by --since or --until")
    if (model and not files) or (alert and segment is not None):
        raise UsageError("--model goes with files, and --segment with files or a range")
    if output.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--output: {output} would be overwritten with HTML; end it in .html")
    with Printer() as out, opened(config) as (settings, database):
        shows = examples and settings.http.show_inputs != "nobody"
        if files:
            page = _files_page(config, stream, files, model, segment or "", shows)
        elif alert is None:
            name, times = settings.one_stream(stream), parse_range(since, until)
            page = range_report(database, name, settings.streams[name], segment, *times, utc_now())
        else:
            found, diagnosis = find_alert(settings, database, alert, stream), None
            with suppress(MonitorError):  # the charts are worth having without it
                diagnosis = _diagnosis(settings, database, found)
            source = open_stream(settings, database, found.stream)
            page = alert_report(database, source, found, diagnosis, shows, utc_now())
        try:
            output.parent.mkdir(parents=True, exist_ok=True)
            output.write_bytes(page.as_html())
        except OSError as error:
            raise UsageError(f"--output: {output} cannot be written: {error.strerror}") from None
        out.say(f"Wrote {output}{', with samples of the inputs' * bool(page.exhibits)}.")


def _of_files(
    path: Path, stream: str | None, files: list[Path], model: str | None, segment: str, count: int
) -> tuple[dict[str, Any], tuple[str, ...]]:
    from monitor.cli.workbench import workbench
    from monitor.offline.explain import diagnose_files

    with workbench(path, stream) as bench:
        scorer = bench.scorer(model, segment)
        bench.warn_if_stale(scorer)
        with bench.reading("Reading", files) as batches:
            found = diagnose_files(bench.stream, scorer, batches, segment, count)
        return found.diagnosis, tuple(scorer.class_names)


def _files_page(
    path: Path, stream: str | None, files: list[Path], model: str | None, segment: str, shows: bool
) -> "ReportPage":
    from monitor.cli.workbench import workbench
    from monitor.offline.explain import diagnose_files
    from monitor.offline.report.files import files_report
    from monitor.offline.score import score_sequence
    from monitor.runtime.clock import utc_now

    with workbench(path, stream) as bench:
        scorer, settings, found = bench.scorer(model, segment), bench.stream.settings, None
        bench.warn_if_stale(scorer)
        with bench.reading("Scoring", files) as batches:
            estimate_on = settings.estimate.max_samples if settings.estimate.enabled else 0
            size = settings.window.samples
            windows = list(score_sequence(scorer, batches, size, segment, estimate_on))
        if scorer.baseline(segment):
            with bench.reading("Diagnosing", files) as batches:
                found = diagnose_files(bench.stream, scorer, batches, segment, _EXAMPLES)
        name = scorer.model.name
        return files_report(bench.stream, name, files, windows, found, shows, utc_now())


def _of_alert(config: "Config", database: "Database", alert: "Alert") -> dict[str, Any]:
    from monitor.config.root import load_zoo_manifest
    from monitor.controller.notifying.messages import link_to
    from monitor.diagnosis.summary import Diagnosis
    from monitor.domain.alerts import AlertState
    from monitor.runtime.circumstances import next_steps
    from monitor.runtime.clock import utc_now
    from monitor.store import streams

    settings, step = config.streams[alert.stream], None
    selects = any(rule.select_model and rule.name == alert.rule for rule in settings.rules)
    if selects and alert.state is AlertState.FIRING:
        models = None
        with suppress(MonitorError):  # this host may lack the zoo
            models = len(load_zoo_manifest(alert.stream, settings).models)
        with database.read() as tx:
            state = streams.get(tx, alert.stream)
            step = next_steps(tx, state, settings, [alert.segment], utc_now(), models)[
                alert.segment
            ]
    plain = {**Diagnosis().as_json(alert.stream), "summary": f"{alert.rule}: {alert.summary}"}
    return {
        **(_diagnosis(config, database, alert) or plain),
        "alert_id": alert.id,
        "state": alert.state,
        "next_step": step,
        "link": link_to(config.http.url, alert.stream, alert.id),
    }


def _diagnosis(config: "Config", database: "Database", alert: "Alert") -> Mapping[str, Any] | None:
    """The stored one, or one made now if that saw no inputs. None if it is not about inputs."""
    from monitor.daemon.assembly import open_stream
    from monitor.examples.episodes import cause_of
    from monitor.incidents.alerts import diagnose_alert
    from monitor.incidents.surroundings import windows_behind

    with database.read() as tx:
        alert = cause_of(tx, alert) or alert
        if alert.diagnosis and alert.diagnosis["samples"]:
            return alert.diagnosis
        if not windows_behind(tx, config.streams[alert.stream], alert):
            return alert.diagnosis
    *_, diagnosis = diagnose_alert(database, open_stream(config, database, alert.stream), alert)
    return diagnosis


def _class_names(config: "Config", stream: str, model: str | None) -> tuple[str, ...]:
    """A derived model, which the manifest does not list, has the classes of the others."""
    from monitor.config.root import load_zoo_manifest

    settings = config.streams[stream]
    with suppress(MonitorError):
        models = load_zoo_manifest(stream, settings).models
        classes = models.get(model or "", models[settings.model]).classes
        return classes if isinstance(classes, tuple) else ()
    return ()


def _tell(out: Printer, row: Mapping[str, Any], names: tuple[str, ...]) -> None:
    lines = [row["summary"], row["advice"], row.get("next_step"), row.get("link"), *row["notes"]]
    out.say("\n".join(filter(None, lines)))
    if len(row["changes"]) > 1:
        out.say("".join(f"\n- {each['text']}" for each in row["changes"]))
    if row["changes"] and row["examples"]:
        by_index = dict(enumerate(names))
        out.say(" ")
        rows = (
            {**each, "class": by_index.get(each["prediction"], each["prediction"])}
            for each in row["examples"]
        )
        out.rows(rows, _EXAMPLE_TABLE)
