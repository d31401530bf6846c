"""Reading an InferenceService's status. The patch is tested in tests/integration/."""

import pytest

from monitor.serving.kserve import STALE_STATUS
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
    with HttpStub(lambda _: (200, service)) as stub:
        kserve = target(type="kserve", url=stub.url, namespace="serving", name="net")
        assert kserve.confirm(activation()) is confirmed
