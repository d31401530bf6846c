from dataclasses import replace
from datetime import timedelta

import pytest
from pydantic import ValidationError

from monitor.api.guard import MAX_BODY_BYTES
from monitor.config.http import HttpSettings
from monitor.domain.health import LoopKind
from monitor.health.pulses import Health
from tests.support.history import client_of, config_of, context_of

READ, ADMIN = "read-0123456789abcdef", "admin-0123456789abcdef"
GUARDED = {"listen": "0.0.0.0:8650", "tokens": {"read": READ, "admin": ADMIN}}
PIN = "/api/v1/actions/pin"


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


def client_with(database, **http):
    return client_of(context_of(database, config_of(http=http)))


def test_every_route_but_the_probes_needs_its_token(sqlite):
    client = client_with(sqlite, **GUARDED)
    for path, methods in client.get("/api/v1/openapi.json").json()["paths"].items():
        for method in methods:
            url = path.replace("{id}", "1")
            given = ({}, bearer(ADMIN[:-1]), bearer(READ), bearer(ADMIN))
            answers = [client.request(method, url, headers=headers) for headers in given]
            refusals = [a.status_code if a.status_code in (401, 403) else None for a in answers]
            if path in ("/healthz", "/readyz"):
                assert refusals == [None] * 4
            else:
                needs_admin = method == "post" or path.endswith(("examples", "unlabelled"))
                assert refusals == [401, 401, 403 if needs_admin else None, None], path
            assert not any(ADMIN in answer.text or READ in answer.text for answer in answers)


@pytest.mark.parametrize(
    ("http", "token", "is_shown"),
    [
        ({}, None, True),
        ({"show_inputs": "nobody"}, None, False),
        ({"allowed_hosts": ["drift.example.com"]}, None, False),
        ({"listen": "0.0.0.0:8650", "allow_anonymous": True}, None, False),
        ({"listen": "0.0.0.0:8650", "allow_anonymous": True, "show_inputs": "readers"}, None, True),
        (GUARDED, READ, False),
        (GUARDED, ADMIN, True),
        (GUARDED | {"show_inputs": "readers"}, READ, True),
        (GUARDED | {"show_inputs": "nobody"}, ADMIN, False),
    ],
)
def test_nobody_but_an_admin_gains_the_inputs_unasked(sqlite, http, token, is_shown):
    client, headers = client_with(sqlite, **http), bearer(token) if token else {}
    hidden = client.get("/api/v1/about", headers=headers).json()["inputs_hidden"]
    assert (hidden is None) is is_shown
    for path in ("alerts/1/examples", "alerts/1/unlabelled", "windows/1/examples"):
        answer = client.get(f"/api/v1/{path}", headers=headers)
        assert answer.status_code == (404 if is_shown else 403)
        assert is_shown or "show_inputs" in answer.json()["detail"]


def test_a_token_counts_only_as_a_bearer_header(sqlite):
    client = client_with(sqlite, **GUARDED)
    for header, status in ((f"bearer  {READ}", 200), (READ, 401), ("Bearer é".encode(), 401)):
        assert client.get("/metrics", headers={"Authorization": header}).status_code == status
    assert client.get("/metrics", params={"token": READ}).headers["WWW-Authenticate"] == "Bearer"
    for token, may_act in ((READ, False), (ADMIN, True)):
        assert client.get("/api/v1/about", headers=bearer(token)).json()["may_act"] is may_act


def test_the_audit_list_names_the_token_that_acted(sqlite):
    tokens = {"read": {"wall": READ}, "admin": {"ada": ADMIN, "ci": ADMIN[::-1]}}
    named, unnamed = client_with(sqlite, tokens=tokens), client_with(sqlite, **GUARDED)
    named.post(PIN, headers=bearer(ADMIN))
    named.post("/api/v1/actions/unpin", headers=bearer(ADMIN[::-1]))
    unnamed.post(PIN, headers=bearer(ADMIN))
    assert named.post(PIN, headers=bearer(READ)).status_code == 403

    audit = named.get("/api/v1/audit?order=oldest", headers=bearer(READ)).json()["items"]
    client = "API client testclient"
    assert [each["actor"] for each in audit] == [f"ada ({client})", f"ci ({client})", client]
    assert named.get("/api/v1/about", headers=bearer(READ)).json()["caller"] == "wall"


def test_the_dashboard_loads_without_a_token_under_a_strict_policy(sqlite):
    client = client_with(sqlite, **GUARDED)
    page = client.get("/")
    assert (page.status_code, page.headers["Content-Type"]) == (200, "text/html; charset=utf-8")
    assert "default-src 'self'" in page.headers["Content-Security-Policy"]
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]
    for path in ("/docs", "/%2e%2e/app.py", "/%00"):
        assert client.get(path).status_code == 404


def test_probes_tell_only_readers_why_they_fail(sqlite):
    context = context_of(sqlite, config_of(http=GUARDED))
    pulse = context.health.watch("worker", LoopKind.INPUTS)
    client = client_of(context)
    assert (client.get("/healthz").status_code, client.head("/readyz").status_code) == (200, 503)
    assert client.get("/readyz").json() == {"ok": False, "problems": {}}
    assert client.get("/readyz", headers=bearer(READ)).json()["problems"] == {"worker": "starting"}
    pulse.note(None)
    assert client.get("/readyz").status_code == 200

    wedged = Health(timedelta(seconds=-1))
    wedged.watch("worker", LoopKind.INPUTS)
    assert client_of(replace(context, health=wedged)).get("/healthz").status_code == 503


@pytest.mark.parametrize(
    ("headers", "allowed"),
    [
        ({}, True),
        ({"Origin": "http://localhost:8650"}, True),
        ({"Origin": "https://behind-a-proxy.example", "Sec-Fetch-Site": "same-origin"}, True),
        ({"Origin": "https://elsewhere.example"}, False),
        ({"Origin": "http://localhost:3000"}, False),
        ({"Origin": "null"}, False),
        ({"Sec-Fetch-Site": "same-site"}, False),
        ({"Sec-Fetch-Site": "cross-site"}, False),
        ({"Host": "rebound.example:8650", "Origin": "http://rebound.example:8650"}, False),
    ],
)
@pytest.mark.parametrize("http", [{}, {"listen": "0.0.0.0:1", "allow_anonymous": True}])
def test_another_sites_page_cannot_act(sqlite, http, headers, allowed):
    client = client_with(sqlite, **http)
    assert client.post(PIN, headers=headers).status_code == (200 if allowed else 403)
    assert client.get("/api/v1/status").json()["items"][0]["pinned"] is allowed


def test_without_tokens_only_known_host_names_are_served(sqlite):
    client = client_with(sqlite, allowed_hosts=["Drift.example"])
    known = ("localhost", "127.0.0.1:9", "[::1]", "[::1]:8650", "drift.EXAMPLE:443")
    for host in (*known, "rebound.example", "localhost.example", "127.0.0.1.example"):
        status = client.get("/api/v1/status", headers={"Host": host}).status_code
        assert status == (200 if host in known else 403), host
        assert client.get("/healthz", headers={"Host": host}).status_code == 200
    anonymous = client_with(sqlite, listen="0.0.0.0:1", allow_anonymous=True)
    assert anonymous.get("/metrics", headers={"Host": "monitor.svc"}).status_code == 200


def test_a_reload_cannot_lift_the_guard(sqlite):
    configs = [config_of(http=GUARDED)]
    client = client_of(replace(context_of(sqlite), config=lambda: configs[-1]))
    configs.append(config_of())
    assert client.post(PIN).status_code == 401


def test_a_body_past_the_limit_is_refused_declared_or_not(sqlite):
    client = client_with(sqlite)
    largest = b"{}".ljust(MAX_BODY_BYTES)
    assert client.post(PIN, content=largest).status_code == 200
    assert client.post(PIN, content=largest + b" ").status_code == 413
    assert client.post(PIN, content=iter([largest, b" "])).status_code == 413


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"listen": "0.0.0.0:8650"}, "other machines can reach"),
        ({"listen": "[::]:8650"}, "other machines can reach"),
        ({"listen": "monitor.example:8650"}, "other machines can reach"),
        ({"listen": 8650}, "write a host and a port"),
        ({"listen": "http://localhost:8650"}, "write a host and a port"),
        ({"listen": "localhost:70000"}, "write a host and a port"),
        ({"tokens": {}}, "give read and admin"),
        ({"tokens": {"admin": "hunter2"}}, "16 or more"),
        ({"tokens": {"read": ADMIN, "admin": ADMIN + "\n"}}, "is the admin token too"),
        ({"tokens": {"admin": {"ada": ADMIN, "bo": ADMIN}}}, "admin.bo: is the admin.ada token"),
        ({"tokens": {"admin": {"ada": "hunter2"}}}, "16 or more"),
        ({"tokens": {"admin": {}, "read": None}}, "give read and admin"),
        ({**GUARDED, "allow_anonymous": True}, "contradicts tokens"),
        ({"allowed_hosts": ["https://a.example"]}, "without scheme or port"),
    ],
)
def test_unsafe_settings_are_refused_without_quoting_a_token(keys, message):
    with pytest.raises(ValidationError, match=message) as raised:
        HttpSettings(**keys)
    assert not any(secret in str(raised.value) for secret in ("hunter2", ADMIN))
