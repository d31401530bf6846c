"""An alias in the MLflow model registry. It is a pointer: whatever serves must follow it."""

import json
from collections.abc import Mapping

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import MlflowSettings
from monitor.domain.decisions import Activation
from monitor.outbound.http import Endpoint
from monitor.serving.base import BaseTarget, dig

_MODELS = "/api/2.0/mlflow/registered-models"


class MlflowTarget(BaseTarget):
    def __init__(self, settings: MlflowSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        self._model = settings.model
        self._alias = settings.alias
        self._server = Endpoint(settings.url, settings, self._quick)

    def apply(self, activation: Activation) -> None:
        version = self._version_within(self._model, activation)
        request = {"name": self._model, "alias": self._alias, "version": version}
        self._server.request("POST", f"{_MODELS}/alias", body=json.dumps(request).encode())

    def confirm(self, activation: Activation) -> bool:
        version = self._version_within(self._model, activation)
        # Asked for by its own name, a deleted alias would be an error and not a no.
        answer = self._server.request("GET", f"{_MODELS}/get", query={"name": self._model}).json()
        return any(
            (dig(each, "alias"), str(dig(each, "version"))) == (self._alias, version)
            for each in dig(answer, "registered_model", "aliases") or ()
        )
