"""The models that may serve a stream: the manifest's, and those derived from them."""

from collections.abc import Iterator
from pathlib import Path

from monitor.config.manifest import DerivedEntries, Manifest, ModelEntry, Serving
from monitor.config.stream.settings import StreamSettings
from monitor.domain.derived import DerivedModel
from monitor.store.database import Database
from monitor.store.zoo import derived


class StoredEntries(DerivedEntries):
    """Another replica may derive a model at any time, so those are read from the database.

    Without `swap.adapt` none is listed, but one that is still active can be looked up.
    """

    def __init__(
        self, database: Database, stream: str, settings: StreamSettings, manifest: Manifest
    ) -> None:
        self._database, self._stream = database, stream
        self._manifest, self._adapts = manifest.models, settings.swap.adapts

    def derived(self, name: str) -> DerivedModel | None:
        return None if name in self._manifest else next(iter(self._derived(name=name)), None)

    def changes(self, name: str) -> bytes | None:
        with self._database.read() as tx:
            return derived.changes(tx, self._stream, name)

    def __getitem__(self, name: str) -> ModelEntry:
        if (model := self.derived(name)) is None:
            return self._manifest[name]
        parent = self._manifest[model.parent].at(Path(model.weights))
        known_as = parent.serving.name if parent.serving else None
        serving = Serving(uri=model.weights, version=model.number, name=known_as)
        return parent.model_copy(update={"serving": serving, "reference": ()})

    def __iter__(self) -> Iterator[str]:
        yield from self._manifest
        if self._adapts:
            yield from (model.name for model in self._derived() if model.name not in self._manifest)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def _derived(self, **equal: str) -> list[DerivedModel]:
        with self._database.read() as tx:
            models = derived.listed(tx, self._stream, **equal)
        return [model for model in models if model.parent in self._manifest]
