"""The manifests and the KServe target, against a real API server.

No KServe controller runs. The tests write the statuses that its source says it would.
"""

import os
from pathlib import Path

import pytest
import yaml

from monitor.domain.errors import ConfigError, Refused
from monitor.serving import kserve
from tests.support.kubernetes import cluster as start_cluster
from tests.support.outgoing import activation, target
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow

MANIFESTS = Path(__file__).parents[2] / "deploy/kubernetes"
SERVICES = "/apis/serving.kserve.io/v1beta1/namespaces/serving/inferenceservices"
DEPLOYMENTS = "/apis/apps/v1/namespaces/serving/deployments"
MERGE = {"Content-Type": "application/merge-patch+json"}
TRANSFORMER = {"transformer": {"containers": [{"image": "resize"}]}}
DRY_RUN = ("apply", "--dry-run=server", "--warnings-as-errors", "--namespace=serving", "-f", "-")

SETUP = """
apiVersion: v1
kind: Namespace
metadata:
  name: serving
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: inferenceservices.serving.kserve.io}
spec:
  group: serving.kserve.io
  scope: Namespaced
  names: {kind: InferenceService, plural: inferenceservices}
  versions:
    - name: v1beta1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
"""


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with start_cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.kubectl("apply", "-f", "-", stdin=SETUP)
        wait_until(lambda: running.api.get(SERVICES).is_success, "the custom resource")
        yield running


@pytest.fixture(scope="module")
def token(cluster, tmp_path_factory):
    """The daemon's own, with no more rights than the shipped component grants."""
    overlay = tmp_path_factory.mktemp("overlay")
    kustomization = {
        "namespace": "serving",
        "resources": [os.path.relpath(MANIFESTS / "base", overlay)],
        "components": [os.path.relpath(MANIFESTS / "kserve", overlay)],
        "configMapGenerator": [
            {"name": "drift-monitor", "behavior": "replace", "files": ["config.yaml"]}
        ],
    }
    (overlay / "config.yaml").write_text("threads: 2")
    (overlay / "kustomization.yaml").write_text(yaml.safe_dump(kustomization))
    cluster.kubectl("apply", "--warnings-as-errors", "-k", overlay)
    return cluster.kubectl("create", "token", "drift-monitor", "--namespace=serving")


class InferenceService:
    def __init__(self, cluster):
        self._api = cluster.api
        model = {"storageUri": "s3://zoo/day", "modelFormat": {"name": "pytorch"}}
        resource = {
            "apiVersion": "serving.kserve.io/v1beta1",
            "kind": "InferenceService",
            "metadata": {"generateName": "net-"},
            "spec": {"predictor": {"minReplicas": 2, "model": model}},
        }
        created = self._api.post(SERVICES, json=resource).raise_for_status().json()
        self.name = created["metadata"]["name"]
        # The Deployment's generation, which scaling has taken far past the resource's own.
        self.report(40, "UpToDate")

    def read(self):
        return self._api.get(f"{SERVICES}/{self.name}").json()

    def patch(self, changes, part=""):
        path = f"{SERVICES}/{self.name}{part}"
        self._api.patch(path, json=changes, headers=MERGE).raise_for_status()

    def report(self, observed, transition, reason="NewReplicaSetAvailable", **more):
        status = {
            "observedGeneration": observed,
            "modelStatus": {"transitionStatus": transition, **more},
            "conditions": [{"type": "PredictorReady", "status": "True", "reason": reason}],
        }
        self.patch({"status": status}, "/status")

    def route(self, created, ready, traffic, transition="UpToDate"):
        """Report Knative's revisions. `observedGeneration` stays, as a transformer makes it."""
        routes = [{"revisionName": name, "percent": share} for name, share in traffic.items()]
        predictor = {"latestCreatedRevision": created, "latestReadyRevision": ready}
        self.report(40, transition, reason=None)
        components = {"predictor": predictor | {"traffic": routes}}
        self.patch({"status": {"components": components}}, "/status")

    def deploy(self, model, replicas=2):
        """Write the predictor's Deployment, as KServe does without Knative."""
        name, labels = f"{self.name}-predictor", {"app": self.name}
        source = {"internal.serving.kserve.io/storage-initializer-sourceuri": f"s3://zoo/{model}"}
        template = {
            "metadata": {"labels": labels, "annotations": source},
            "spec": {"containers": [{"name": "kserve-container", "image": "server"}]},
        }
        spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
        resource = {"metadata": {"name": name}, "spec": spec}
        if self._api.post(DEPLOYMENTS, json=resource).is_error:
            self._api.put(f"{DEPLOYMENTS}/{name}", json=resource).raise_for_status()

    def run_pods(self, *, old, new, available):
        path = f"{DEPLOYMENTS}/{self.name}-predictor"
        status = {
            "observedGeneration": self._api.get(path).json()["metadata"]["generation"],
            "replicas": old + new,
            "updatedReplicas": new,
            "readyReplicas": available,
            "availableReplicas": available,
        }
        self._api.patch(f"{path}/status", json={"status": status}, headers=MERGE).raise_for_status()


@pytest.fixture
def service(cluster):
    return InferenceService(cluster)


@pytest.fixture
def settings(cluster, token, service, tmp_path):
    (tmp_path / "token").write_text(token)
    access = {"url": cluster.url, "ca_file": cluster.ca_file, "token_file": tmp_path / "token"}
    return {"type": "kserve", "name": service.name, "namespace": "serving", **access}


def test_the_manifests_pass_a_dry_run_under_the_restricted_policy(cluster):
    rendered = cluster.kubectl("kustomize", MANIFESTS / "base")
    assert "deployment.apps/drift-monitor" in cluster.kubectl(*DRY_RUN, stdin=rendered)
    for right, wrong, complaint in [
        ("readinessProbe", "readynessProbe", "unknown field"),
        ("runAsNonRoot: true", "runAsNonRoot: false", "PodSecurity"),
    ]:
        with pytest.raises(AssertionError, match=complaint):
            cluster.kubectl(*DRY_RUN, stdin=rendered.replace(right, wrong))


def test_the_patch_changes_the_uri_alone_and_only_once(settings, service):
    target(**settings).apply(activation())
    patched = service.read()
    model = {"storageUri": "s3://zoo/night", "modelFormat": {"name": "pytorch"}}
    notes = {"drift-monitor/generation": "2", "drift-monitor/stale-status": "40"}
    assert patched["spec"] == {
        "predictor": {"minReplicas": 2, "model": model, "annotations": notes}
    }
    target(**settings).apply(activation())
    assert service.read() == patched


def test_only_the_end_of_the_rollout_confirms_even_after_a_restart(settings, service):
    assert not target(**settings).confirm(activation())
    target(**settings).apply(activation())
    restarted = target(**settings)
    assert not restarted.confirm(activation())  # still the old model's UpToDate
    service.report(41, "InProgress")
    assert not restarted.confirm(activation())
    service.report(41, "UpToDate", reason="MinimumReplicasAvailable")
    assert not restarted.confirm(activation())
    service.report(41, "UpToDate")
    assert restarted.confirm(activation())


@pytest.mark.parametrize("components", [{}, TRANSFORMER])
@pytest.mark.parametrize("counted", [{}, {"latestCreatedRevision": "7"}], ids=["0.15", "0.13"])
def test_a_raw_deployment_confirms_once_the_old_pods_are_gone(
    settings, service, components, counted
):
    service.patch({"spec": components})
    service.patch({"status": {"components": {"predictor": counted}}}, "/status")
    service.deploy("day")
    service.run_pods(old=0, new=2, available=2)
    serving = target(**settings)
    serving.apply(activation())
    assert "annotations" not in service.read()["metadata"]  # they would restart a transformer
    # These versions say ready and UpToDate throughout. A transformer's generation does not move.
    service.report(40 if components else 41, "UpToDate", reason=None)
    assert not serving.confirm(activation())
    service.deploy("night")
    assert not serving.confirm(activation())
    service.run_pods(old=2, new=1, available=2)
    assert not serving.confirm(activation())
    service.run_pods(old=0, new=2, available=0)
    assert not serving.confirm(activation())
    service.run_pods(old=0, new=2, available=2)
    assert serving.confirm(activation())
    service.deploy("night", replicas=0)
    service.run_pods(old=0, new=0, available=0)
    service.report(42, "InProgress", reason=None)
    assert serving.confirm(activation())


def test_knative_confirms_beside_a_transformer_and_after_scaling_to_zero(settings, service):
    service.patch({"spec": {"predictor": {"minReplicas": 0}, **TRANSFORMER}})
    service.route("r1", "r1", {"r1": 100}, "InProgress")
    serving = target(**settings)
    serving.apply(activation())
    assert "annotations" not in service.read()["metadata"]
    assert not serving.confirm(activation())
    service.route("r2", "r1", {"r1": 100}, "InProgress")
    assert not serving.confirm(activation())
    service.route("r2", "r2", {"r2": 100}, "InProgress")
    assert serving.confirm(activation())


def test_a_canary_confirms_a_swap_once_promoted_and_a_revert_at_once(settings, service):
    service.patch({"spec": {"predictor": {"canaryTrafficPercent": 10}}})
    service.route("r1", "r1", {"r1": 100})
    serving = target(**settings)
    serving.apply(activation("night", 2))
    service.route("r2", "r2", {"r2": 10, "r1": 90})
    assert not serving.confirm(activation("night", 2))
    serving.apply(activation("day", 3))
    assert not serving.confirm(activation("day", 3))
    service.route("r3", "r3", {"r3": 10, "r1": 90})
    assert serving.confirm(activation("day", 3))
    serving.apply(activation("night", 4))
    service.route("r4", "r4", {"r4": 100, "r1": 0})
    assert serving.confirm(activation("night", 4))


@pytest.mark.parametrize(
    ("observed", "failure"), [(41, "BlockedByFailedLoad"), (40, "InvalidSpec")]
)
def test_a_failure_is_not_held_against_the_rollback(settings, service, observed, failure):
    serving = target(**settings)
    serving.apply(activation("broken", 2))
    service.report(observed, failure, lastFailureInfo={"message": "no such key"})
    with pytest.raises(Refused, match=f"{failure}: no such key"):
        serving.confirm(activation("broken", 2))
    serving.apply(activation("day", 3))
    assert not serving.confirm(activation("day", 3))
    service.report(42, "UpToDate")
    assert serving.confirm(activation("day", 3))


def test_a_reverted_patch_is_refused(settings, service):
    target(**settings).apply(activation())
    service.patch({"spec": {"predictor": {"model": {"storageUri": "s3://zoo/day"}}}})
    with pytest.raises(Refused, match="GitOps"):
        target(**settings).confirm(activation())


@pytest.mark.parametrize(
    ("change", "problem"),
    [({"name": "other"}, "HTTP 404.*not found"), ({"namespace": "default"}, "HTTP 403.*forbidden")],
)
def test_a_wrong_name_gives_the_servers_reason(settings, change, problem):
    with pytest.raises(Refused, match=problem):
        target(**settings | change).apply(activation())


def test_a_pod_uses_its_service_account_as_it_rotates(
    cluster, token, service, tmp_path, monkeypatch
):
    settings = {"type": "kserve", "name": service.name, "namespace": "serving"}
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    with pytest.raises(ConfigError, match="required outside a Kubernetes pod"):
        target(**settings)

    monkeypatch.setattr(kserve, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", cluster.url.rpartition(":")[2])
    (tmp_path / "ca.crt").write_bytes(cluster.ca_file.read_bytes())
    (tmp_path / "token").write_text("expired")
    serving = target(**settings)
    with pytest.raises(Refused, match="HTTP 401"):
        serving.confirm(activation("day"))
    (tmp_path / "token").write_text(token)
    assert serving.confirm(activation("day"))
