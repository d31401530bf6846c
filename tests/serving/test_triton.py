"""Several replicas and lost requests, on stand-ins. tests/integration/ has the real server."""

import json

import pytest
from tritonclient.http import InferenceServerClient

from monitor.config.manifest import ModelEntry
from monitor.domain.errors import Refused, Unavailable
from tests.support.http_stub import HttpStub
from tests.support.outgoing import activation, target
from tests.support.processes import free_port

CONFIG = {"name": "net", "max_batch_size": 8, "version_policy": {"latest": {"num_versions": 1}}}


class Triton(HttpStub):
    """Holds versions 1 to 3 of `net`, and another model that is always ready."""

    def __init__(self, loaded=True):
        super().__init__(self._answer)
        self.config, self.ready = CONFIG, [3] if loaded else []

    @property
    def loads(self):
        return [request for request in self.requests if request.path.endswith("/load")]

    def _answer(self, request):
        match request.method, request.path:
            case "POST", "/v2/repository/index":
                models = [("other", 1)] + [("net", version) for version in self.ready]
                return 200, [{"name": n, "version": str(v), "state": "READY"} for n, v in models]
            case "GET", "/v2/models/net/config" if self.ready:
                return 200, self.config
            case "POST", "/v2/repository/models/net/load":
                override = request.json().get("parameters", {}).get("config")
                return self._load(json.loads(override) if override else CONFIG)
        return 400, {"error": "Request for unknown model"}

    def _load(self, config):
        versions = config["version_policy"].get("specific", {}).get("versions", [3])
        if not set(versions) <= {1, 2, 3}:
            return 400, {"error": "failed to load 'net', no version is available"}
        self.config, self.ready = config, versions
        return (200,)


def triton(*urls, **settings):
    return target(type="triton", urls=urls, model="net", **settings)


def test_every_replica_is_pinned_once_and_keeps_its_config():
    with Triton() as first, Triton(loaded=False) as second:
        servers = triton(first.url, second.url)
        assert not servers.confirm(activation())
        servers.apply(activation())
        servers.apply(activation())
        assert servers.confirm(activation())
        second.ready = [2, 3]  # requests that name no version would go to 3
        assert not servers.confirm(activation())
    assert (
        first.config
        == second.config
        == CONFIG | {"version_policy": {"specific": {"versions": [2]}}}
    )
    assert len(first.loads) == 1


def test_the_load_request_is_the_one_that_nvidias_client_sends():
    with Triton() as server:
        triton(server.url).apply(activation())
        with InferenceServerClient(f"127.0.0.1:{server.port}") as client:
            client.load_model("net", config=json.dumps(server.config))
    ours, theirs = ((request.method, request.path, request.json()) for request in server.loads)
    assert ours == theirs


def test_a_load_that_the_index_does_not_show_yet_must_be_overtaken():
    with Triton() as server:
        server.ready, answer = [1], server.answer
        servers = triton(server.url)
        server.answer = lambda request: (504,) if "load" in request.path else answer(request)
        with pytest.raises(Unavailable, match="504"):
            servers.apply(activation("night"))
        server.answer = answer
        assert not servers.confirm(activation("day"))
        servers.apply(activation("day"))
        assert servers.confirm(activation("day"))
    assert len(server.loads) == 2


def test_a_bad_version_stops_at_the_first_replica():
    with Triton() as first, Triton() as second, pytest.raises(Refused, match="no version is"):
        triton(first.url, second.url).apply(activation("broken"))
    assert not second.requests


def test_a_replica_that_is_down_does_not_keep_the_others_from_a_rollback():
    with Triton() as server, pytest.raises(Unavailable, match=r"urls\[0\]: .*refused"):
        triton(f"http://127.0.0.1:{free_port()}", server.url).apply(activation("day"))
    assert server.ready == [1]


@pytest.mark.parametrize(
    ("serving", "problem"),
    [({"version": "v2"}, "whole number"), ({"version": 2, "name": "other"}, "not of net")],
)
def test_an_entry_that_is_no_version_of_this_model_is_refused(serving, problem):
    with Triton() as server, pytest.raises(Refused, match=problem):
        triton(server.url, entries={"night": ModelEntry(serving=serving)}).apply(activation())
    assert not server.requests
