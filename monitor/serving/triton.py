"""NVIDIA Triton, through its model repository extension.

Triton answers with the highest loaded version of a model, so a swap reloads the model with a
version policy that names the wanted version alone.

A load cannot be called off: it goes on after its caller has hung up. Triton makes later loads wait
for it, but in no set order. So no load is sent, and no version confirmed, while one is under way.
"""

import json
from collections.abc import Mapping
from datetime import timedelta
from time import monotonic, sleep
from urllib.parse import quote

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import TritonSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import Refused, Unavailable
from monitor.outbound.http import Endpoint
from monitor.serving.base import BaseTarget, dig

_GLANCE_SECONDS = 0.25


class TritonTarget(BaseTarget):
    def __init__(self, settings: TritonSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        self._model = settings.model
        self._timeout = settings.timeout
        self._replicas = [
            _TritonReplica(Endpoint(url, settings, self._quick), settings.model)
            for url in settings.urls
        ]

    def apply(self, activation: Activation) -> None:
        """Go a replica at a time, so that the others serve and a bad model stops at the first."""
        version = self._version_within(self._model, activation)
        deadline = monotonic() + self._timeout.total_seconds()
        outages = []
        for index, replica in enumerate(self._replicas):
            try:
                replica.pin(version, deadline)
            except Refused as error:
                raise Refused(f"urls[{index}]: {error}") from None
            except Unavailable as error:
                # Going on lets a rollback reach every replica that the swap reached.
                outages.append(f"urls[{index}]: {error}")
        if outages:
            raise Unavailable("; ".join(outages))

    def confirm(self, activation: Activation) -> bool:
        version = self._version_within(self._model, activation)
        return all(replica.serves(version) for replica in self._replicas)

    def close(self) -> None:
        for replica in self._replicas:
            replica.server.close()


class _TritonReplica:
    def __init__(self, server: Endpoint, model: str) -> None:
        self.server = server
        self._model = model
        self._model_path = f"models/{quote(model, safe='')}"
        # The index shows a load only once Triton has read the repository, which can be slow.
        # So this holds what loads were asked for since the last one that Triton answered.
        self._unanswered: set[str | None] = set()

    def serves(self, version: str) -> bool:
        """Whether this version alone answers, and no load can still change that."""
        return self._ready_versions() == {version} and self._unanswered <= {version}

    def pin(self, version: str, deadline: float) -> None:
        while (ready := self._ready_versions()) is None:
            if monotonic() > deadline:
                raise Unavailable("an earlier load of the model has not ended")
            sleep(_GLANCE_SECONDS)
        if ready == {version} and self._unanswered <= {version}:
            return
        if not ready:
            self._load(None, deadline)  # only a loaded model shows its config
        self._load(version, deadline)

    def _load(self, version: str | None, deadline: float) -> None:
        """Load one version or, given None, those that the repository's own config names."""
        request = {} if version is None else {"parameters": {"config": self._config_for(version)}}
        left = timedelta(seconds=deadline - monotonic())
        if left <= timedelta():
            raise Unavailable("no time was left to load the model")
        path = f"/v2/repository/{self._model_path}/load"
        self._unanswered.add(version)
        try:
            self.server.request("POST", path, body=json.dumps(request).encode(), timeout=left)
        except Refused:
            self._unanswered.discard(version)
            raise
        self._unanswered.clear()

    def _config_for(self, version: str) -> str:
        config = self.server.request("GET", f"/v2/{self._model_path}/config").json()
        if not isinstance(config, dict):
            raise Unavailable("the answer is not a model config; is the URL right?")
        return json.dumps(config | {"version_policy": {"specific": {"versions": [int(version)]}}})

    def _ready_versions(self) -> set[str] | None:
        """None while a version is being loaded."""
        index = self.server.request("POST", "/v2/repository/index", body=b"{}").json()
        if not isinstance(index, list):
            raise Unavailable("the answer is not a repository index; is the URL right?")
        states = {
            str(dig(model, "version")): dig(model, "state")
            for model in index
            if dig(model, "name") == self._model
        }
        if "LOADING" in states.values():
            return None
        return {version for version, state in states.items() if state == "READY"}
