"""Building the service's streams and outlets from a config."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial

import structlog

from monitor.config.root import Config, load_zoo_manifest
from monitor.config.stream.settings import StreamSettings
from monitor.controller.jobs import Setup
from monitor.daemon.references import read_reference
from monitor.domain.errors import ConfigError, ModelError
from monitor.domain.moments import Floats, Measurement
from monitor.domain.records import Batch
from monitor.notify.receivers import open_receiver
from monitor.records.decoder import Decoder
from monitor.runtime.clock import utc_now
from monitor.runtime.entries import StoredEntries
from monitor.runtime.identity import StreamArchive
from monitor.runtime.ports import Publisher, Receiver, Target
from monitor.runtime.stream import Stream
from monitor.scoring.ports import Estimator, Model
from monitor.scoring.scorer import Scorers
from monitor.scoring.stored_baselines import StoredBaselines
from monitor.serving.publishers import open_publisher
from monitor.serving.targets import open_target
from monitor.sources.opening import open_archive
from monitor.store.database import Database

log = structlog.get_logger()


def assemble(config: Config, database: Database) -> Setup:
    """Connects to nothing and loads no model."""
    streams = {
        name: open_stream(config, database, name, with_target=True) for name in config.streams
    }
    publishers: dict[str, Publisher] = {}
    for name, settings in config.streams.items():
        if settings.swap.publish:
            with _at(f"streams.{name}.swap.publish"):
                publishers[name] = open_publisher(settings.swap.publish)
    receivers = {name: open_notifier(config, name) for name in config.notifiers}
    return Setup(config, streams, receivers, publishers)


def open_notifier(config: Config, name: str) -> Receiver:
    with _at(f"notifiers.{name}"):
        return open_receiver(config.notifiers[name])


def open_stream(
    config: Config,
    database: Database,
    name: str,
    settings: StreamSettings | None = None,
    *,
    with_target: bool = False,
) -> Stream:
    """`settings` stand in for the config's, for a command that overrides some."""
    settings, loaded_at = settings or config.streams[name], utc_now()
    manifest = load_zoo_manifest(name, settings)
    entries = StoredEntries(database, name, settings, manifest)
    target: Target | None = None
    if with_target and settings.swap.target:
        with _at(f"streams.{name}.swap.target"):
            target = open_target(settings.swap.target, entries)

    # torch takes seconds to import, so mistakes in the config are reported first.
    from monitor.models.estimators import open_estimator
    from monitor.models.threads import set_threads
    from monitor.models.zoo import Zoo

    set_threads(config.threads)
    zoo = Zoo(manifest, settings.drift, settings.compute, entries)
    uncertainty = settings.uncertainty

    def estimator(model: Model) -> Estimator | None:
        if uncertainty is None:
            return None
        opening = partial(open_estimator, uncertainty, zoo, zoo.load(model.name))
        return opening() if model.name == settings.model else _Lenient(opening, model.name)

    scorers = Scorers(
        zoo,
        settings.drift.metric,
        StoredBaselines(database, name),
        estimator,
        uncertainty.model_dump_json() if uncertainty else "",
        settings.records.column_names,
        load_timeout=settings.compute.load_timeout,
        features=settings.records.features,
    )
    source, records = settings.source, settings.records
    return Stream(
        name=name,
        settings=settings,
        scorers=scorers,
        decoder=Decoder(records.with_classes(manifest.models[settings.model].classes)),
        open_archive=lambda: StreamArchive(database, name, open_archive(source, records)),
        read_reference=partial(read_reference, settings.records, entries),
        target=target,
        notifiers=config.notifiers,
        dashboard=config.http.url,
        loaded_at=loaded_at,
    )


class _Lenient:
    """A swap must not stop the stream, so a model that the estimator does not suit goes without."""

    def __init__(self, opening: Callable[[], Estimator], model: str) -> None:
        self._opening: Callable[[], Estimator] | None = cache(opening)
        self._model = model

    def estimate(self, batches: Sequence[Batch], measurement: Measurement) -> Mapping[str, Floats]:
        try:
            return self._opening().estimate(batches, measurement) if self._opening else {}
        except (ConfigError, ModelError) as error:
            log.error("uncertainty is unknown for this model", model=self._model, error=str(error))
            self._opening = None
            return {}


@contextmanager
def _at(key: str) -> Iterator[None]:
    """An adapter's complaint starts with a key below its own."""
    try:
        yield
    except ConfigError as error:
        raise ConfigError(f"{key}.{error}") from None
