"""Reading the config again, on SIGHUP or when an operator asks."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from monitor.config.root import Config, load_config
from monitor.config.stream.settings import StreamSettings
from monitor.controller.jobs import Setup
from monitor.controller.swapping.edits import take_up_edits, wanted_model
from monitor.daemon.assembly import assemble
from monitor.domain.errors import ConfigError, ModelError
from monitor.runtime.clock import utc_now
from monitor.runtime.stream import Stream
from monitor.store.database import Database
from monitor.store.zoo import assignments

RELOADABLE = ("notifiers", "retention")
RELOADABLE_IN_STREAM = ("zoo", "model", "rules", "swap", "estimate", "sampling")


def reload(path: Path, old: Setup, database: Database) -> tuple[Setup, list[str]]:
    """A new setup whose active models load, and the changed keys that need a restart.

    Raises `MonitorError` and changes nothing.
    """
    written, running = load_config(path), old.config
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
        loaded = {n: _loaded(new, old.streams[n], database) for n, new in setup.streams.items()}
        for stream in loaded.values():
            take_up_edits(database, stream, utc_now())
    except BaseException:
        setup.close()
        raise
    return replace(setup, streams=loaded), _differences(config, written)


def _loaded(new: Stream, old: Stream, database: Database) -> Stream:
    """Weights whose file was overwritten stay in use until their successor is activated."""
    with database.read() as tx:
        assignment = assignments.read(tx, new.name)
    wanted = {assignment.default: wanted_model(new, assignment.stream)}
    for (model, _), segments in assignment.exceptions.items():
        wanted[assignment.of_all(segments)] = model if model in new.scorers.zoo.entries else ""
    retained = []
    for active, name in wanted.items():
        loaded = new.scorers.candidate(name).model if name else None
        if loaded is None or (loaded.name, loaded.version) != active.weights:
            with suppress(ModelError):
                retained.append(old.active_scorer(active))
    return replace(new, retained=retained)


def _keys(settings: Config | StreamSettings, names: tuple[str, ...]) -> dict[str, object]:
    return {name: getattr(settings, name) for name in names}


def _differences(applied: Config, written: Config) -> list[str]:
    keys = [key for key, value in written if key != "streams" and value != getattr(applied, key)]
    for name, stream in written.streams.items():
        mine = applied.streams[name]
        changed = (k for k in StreamSettings.model_fields if getattr(stream, k) != getattr(mine, k))
        keys += [f"streams.{name}.{key}" for key in changed]
    return keys
