"""A manifest's models, loaded on demand behind a bounded cache."""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from weakref import WeakValueDictionary

from monitor.config.manifest import Manifest, ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.errors import ModelError
from monitor.models.factories import explained
from monitor.models.model import LoadedModel


class Zoo:
    """Safe to use from several threads."""

    def __init__(self, manifest: Manifest, drift: DriftSettings, compute: ComputeSettings) -> None:
        self._manifest = manifest
        self._drift = drift
        self._compute = compute
        self._lock = threading.Lock()  # never held while a model loads
        self._loading = {name: threading.Lock() for name in manifest.models}
        self._recent: OrderedDict[str, LoadedModel] = OrderedDict()
        self._in_use: WeakValueDictionary[str, LoadedModel] = WeakValueDictionary()

    @property
    def entries(self) -> Mapping[str, ModelEntry]:
        return self._manifest.models

    def load(self, name: str) -> LoadedModel:
        """Raises `ModelError`. A failure is not remembered: the next call tries again."""
        if name not in self.entries:
            raise ModelError(f"the zoo has no model {name}; it has {', '.join(self.entries)}")
        with self._loading[name]:
            model = self._in_use.get(name) or self._build(name)
            with self._lock:
                self._in_use[name] = self._recent[name] = model
                self._recent.move_to_end(name)
                while len(self._recent) > self._compute.max_loaded_models:
                    self._recent.popitem(last=False)
        return model

    def _build(self, name: str) -> LoadedModel:
        entry, folder = self.entries[name], self._manifest.folder
        try:
            with explained("it cannot be monitored"):
                return LoadedModel(name, entry, folder, self._drift, self._compute)
        except ModelError as error:
            raise ModelError(f"model {name}: {error}") from error.__cause__
