"""A KServe InferenceService, whose `storageUri` is patched through the Kubernetes API.

Just after a patch the status still describes the old model, and `status.observedGeneration` cannot
be compared with `metadata.generation`: KServe copies it from the Deployment or Knative Service
underneath. So the patch notes the value that it saw, and the status counts once that has moved.
"""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import SecretStr

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import KServeSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import ConfigError, Refused, Unavailable
from monitor.outbound.http import Endpoint
from monitor.outbound.secrets import quote_safely
from monitor.serving.base import BaseTarget, dig

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")
GENERATION = "drift-monitor/generation"
STALE_STATUS = "drift-monitor/stale-status"


class KServeTarget(BaseTarget):
    def __init__(self, settings: KServeSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        url = settings.url
        if url is None:
            url, settings = _own_cluster(), _with_own_credentials(settings)
        self._api = Endpoint(url, settings, self._quick)
        self._token_file = settings.token_file
        self._path = (
            f"/apis/serving.kserve.io/v1beta1/namespaces/{settings.namespace}"
            f"/inferenceservices/{settings.name}"
        )

    def apply(self, activation: Activation) -> None:
        uri = self._serving(activation).uri
        service = self._read()
        if not dig(service, "spec", "predictor", "model"):
            raise Refused("the InferenceService has no spec.predictor.model")
        if _storage_uri(service) == uri:
            return
        notes = {GENERATION: str(activation.generation), STALE_STATUS: _observed(service)}
        patch = {
            # With the version, the patch fails if the status has moved since it was read.
            "metadata": {
                "resourceVersion": dig(service, "metadata", "resourceVersion"),
                "annotations": notes,
            },
            "spec": {"predictor": {"model": {"storageUri": uri}}},
        }
        self._api.request(
            "PATCH",
            self._path,
            body=json.dumps(patch).encode(),
            query={"fieldManager": "drift-monitor"},
            headers={"Content-Type": "application/merge-patch+json", **self._authorization()},
        )

    def confirm(self, activation: Activation) -> bool:
        uri = self._serving(activation).uri
        service = self._read()
        if _storage_uri(service) == uri:
            return _rolled_out(service)
        if dig(service, "metadata", "annotations", GENERATION) == str(activation.generation):
            raise Refused("something undid the patch; does a GitOps tool manage storageUri?")
        return False

    def _read(self) -> Any:
        return self._api.request("GET", self._path, headers=self._authorization()).json()

    def _authorization(self) -> dict[str, str]:
        """Read the token anew each time, since Kubernetes rotates it."""
        if self._token_file is None:
            return {}
        try:
            token = self._token_file.read_text("ascii").strip()
        except OSError as error:
            raise Unavailable(f"token_file {self._token_file}: {error.strerror}") from None
        except UnicodeError:
            raise Unavailable(f"token_file {self._token_file}: save it as ASCII") from None
        return {"Authorization": f"Bearer {token}"}


def _rolled_out(service: Any) -> bool:
    if _observed(service) == dig(service, "metadata", "annotations", STALE_STATUS):
        return False
    status = dig(service, "status", "modelStatus")
    transition = dig(status, "transitionStatus")
    if transition in ("BlockedByFailedLoad", "InvalidSpec"):
        why = dig(status, "lastFailureInfo", "message") or "it gives no reason"
        raise Refused(f"KServe reports {transition}: {quote_safely(str(why), ())}")
    return transition == "UpToDate" and not _is_rolling(dig(service, "status"))


def _is_rolling(status: Any) -> bool:
    """KServe goes on saying UpToDate while old pods answer and new ones start or wait for a node.

    With Knative, the revisions tell that apart from the end. Without, only the condition that it
    copies from the Deployment does.
    """
    predictor = dig(status, "components", "predictor")
    if dig(predictor, "latestCreatedRevision") != dig(predictor, "latestReadyRevision"):
        return True
    return any(
        dig(condition, "status") != "True" or dig(condition, "reason") == "MinimumReplicasAvailable"
        for condition in dig(status, "conditions") or ()
        if dig(condition, "type") == "PredictorReady"
    )


def _storage_uri(service: Any) -> Any:
    return dig(service, "spec", "predictor", "model", "storageUri")


def _observed(service: Any) -> str:
    """Changes once KServe has acted on a new spec. An invalid one never reaches the Deployment."""
    generation = dig(service, "status", "observedGeneration") or 0
    invalid = dig(service, "status", "modelStatus", "transitionStatus") == "InvalidSpec"
    return f"{generation}-invalid" if invalid else str(generation)


def _own_cluster() -> SecretStr:
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    if not host:
        raise ConfigError("url: required outside a Kubernetes pod; add the API server's")
    port = os.environ.get("KUBERNETES_SERVICE_PORT", "443")
    return SecretStr(f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}")


def _with_own_credentials(settings: KServeSettings) -> KServeSettings:
    files = {
        "token_file": settings.token_file or SERVICE_ACCOUNT / "token",
        "ca_file": settings.ca_file or SERVICE_ACCOUNT / "ca.crt",
    }
    return settings.model_copy(update=files)
