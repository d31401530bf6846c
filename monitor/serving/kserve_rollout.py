"""How far KServe has got with a new `storageUri`, read from its resources.

Just after a patch the status still describes the old model, and `status.observedGeneration` cannot
be compared with `metadata.generation`: KServe copies it from the Deployment or Knative Service of
whichever component it looked at last. So the patch notes what the status said, and the status
counts once that has moved.
"""

from dataclasses import dataclass
from typing import Any

from monitor.domain.errors import Refused
from monitor.outbound.secrets import quote_safely
from monitor.serving.base import dig

GENERATION = "drift-monitor/generation"
STALE_STATUS = "drift-monitor/stale-status"
LAST_WHOLE = "drift-monitor/last-whole"
"""The last Knative revision that had all the traffic, and its URI. A canary leaves it a share."""

_SOURCE_URI = "internal.serving.kserve.io/storage-initializer-sourceuri"


@dataclass(frozen=True)
class Rollout:
    service: Any
    deployment: Any = None
    """The predictor's, where there is no Knative and we may read it."""

    @property
    def uri(self) -> Any:
        return dig(self._spec, "model", "storageUri")

    @property
    def revision(self) -> str | None:
        """The predictor's newest Knative revision. KServe 0.13 puts a Deployment's count here."""
        name = dig(self._status, "latestCreatedRevision")
        return name if isinstance(name, str) and not name.isdigit() else None

    @property
    def deployment_name(self) -> str:
        parts = dig(self.service, "metadata", "name"), dig(self._spec, "name"), "predictor"
        return "-".join(filter(None, parts))

    @property
    def has_canary(self) -> bool:
        """Whether the spec keeps part of the traffic from a new model."""
        percent = dig(self._spec, "canaryTrafficPercent")
        return percent not in (None, 100) or bool(self._canary_uris())

    def note(self, key: str) -> Any:
        return dig(self._spec, "annotations", key) or dig(
            self.service, "metadata", "annotations", key
        )

    def patch(self, uri: str | None, generation: int) -> dict[str, Any]:
        notes = {GENERATION: str(generation), STALE_STATUS: self._progress()}
        if self.revision and self._serving_revisions() == {self.revision} and self._is_fresh():
            notes[LAST_WHOLE] = f"{self.revision} {self.uri}"
        # With the version, the patch fails if the status has moved since it was read.
        metadata = {"resourceVersion": dig(self.service, "metadata", "resourceVersion")}
        # The service's own annotations reach every component's pods, and so restart them. Without
        # a revision or a Deployment to watch, only that moves `observedGeneration`.
        others = any(dig(self.service, "spec", each) for each in ("transformer", "explainer"))
        if others and not self.revision and not self.deployment:
            metadata["annotations"] = notes
        predictor = {"annotations": notes, "model": {"storageUri": uri}}
        return {"metadata": metadata, "spec": {"predictor": predictor}}

    def is_complete(self) -> bool:
        """Whether `uri` has all the traffic. Raises `Refused` if KServe has given up on it."""
        if self._is_ready() and self._has_replaced_the_old() and self._canary_uris() <= {self.uri}:
            return True
        if self._is_fresh() and self._transition in ("BlockedByFailedLoad", "InvalidSpec"):
            why = dig(self.service, "status", "modelStatus", "lastFailureInfo", "message")
            said = quote_safely(str(why or "it gives no reason"), ())
            raise Refused(f"KServe reports {self._transition}: {said}")
        return False

    def _has_replaced_the_old(self) -> bool:
        """KServe says UpToDate while old pods answer and new ones start or wait for a node."""
        if self.deployment:
            return _runs_only(self.deployment, self.uri)
        # With no pod to look at, KServe calls a model that has scaled to zero InProgress.
        may_rest = self.revision and dig(self._spec, "minReplicas") == 0
        settled = self._transition == "UpToDate" or (may_rest and self._transition == "InProgress")
        if not (settled and self._is_fresh()):
            return False
        if not self.revision:
            return bool(dig(self._readiness(), "reason") != "MinimumReplicasAvailable")
        whole, _, whole_uri = str(self.note(LAST_WHOLE)).partition(" ")
        right = {self.revision, whole} if whole_uri == self.uri else {self.revision}
        is_up = dig(self._status, "latestReadyRevision") == self.revision
        return is_up and self._serving_revisions() <= right

    def _serving_revisions(self) -> set[Any]:
        routes = dig(self._status, "traffic") or ()
        return {dig(route, "revisionName") for route in routes if dig(route, "percent")}

    def _canary_uris(self) -> set[Any]:
        """What serves beside the predictor's own Deployment, as KServe 0.20 allows."""
        return {
            dig(canary, "predictor", "model", "storageUri")
            for canary in dig(self.service, "spec", "canary") or ()
            if dig(canary, "trafficPercent")
        } - {None}

    def _is_ready(self) -> bool:
        return dig(self._readiness(), "status") in ("True", None)

    def _readiness(self) -> Any:
        conditions = dig(self.service, "status", "conditions") or ()
        return next((each for each in conditions if dig(each, "type") == "PredictorReady"), None)

    def _is_fresh(self) -> bool:
        return bool(self._progress() != self.note(STALE_STATUS))

    def _progress(self) -> str:
        """Changes once KServe has acted on a new spec. An invalid one never reaches a pod."""
        mark = self.revision or dig(self.service, "status", "observedGeneration") or 0
        return f"{mark}-invalid" if self._transition == "InvalidSpec" else str(mark)

    @property
    def _spec(self) -> Any:
        return dig(self.service, "spec", "predictor")

    @property
    def _status(self) -> Any:
        return dig(self.service, "status", "components", "predictor")

    @property
    def _transition(self) -> Any:
        return dig(self.service, "status", "modelStatus", "transitionStatus")


def _runs_only(deployment: Any, uri: str) -> bool:
    """Whether every pod has this URI, and one answers unless none is wanted."""
    observed, pods, updated, available = (
        dig(deployment, "status", key) or 0
        for key in ("observedGeneration", "replicas", "updatedReplicas", "availableReplicas")
    )
    return (
        dig(deployment, "spec", "template", "metadata", "annotations", _SOURCE_URI) == uri
        and observed >= (dig(deployment, "metadata", "generation") or 0)
        and updated == pods
        and (available > 0 or dig(deployment, "spec", "replicas") == 0)
    )
