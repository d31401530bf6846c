"""An alias in the MLflow model registry. It is a pointer: whatever serves must follow it."""

import json
from collections.abc import Mapping

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import MlflowSettings
from monitor.domain.decisions import Activation
from monitor.outbound.http import Endpoint
from monitor.serving.base import BaseTarget, dig

_MODELS = "/api/2.0/mlflow/registered-models"
_VERSIONS = "/api/2.0/mlflow/model-versions"
_TAG = "drift_monitor_version"


class MlflowTarget(BaseTarget):
    def __init__(self, settings: MlflowSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        self._model = settings.model
        self._alias = settings.alias
        self._server = Endpoint(settings.url, settings, self._quick)

    def apply(self, activation: Activation) -> None:
        version = self._version(activation) or self._register(activation)
        request = {"name": self._model, "alias": self._alias, "version": version}
        self._server.request("POST", f"{_MODELS}/alias", body=json.dumps(request).encode())

    def confirm(self, activation: Activation) -> bool:
        version = self._version(activation)
        # Asked for by its own name, a deleted alias would be an error and not a no.
        answer = self._server.request("GET", f"{_MODELS}/get", query={"name": self._model}).json()
        return any(
            (dig(each, "alias"), str(dig(each, "version"))) == (self._alias, version)
            for each in dig(answer, "registered_model", "aliases") or ()
        )

    def _version(self, activation: Activation) -> str | None:
        """None for a derived model that has not been registered yet."""
        if activation.parent is None:
            return self._version_within(self._model, activation)
        query = {"filter": f"tags.{_TAG} = '{activation.version}'"}
        answer = self._server.request("GET", f"{_VERSIONS}/search", query=query).json()
        ours = (v for v in dig(answer, "model_versions") or () if dig(v, "name") == self._model)
        return min((str(dig(each, "version")) for each in ours), key=int, default=None)

    def _register(self, activation: Activation) -> str:
        request = {
            "name": self._model,
            "source": activation.weights,
            "description": f"{activation.model}, derived from {activation.parent}",
            "tags": [{"key": _TAG, "value": activation.version}],
        }
        body = json.dumps(request).encode()
        answer = self._server.request("POST", f"{_VERSIONS}/create", body=body).json()
        return str(dig(answer, "model_version", "version"))
