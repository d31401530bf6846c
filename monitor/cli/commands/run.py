"""`run` and `backup`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from monitor.cli.options import CONFIG, ConfigFile
from monitor.daemon.signals import Signals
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
