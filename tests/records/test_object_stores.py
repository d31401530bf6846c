"""Whose fault a failed read is, and that every read ends. s3fs talks to a stub on loopback."""

import json
import os
import time
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest

from monitor.config.stream.records import DecodeSettings
from monitor.domain.errors import BadRecord, Cause, Unavailable
from monitor.domain.records import Position, Record
from monitor.records.decoder import Decoder
from tests.support.http_stub import HttpStub
from tests.support.processes import wait_until
from tests.support.records import npy

INPUTS = np.ones((2, 3), np.float32)
DENIED = "User: monitor is not authorized to perform: s3:{} on resource: frames"


@pytest.fixture(scope="module")
def server():
    with HttpStub() as stub:
        yield stub


@pytest.fixture
def store(server, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_") or "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    server.answer = whole
    return server


def reader(store, scheme, timeout="1m", **settings):
    """A function from an object's name to its inputs."""
    prefix, options = f"{store.url}/frames/", {}
    if scheme == "s3":
        prefix = "s3://frames/"
        options = {"endpoint_url": store.url, "key": "id", "secret": "hush", "token": "hush"}
    objects = {"allow": [prefix], "options": options, "timeout": timeout}
    decoder = Decoder(DecodeSettings(objects=objects, **settings))

    def read(name="a.npy"):
        value = json.dumps({"uri": prefix + name}).encode()
        return decoder.decode(Record(Position(0, 0), datetime.now(UTC), value)).inputs

    return read


def sized(status, body):
    return status, body, {"Content-Length": str(len(body))}


def whole(request):
    return sized(200, npy(INPUTS))


def refusing(status, code, message="Refused"):
    body = f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode()
    return lambda request: sized(status, b"" if request.method == "HEAD" else body)


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize(
    ("status", "code"),
    [(400, "ExpiredToken"), (400, "InvalidToken"), (403, "InvalidAccessKeyId")],
)
def test_a_refused_login_is_an_outage_and_loses_nothing(store, scheme, status, code):
    read = reader(store, scheme)
    store.answer = refusing(status, code, "the token is hush")
    with pytest.raises(Unavailable, match=code) as raised:
        read()
    assert "hush" not in str(raised.value)
    store.answer = whole
    assert np.array_equal(read(), INPUTS)


@pytest.mark.parametrize("scheme", ["s3", "http"])
@pytest.mark.parametrize(
    "answer",
    [(404, "NoSuchKey"), (403, "AccessDenied"), (403, "AccessDenied", DENIED.format("ListBucket"))],
)
def test_a_missing_object_is_rejected_even_if_it_answers_403(store, scheme, answer):
    store.answer = refusing(*answer)
    with pytest.raises(BadRecord) as raised:
        reader(store, scheme)()
    assert raised.value.cause is Cause.MISSING_OBJECT


@pytest.mark.parametrize(
    "answer", [(404, "NoSuchBucket"), (403, "AccessDenied", DENIED.format("GetObject"))]
)
def test_a_bucket_that_is_gone_or_closed_is_an_outage(store, answer):
    store.answer = refusing(*answer)
    with pytest.raises(Unavailable, match=answer[1]):
        reader(store, "s3")()


def test_a_signed_url_that_has_expired_costs_only_its_record(store):
    store.answer = refusing(400, "ExpiredToken")
    with pytest.raises(BadRecord, match="HTTP 400"):
        reader(store, "http")("a.npy?X-Amz-Signature=1")


def test_s3_is_asked_for_no_more_than_a_record_may_hold(store):
    read = reader(store, "s3", max_size=1024)
    store.answer = lambda request: sized(206, bytes(1025))
    with pytest.raises(BadRecord, match="over the limit"):
        read()
    assert store.requests[-1].headers["Range"] == "bytes=0-1024"
    store.answer = refusing(416, "InvalidRange")
    with pytest.raises(BadRecord, match="empty"):
        read()


@pytest.mark.parametrize("scheme", ["s3", "http"])
def test_a_trickle_ends_at_the_deadline_and_the_next_read_works(store, scheme):
    def trickle():
        while True:
            time.sleep(0.02)
            yield b"\0"

    def is_read():
        with suppress(Unavailable):
            return np.array_equal(read(), INPUTS)

    read = reader(store, scheme, timeout="0.5s")
    wait_until(is_read, "the first read, which imports the client")
    store.answer = lambda request: (200, trickle(), {"Content-Length": "1000000"})
    with pytest.raises(Unavailable, match=r"no answer within|Timeout"):
        read()
    store.answer = whole
    wait_until(is_read, "a read after the trickle")
