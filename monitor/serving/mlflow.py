"""An alias in the MLflow model registry. It is a pointer: whatever serves must follow it."""

import json
from collections.abc import Mapping

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import MlflowSettings
from monitor.domain.decisions import Activation
from monitor.outbound.http import Endpoint
from monitor.serving.base import BaseTarget, dig

_ALIAS = "/api/2.0/mlflow/registered-models/alias"


class MlflowTarget(BaseTarget):
    def __init__(self, settings: MlflowSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        self._model = settings.model
        self._alias = {"name": settings.model, "alias": settings.alias}
        self._server = Endpoint(settings.url, settings, self._quick)

    def apply(self, activation: Activation) -> None:
        request = {**self._alias, "version": self._version_within(self._model, activation)}
        self._server.request("POST", _ALIAS, body=json.dumps(request).encode())

    def confirm(self, activation: Activation) -> bool:
        version = self._version_within(self._model, activation)
        answer = self._server.request("GET", _ALIAS, query=self._alias).json()
        return str(dig(answer, "model_version", "version")) == version
