"""Reading the config again, on SIGHUP or when an operator asks."""

from pathlib import Path

from monitor.config.root import Config, load_config
from monitor.config.stream.settings import StreamSettings
from monitor.controller.jobs import Setup
from monitor.controller.swapping.reconcile import wanted_model
from monitor.daemon.assembly import assemble
from monitor.domain.errors import ConfigError
from monitor.store import streams
from monitor.store.database import Database

RELOADABLE = ("notifiers", "retention")
RELOADABLE_IN_STREAM = ("zoo", "model", "rules", "swap", "estimate", "sampling")


def reload(path: Path, running: Config, database: Database) -> tuple[Setup, list[str]]:
    """A new setup whose active models load, and the changed keys that need a restart.

    Raises `MonitorError` and changes nothing.
    """
    written = load_config(path)
    if written.streams.keys() != running.streams.keys():
        raise ConfigError("streams: adding or removing a stream needs a restart")
    merged = {
        name: StreamSettings.model_construct(
            **{**dict(settings), **_keys(written.streams[name], RELOADABLE_IN_STREAM)}
        )
        for name, settings in running.streams.items()
    }
    config = running.model_copy(update={**_keys(written, RELOADABLE), "streams": merged})
    setup = assemble(config, database)
    try:
        for name, stream in setup.streams.items():
            with database.read() as tx:
                state = streams.get(tx, name)
            stream.scorers.get(wanted_model(stream, state))
    except BaseException:
        setup.close()
        raise
    return setup, _differences(config, written)


def _keys(settings: Config | StreamSettings, names: tuple[str, ...]) -> dict[str, object]:
    return {name: getattr(settings, name) for name in names}


def _differences(applied: Config, written: Config) -> list[str]:
    keys = [key for key, value in written if key != "streams" and value != getattr(applied, key)]
    for name, stream in written.streams.items():
        mine = applied.streams[name]
        changed = (k for k in StreamSettings.model_fields if getattr(stream, k) != getattr(mine, k))
        keys += [f"streams.{name}.{key}" for key in changed]
    return keys
