"""`baselines`: list the stored baselines, and go back to an earlier one."""

from dataclasses import asdict
from typing import Annotated

from typer import Option

from monitor.cli.options import CONFIG, ConfigFile, Json, StreamName
from monitor.cli.output import Printer
from monitor.domain.errors import UsageError

_TABLE = {
    "id": "Id",
    "model": "Model",
    "segment": "Segment",
    "time": "Learned (UTC)",
    "samples": "Samples",
    "labelled": "Labelled",
    "state": "State",
    "stale": "Stale",
}


def baselines(
    restore: Annotated[
        str | None, Option(metavar="ID", help="Put this earlier baseline back in use.")
    ] = None,
    drop: Annotated[
        str | None, Option(metavar="ID", help="Stop using this one. It can still be restored.")
    ] = None,
    stream: StreamName = None,
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """List the current and the earlier baselines, or restore one."""
    from monitor.cli.opening import actor, opened
    from monitor.controller.operator import Operator
    from monitor.controller.upkeep import baselines as stored

    if restore is not None and drop is not None:
        raise UsageError("give one of --restore and --drop")
    with opened(config) as (settings, database):
        name = settings.one_stream(stream)
        operator = Operator(database, name, settings.streams[name], actor())
        if restore is not None:
            stored.restore(operator, restore)
        if drop is not None:
            stored.drop(operator, drop)
        with database.read() as tx:
            rows = list(map(asdict, stored.listed(tx, name)))
    Printer(as_json).rows(rows, _TABLE, empty="No baselines. `drift-monitor calibrate` makes one.")
