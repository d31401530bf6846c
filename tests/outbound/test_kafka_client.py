"""What our Kafka clients do before they reach a broker."""

import time
import tomllib
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from pydantic import ValidationError

from monitor.config.stream.sasl import SaslSettings
from monitor.domain.errors import ConfigError, Unavailable
from monitor.outbound.kafka.tokens import TokenCache
from tests.support.http_stub import HttpStub

OAUTH = {"mechanism": "OAUTHBEARER"}
CLIENT = OAUTH | {"client_id": "monitor", "client_secret": "hunter2"}


def test_only_the_kafka_python_series_that_we_patch_can_be_installed():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    requirements = {each.name: each for each in map(Requirement, project["dependencies"])}
    allowed, tested = requirements["kafka-python"].specifier, version("kafka-python")
    major, minor, *_ = map(int, tested.split("."))
    assert tested in allowed
    for later in (f"{major}.{minor + 1}.0.dev0", f"{major}.{minor + 1}.0", f"{major + 1}.0.0"):
        assert not allowed.contains(later, prereleases=True)


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"username": "a"}, ".password: required"),
        (OAUTH, ".token_url: required; add it, or token_provider"),
        ({"keytab": "k"}, ".keytab: does not go with mechanism SCRAM-SHA-512"),
        (CLIENT | {"token_provider": "a:b"}, ".client_id: does not go with token_provider"),
        (OAUTH | {"token_provider": "a.b"}, "module:function"),
        (OAUTH | {"token_provider": "a:b", "extensions": {"a": "\x01"}}, "values of ASCII"),
        ({"mechanism": "gssapi", "password": "hunter2"}, ".password: does not go with"),
    ],
)
def test_keys_must_fit_the_mechanism(keys, problem):
    with pytest.raises(ValidationError, match=problem) as raised:
        SaslSettings(**keys)
    assert "hunter2" not in str(raised.value)


def test_a_token_is_renewed_at_half_its_life_and_outlasts_its_issuer(monkeypatch):
    def token_at(seconds):
        monkeypatch.setattr(time, "time", lambda: 1000 + seconds)
        return tokens.current()

    def answer(request):
        return 200, {"access_token": f"t{len(issuer.requests)}", "expires_in": "100"}

    with HttpStub(answer) as issuer:
        tokens = TokenCache(SaslSettings(**CLIENT, token_url=issuer.url))
        assert [token_at(seconds) for seconds in (0, 49, 51)] == ["t1", "t1", "t2"]
        issuer.answer = lambda request: (503,)
        assert token_at(140) == "t2"
        with pytest.raises(Unavailable, match="HTTP 503"):
            token_at(152)


@pytest.mark.parametrize(
    ("answer", "problem"),
    [
        ((401, {"error": "bad secret hunter2"}), r"HTTP 401.*bad secret \*\*\*; check client_id"),
        ((200, {"id_token": "hunter2"}), "has no access_token"),
        ((200, {"access_token": "hunter2\x01"}), "not one word of ASCII"),
    ],
)
def test_an_issuers_wrong_answer_is_named_without_secrets(answer, problem):
    with (
        HttpStub(lambda request: answer) as issuer,
        pytest.raises(ConfigError, match=problem) as raised,
    ):
        TokenCache(SaslSettings(**CLIENT, token_url=issuer.url)).current()
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("function", "args", "error", "problem"),
    [
        ("absent:token", {}, ConfigError, "cannot import absent:token"),
        ("builtins:dict", {"key": "hunter2"}, ConfigError, "returned a dict"),
        ("uuid:UUID", {"hex": "hunter2"}, Unavailable, "failed: ValueError"),
        ("ipaddress:ip_address", {"address": "hunter2"}, Unavailable, r"'\*\*\*' does not"),
    ],
)
def test_a_failing_function_is_named_without_secrets(function, args, error, problem):
    settings = SaslSettings(**OAUTH, token_provider=function, args=args)
    with pytest.raises(error, match=problem) as raised:
        TokenCache(settings).current()
    assert "hunter2" not in str(raised.value) + repr(settings)
