"""NVIDIA Triton, through its model repository extension.

Triton answers with the highest loaded version of a model, so a swap reloads the model with a
version policy that names the wanted version alone.
"""

import json
from collections.abc import Mapping
from datetime import timedelta
from time import monotonic
from urllib.parse import quote

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import TritonSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import Refused, Unavailable
from monitor.outbound.http import Endpoint
from monitor.serving.base import BaseTarget, dig


class TritonTarget(BaseTarget):
    def __init__(self, settings: TritonSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        self._model = settings.model
        self._timeout = settings.timeout
        self._replicas = [Endpoint(url, settings, self._quick) for url in settings.urls]

    def apply(self, activation: Activation) -> None:
        """Go a replica at a time, so that the others serve and a bad model stops at the first."""
        version = self._version_within(self._model, activation)
        deadline = monotonic() + self._timeout.total_seconds()
        outages = []
        for index, replica in enumerate(self._replicas):
            try:
                self._pin(replica, version, deadline)
            except Refused as error:
                raise Refused(f"urls[{index}]: {error}") from None
            except Unavailable as error:
                # Going on lets a rollback reach every replica that the swap reached.
                outages.append(f"urls[{index}]: {error}")
        if outages:
            raise Unavailable("; ".join(outages))

    def confirm(self, activation: Activation) -> bool:
        version = self._version_within(self._model, activation)
        return all(self._ready_versions(replica) == {version} for replica in self._replicas)

    def close(self) -> None:
        for replica in self._replicas:
            replica.close()

    def _pin(self, replica: Endpoint, version: str, deadline: float) -> None:
        ready = self._ready_versions(replica)
        if ready == {version}:
            return
        if not ready:
            self._load(replica, {}, deadline)  # only a loaded model shows its config
        config = replica.request("GET", f"/v2/models/{quote(self._model, safe='')}/config").json()
        if not isinstance(config, dict):
            raise Unavailable("the answer is not a model config; is the URL right?")
        config["version_policy"] = {"specific": {"versions": [int(version)]}}
        self._load(replica, {"parameters": {"config": json.dumps(config)}}, deadline)

    def _load(self, replica: Endpoint, request: Mapping[str, object], deadline: float) -> None:
        left = deadline - monotonic()
        if left <= 0:
            raise Unavailable("no time was left to load the model")
        path = f"/v2/repository/models/{quote(self._model, safe='')}/load"
        body = json.dumps(request).encode()
        replica.request("POST", path, body=body, timeout=timedelta(seconds=left))

    def _ready_versions(self, replica: Endpoint) -> set[str]:
        index = replica.request("POST", "/v2/repository/index", body=b'{"ready": true}').json()
        if not isinstance(index, list):
            raise Unavailable("the answer is not a repository index; is the URL right?")
        return {
            str(dig(model, "version"))
            for model in index
            if dig(model, "name") == self._model and dig(model, "state") == "READY"
        }
