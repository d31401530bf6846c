import httpx
import pytest

from monitor.domain.errors import Refused
from tests.support.outgoing import activation, target
from tests.support.processes import free_port
from tests.support.tools import serving, tool

pytestmark = pytest.mark.slow

MODEL = "dock camera & é"


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    """A real MLflow server whose registry holds versions 1 and 2 of one model."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    arguments = [tool("mlflow"), "server", "--workers=1", "--host=127.0.0.1", f"--port={port}"]
    arguments += ["--backend-store-uri=sqlite:///mlflow.db", "--no-serve-artifacts"]
    env = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    with (
        serving(arguments, tmp_path_factory.mktemp("mlflow"), f"{url}/health", env=env),
        httpx.Client(base_url=f"{url}/api/2.0/mlflow", timeout=60) as api,
    ):
        api.post("/registered-models/create", json={"name": MODEL}).raise_for_status()
        for name in ("day", "night"):
            version = {"name": MODEL, "source": f"s3://zoo/{name}"}
            api.post("/model-versions/create", json=version).raise_for_status()
        yield url


def source_of(url, alias):
    query = {"name": MODEL, "alias": alias}
    answer = httpx.get(f"{url}/api/2.0/mlflow/registered-models/alias", params=query)
    return answer.json()["model_version"]["source"]


def test_the_alias_moves_and_moves_back(url):
    registry = target(type="mlflow", url=url, model=MODEL, alias="champion")
    assert not registry.confirm(activation("night"))  # there is no such alias yet
    for swap, other in [("night", "day"), ("night", "day"), ("day", "night")]:
        registry.apply(activation(swap))
        assert source_of(url, "champion") == f"s3://zoo/{swap}"
        assert registry.confirm(activation(swap))
        assert not registry.confirm(activation(other))


def test_an_unknown_version_is_refused_and_the_alias_stays(url):
    registry = target(type="mlflow", url=url, model=MODEL, alias="steady")
    registry.apply(activation("day"))
    with pytest.raises(Refused, match=r"version=9.* not found"):
        registry.apply(activation("broken"))
    assert source_of(url, "steady") == "s3://zoo/day"


def test_a_derived_model_is_registered_once(url):
    weights = "s3://zoo/adapted/day-adapted.safetensors"
    derived = activation("day-adapted", weights=weights, parent="day")
    registry = target(type="mlflow", url=url, model=MODEL, alias="healed")
    assert not registry.confirm(derived)
    for swap in (derived, activation("day"), derived):
        registry.apply(swap)
        assert registry.confirm(derived) == (swap is derived)
    assert source_of(url, "healed") == weights
    versions = httpx.get(f"{url}/api/2.0/mlflow/model-versions/search").json()["model_versions"]
    assert len(versions) == 3
