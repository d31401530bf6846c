from datetime import timedelta

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from monitor.domain.errors import Unavailable
from tests.support.http_stub import HttpStub
from tests.support.outgoing import SIGNING_SECRET, message, receiver


def test_the_reference_library_verifies_an_old_message():
    sent = message(segment="<script>é", details={"value": 0.31})
    with HttpStub() as stub:
        receiver(type="webhook", url=stub.url, secret=SIGNING_SECRET).send(sent)
    [request] = stub.requests
    assert Webhook(SIGNING_SECRET).verify(request.body, dict(request.headers)) == {
        "id": "m-1",
        "type": "alert.firing",
        "timestamp": "2024-05-01T12:00:00.000000Z",
        "data": {
            "stream": "cameras",
            "segment": "<script>é",
            "rule": "high-drift",
            "severity": "warning",
            "since": "2024-05-01T12:00:00.000000Z",
            "title": "high-drift is firing",
            "text": "drift is 0.31, above 0.05",
            "link": None,
            "details": {"value": 0.31},
        },
    }
    with pytest.raises(WebhookVerificationError):
        Webhook(SIGNING_SECRET).verify(request.body + b" ", dict(request.headers))


def test_a_retry_waits_as_asked_and_keeps_the_id():
    answers = iter([(429, b"", {"Retry-After": "30"}), (404,), (204,)])
    with HttpStub(lambda _: next(answers)) as stub:
        hook = receiver(type="webhook", url=stub.url)
        with pytest.raises(Unavailable) as busy:
            hook.send(message())
        with pytest.raises(Unavailable, match="HTTP 404"):
            hook.send(message())
        hook.send(message())
    assert busy.value.retry_after == timedelta(seconds=30)
    assert [request.headers["webhook-id"] for request in stub.requests] == ["m-1"] * 3


def test_an_id_stays_inside_its_header():
    with HttpStub() as stub:
        hook = receiver(type="webhook", url=stub.url, secret=SIGNING_SECRET)
        hook.send(message(id="caméra.1\r\nX-Other: 1"))
    [request] = stub.requests
    assert "X-Other" not in request.headers
    assert Webhook(SIGNING_SECRET).verify(request.body, dict(request.headers))
