"""`run`, `reload` and `backup`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile, Json
from monitor.cli.output import Printer
from monitor.daemon.signals import Signals
from monitor.domain.errors import MonitorError, UsageError
from monitor.domain.time import parse_duration
from monitor.telemetry.logs import configure_logs


def run(
    until_idle: Annotated[
        bool, Option("--until-idle", help="Read what is there, decide, and exit.")
    ] = False,
    config: ConfigFile = CONFIG,
) -> None:
    """Run the daemon. SIGHUP reloads the rules, notifiers and zoo; SIGTERM stops it."""
    signals = Signals()

    from monitor.config.root import load_config

    settings = load_config(config)
    configure_logs(settings.log.level, settings.log.format)
    if until_idle:
        from monitor.daemon.once import run_until_idle

        run_until_idle(settings, signals.stop)
    else:
        from monitor.daemon.process import Daemon

        Daemon(config, settings, signals).run()


def reload(
    timeout: Annotated[str, Option(help="How long to wait for the replicas' answers.")] = "1m",
    config: ConfigFile = CONFIG,
    as_json: Json = False,
) -> None:
    """Have every replica read its config again. Exits 1 unless all of them take it."""
    from monitor.cli.opening import actor, opened
    from monitor.controller.upkeep.reloads import describe_failures, reload_replicas

    try:
        wait = parse_duration(timeout)
    except ValueError as error:
        raise UsageError(f"--timeout: {error}") from None
    with opened(config) as (settings, database):
        results = reload_replicas(database, settings.streams, actor(), wait)
    out = Printer(as_json)
    out.rows(map(asdict, results), {"host": "Host", "pid": "Process", "outcome": "Outcome"})
    if keys := sorted({key for each in results for key in each.needs_restart}):
        out.say(f"These changes need a restart: {', '.join(keys)}")
    if failures := describe_failures(results):
        raise MonitorError("\n".join(failures))


def backup(
    destination: Annotated[Path, Argument(help="A file that does not exist yet.")],
    config: ConfigFile = CONFIG,
) -> None:
    """Copy a SQLite database consistently, even while the daemon writes."""
    from monitor.config.root import load_config
    from monitor.store.database import Database
    from monitor.store.upkeep.backup import backup as copy

    copy(Database(load_config(config).database.get_secret_value()), destination)
    print(f"Wrote {destination}.")
