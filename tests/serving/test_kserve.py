"""Reading an InferenceService's status. The patch is tested in tests/integration/."""

import pytest

from monitor.serving.kserve_rollout import STALE_STATUS, Rollout
from tests.support.http_stub import HttpStub
from tests.support.outgoing import activation, target


@pytest.mark.parametrize(
    ("ready", "reason", "revisions", "confirmed"),
    [
        ("True", "NewReplicaSetAvailable", (), True),
        ("True", "MinimumReplicasAvailable", (), False),
        ("False", "MinimumReplicasUnavailable", (), False),
        ("False", "ProgressDeadlineExceeded", (), False),
        ("True", None, ("net-2", "net-2"), True),
        ("True", None, ("net-2", "net-1"), False),
        ("Unknown", None, ("net-1", "net-1"), False),
    ],
)
def test_up_to_date_confirms_only_once_the_new_pods_are_ready(ready, reason, revisions, confirmed):
    names = ("latestCreatedRevision", "latestReadyRevision")
    service = {
        "metadata": {"annotations": {STALE_STATUS: "1"}},
        "spec": {"predictor": {"model": {"storageUri": "s3://zoo/night"}}},
        "status": {
            "observedGeneration": 2,
            "modelStatus": {"transitionStatus": "UpToDate"},
            "components": {"predictor": dict(zip(names, revisions, strict=False))},
            "conditions": [
                {"type": "Stopped", "status": "False"},
                {"type": "PredictorReady", "status": ready, "reason": reason},
            ],
        },
    }
    with HttpStub(lambda request: (403,) if "/apps/" in request.path else (200, service)) as stub:
        kserve = target(type="kserve", url=stub.url, namespace="serving", name="net")
        assert kserve.confirm(activation()) is confirmed


@pytest.mark.parametrize(
    ("deployment", "restarts"), [({"kind": "Deployment"}, False), (None, True)]
)
def test_a_transformer_is_restarted_only_if_nothing_else_shows_progress(deployment, restarts):
    service = {"spec": {"predictor": {"model": {}}, "transformer": {"containers": [{}]}}}
    patch = Rollout(service, deployment).patch("s3://zoo/night", 2)
    assert ("annotations" in patch["metadata"]) is restarts


@pytest.mark.parametrize(("percent", "complete"), [(20, False), (0, True)])
def test_a_canary_deployment_of_another_model_holds_the_swap_back(percent, complete):
    canary = {"trafficPercent": percent, "predictor": {"model": {"storageUri": "s3://zoo/fog"}}}
    service = {
        "spec": {"predictor": {"model": {"storageUri": "s3://zoo/night"}}, "canary": [canary]},
        "status": {"modelStatus": {"transitionStatus": "UpToDate"}},
    }
    assert Rollout(service).is_complete() is complete
