"""A KServe InferenceService, whose `storageUri` is patched through the Kubernetes API."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

import structlog
from pydantic import SecretStr

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import KServeSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import ConfigError, Refused, Unavailable
from monitor.outbound.files import folder_beside, put_folder
from monitor.outbound.http import Endpoint
from monitor.serving.base import BaseTarget, dig
from monitor.serving.kserve_rollout import GENERATION, Rollout

log = structlog.get_logger()

SERVICE_ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


class KServeTarget(BaseTarget):
    def __init__(self, settings: KServeSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        url = settings.url
        if url is None:
            url, settings = _own_cluster(), _with_own_credentials(settings)
        self._api = Endpoint(url, settings, self._quick)
        self._token_file = settings.token_file
        namespace = f"namespaces/{settings.namespace}"
        self._path = (
            f"/apis/serving.kserve.io/v1beta1/{namespace}/inferenceservices/{settings.name}"
        )
        self._deployments = f"/apis/apps/v1/{namespace}/deployments"

    def apply(self, activation: Activation) -> None:
        uri = self._uri(activation)
        rollout = self._read()
        if not dig(rollout.service, "spec", "predictor", "model"):
            raise Refused("the InferenceService has no spec.predictor.model")
        if rollout.uri == uri:
            return
        if activation.parent and activation.weights:
            # Each runtime wants its own layout of files, and the parent's folder shows it.
            parents = self._serving(replace(activation, model=activation.parent)).uri
            put_folder(str(parents), activation.weights)
            rollout = self._read()  # the patch needs its latest version
        if rollout.has_canary:
            log.warning("KServe splits the traffic, so the swap waits for the canary's promotion")
        if not (rollout.revision or rollout.deployment):
            log.warning(
                "cannot read the predictor's Deployment, so the swap may be confirmed while old "
                "pods answer; grant `get` on deployments",
                deployment=rollout.deployment_name,
            )
        self._api.request(
            "PATCH",
            self._path,
            body=json.dumps(rollout.patch(uri, activation.generation)).encode(),
            query={"fieldManager": "drift-monitor"},
            headers={"Content-Type": "application/merge-patch+json", **self._authorization()},
        )

    def confirm(self, activation: Activation) -> bool:
        uri = self._uri(activation)
        rollout = self._read()
        if rollout.uri == uri:
            return rollout.is_complete()
        if rollout.note(GENERATION) == str(activation.generation):
            raise Refused("something undid the patch; does a GitOps tool manage storageUri?")
        return False

    def _uri(self, activation: Activation) -> str | None:
        uri = self._serving(activation).uri
        return folder_beside(uri) if uri and activation.parent else uri

    def _read(self) -> Rollout:
        rollout = Rollout(self._get(self._path))
        if not rollout.revision:
            with suppress(Refused):  # a role need not grant it, and ModelMesh has none
                path = f"{self._deployments}/{quote(rollout.deployment_name, safe='')}"
                return Rollout(rollout.service, self._get(path))
        return rollout

    def _get(self, path: str) -> Any:
        return self._api.request("GET", path, headers=self._authorization()).json()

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
