"""A stream's models, loaded on demand behind a bounded cache."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple
from weakref import WeakValueDictionary

from monitor.config.manifest import DerivedEntries, Manifest, ModelEntry
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.derived import DerivedModel
from monitor.domain.errors import ModelError, Unavailable
from monitor.models.adapting.checkpoint import write_checkpoint
from monitor.models.adapting.draft import BaseDraft, Pulse
from monitor.models.adapting.opening import open_draft
from monitor.models.factories import explained
from monitor.models.model import LoadedModel
from monitor.outbound.deadline import DeadlineCaller


class _Gate(NamedTuple):
    """Lets one load of a model run at a time."""

    loading: threading.Lock
    caller: DeadlineCaller


class Zoo:
    """Safe to use from several threads."""

    def __init__(
        self,
        manifest: Manifest,
        drift: DriftSettings,
        compute: ComputeSettings,
        entries: DerivedEntries | None = None,
    ) -> None:
        self._manifest = manifest
        self._drift = drift
        self._compute = compute
        self._entries = entries
        self._lock = threading.Lock()  # never held while a model loads
        self._gates: dict[str, _Gate] = {}
        self._recent: OrderedDict[str, LoadedModel] = OrderedDict()
        self._in_use: WeakValueDictionary[str, LoadedModel] = WeakValueDictionary()

    @property
    def entries(self) -> Mapping[str, ModelEntry]:
        return self._manifest.models if self._entries is None else self._entries

    def derived(self, name: str) -> DerivedModel | None:
        return None if self._entries is None else self._entries.derived(name)

    def load(self, name: str) -> LoadedModel:
        """Raises `ModelError`. A failure is not remembered: the next call tries again."""
        with self._gate(name).loading:
            return self._keep(self._in_use.get(name) or self._build(name))

    def load_in_time(self, name: str) -> LoadedModel:
        if model := self._in_use.get(name):
            return self._keep(model)
        return self._in_time(self.load, name)

    def verify(self, name: str) -> LoadedModel:
        return self._in_time(self._reread, name)

    def derive(self, name: str, parent: str, changes: bytes) -> LoadedModel:
        """The parent with some tensors changed. It is not cached. Raises `ModelError`."""
        source = self.load(parent)
        with TemporaryDirectory() as folder, explained(f"{name} cannot be derived from {parent}"):
            path = Path(folder, f"model{source.entry.checkpoint_suffix}")
            write_checkpoint(source, changes, path)
            return self._open(name, source.entry.at(path))

    def write(self, name: str, path: Path) -> list[Path]:
        """Write a derived model's whole checkpoint. No files, if its parent has changed since."""
        recipe = self._recipe(name)
        return self.write_derived(*recipe, path) if recipe else []

    def write_derived(self, parent: str, changes: bytes, path: Path) -> list[Path]:
        """Write the whole checkpoint, and return its files. Raises `ModelError`."""
        return write_checkpoint(self.load(parent), changes, path)

    def draft(self, parent: str, pulse: Pulse) -> BaseDraft:
        """Raises `ModelError`."""
        return open_draft(self.load(parent), partial(self.derive, parent, parent), pulse)

    def _reread(self, name: str) -> LoadedModel:
        with self._gate(name).loading:
            with self._lock:
                self._recent.pop(name, None)
                cached = self._in_use.pop(name, None)
            stored = self._build(name)
            return self._keep(cached if cached and cached.version == stored.version else stored)

    def _in_time(self, load: Callable[[str], LoadedModel], name: str) -> LoadedModel:
        try:
            return self._gate(name).caller.call(lambda: load(name))
        except Unavailable as error:
            advice = "check where its weights are, or raise compute.load_timeout"
            raise ModelError(f"{error}; {advice}") from None

    def _keep(self, model: LoadedModel) -> LoadedModel:
        with self._lock:
            self._in_use[model.name] = self._recent[model.name] = model
            self._recent.move_to_end(model.name)
            while len(self._recent) > self._compute.max_loaded_models:
                self._recent.popitem(last=False)
        return model

    def _gate(self, name: str) -> _Gate:
        if name not in self._gates:
            names = list(self.entries)
            if name not in self.entries:
                raise ModelError(f"the zoo has no model {name}; it has {', '.join(names)}")
            timeout = self._compute.load_timeout
            caller = DeadlineCaller(f"model {name} is not loading", timeout, waits_once=True)
            with self._lock:
                gone = self._gates.keys() - {*names, *self._in_use}
                self._gates = {key: gate for key, gate in self._gates.items() if key not in gone}
                self._gates.setdefault(name, _Gate(threading.Lock(), caller))
        return self._gates[name]

    def _build(self, name: str) -> LoadedModel:
        """A derived model is made afresh from its parent, unless that has other weights by now."""
        if recipe := self._recipe(name):
            return self.derive(name, *recipe)
        if (entry := self.entries.get(name)) is None:
            raise ModelError(f"the zoo no longer has the model {name}")
        return self._open(name, entry)

    def _recipe(self, name: str) -> tuple[str, bytes] | None:
        """A derived model's parent and changes, while that parent has the weights it had then."""
        if self._entries is None or (model := self._entries.derived(name)) is None:
            return None
        is_same = self.load(model.parent).version == model.parent_version
        changes = self._entries.changes(name) if is_same else None
        return None if changes is None else (model.parent, changes)

    def _open(self, name: str, entry: ModelEntry) -> LoadedModel:
        folder = self._manifest.folder
        try:
            with explained("it cannot be monitored"):
                return LoadedModel(name, entry, folder, self._drift, self._compute)
        except ModelError as error:
            raise ModelError(f"model {name}: {error}") from error.__cause__
