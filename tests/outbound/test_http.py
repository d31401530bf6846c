import base64
import itertools
import logging
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from pydantic import SecretStr

from monitor.config.endpoints import HttpAccess
from monitor.domain.errors import Refused, Unavailable
from monitor.outbound.http import MAX_RESPONSE_BYTES, Endpoint, parse_retry_after
from tests.support.http_stub import HttpStub
from tests.support.kubernetes import self_signed
from tests.support.outgoing import NOON
from tests.support.processes import free_port


def endpoint(url, seconds=30, **access):
    return Endpoint(SecretStr(url), HttpAccess(**access), timedelta(seconds=seconds))


@pytest.mark.parametrize(
    ("status", "failure"),
    [(400, Refused), (403, Refused), (404, Refused)]
    + [(status, Unavailable) for status in (408, 409, 429, 500, 503)],
)
def test_a_status_says_whether_to_try_again(status, failure):
    with HttpStub(lambda _: (status,)) as stub, pytest.raises(failure, match=f"HTTP {status}"):
        endpoint(stub.url).request("GET")


def test_a_redirect_is_not_followed():
    with (
        HttpStub(lambda _: (307, b"", {"Location": "/moved"})) as stub,
        pytest.raises(Refused, match="use the final URL"),
    ):
        endpoint(stub.url).request("POST", body=b"{}")
    assert len(stub.requests) == 1


def test_an_answer_that_trickles_for_ever_meets_the_deadline():
    def trickle():
        while True:
            yield b" "
            time.sleep(0.02)

    with (
        HttpStub(lambda _: (200, trickle())) as stub,
        pytest.raises(Unavailable, match=r"no answer within 0\.3s"),
    ):
        endpoint(stub.url, seconds=0.3).request("GET")


@pytest.mark.parametrize(
    ("scheme", "opening"),
    [("http", b"HTTP/1.1 200 OK\r\nX-Long: "), ("https", b"\x16\x03\x03\x40\x00")],
    ids=["headers", "handshake"],
)
def test_a_trickle_before_the_body_meets_the_deadline_and_leaves_no_socket(scheme, opening):
    def trickle():
        with listener.accept()[0] as client:
            client.sendall(opening)
            for _ in range(1000):
                client.sendall(b"x")
                time.sleep(0.02)

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(30)
        server = pool.submit(trickle)
        with pytest.raises(Unavailable, match="no answer within"):
            endpoint(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", 0.5).request("GET")
    assert isinstance(server.exception(), ConnectionError)  # the client hung up


def test_an_endless_answer_is_cut_off():
    with HttpStub(lambda _: (200, itertools.repeat(b"x" * 65536))) as stub:
        assert len(endpoint(stub.url).request("GET").body) < 2 * MAX_RESPONSE_BYTES


def test_no_secret_reaches_an_error_or_a_log(caplog):
    def echo(request):
        keys = request.headers["X-Key"], request.headers["Authorization"]
        return 403, {"message": f"no hook {request.path} for {keys}"}

    caplog.set_level(logging.DEBUG)
    with HttpStub(echo) as stub, pytest.raises(Refused, match="no hook") as refusal:
        endpoint(
            f"http://user:s3cret-a@127.0.0.1:{stub.port}/hooks/s3cret-b?key=s3cret%2Dc",
            headers={"X-Key": "Bearer s3cret-d"},
        ).request("GET")
    basic = base64.b64encode(b"user:s3cret-a").decode()
    assert stub.requests[0].headers["Authorization"] == f"Basic {basic}"
    for secret in ("s3cret", basic):
        assert secret not in str(refusal.value) + caplog.text


def test_each_part_of_a_header_is_masked():
    headers = {"Cookie": "a=s3cret-a; b=s3cret-b; c=1", "Authorization": "Bearer s3cret-c"}
    with (
        HttpStub(lambda _: (403, {"error": "Bearer s3cret-a or s3cret-b has expired"})) as stub,
        pytest.raises(Refused, match=r"Bearer \*\*\* or \*\*\* has expired$"),
    ):
        endpoint(stub.url, headers=headers).request("GET")


def test_a_servers_reason_can_always_be_stored_and_printed():
    with (
        HttpStub(lambda _: (400, {"error": "nö\ud800such\x9b\u202e\nmodel"})) as stub,
        pytest.raises(Refused, match=r": nö such model$"),
    ):
        endpoint(stub.url).request("GET")


def test_an_unusable_proxy_is_an_outage_that_does_not_show_it(monkeypatch):
    with HttpStub() as stub:
        monkeypatch.setenv("https_proxy", f"ftp://s3cret@127.0.0.1:{stub.port}")
        monkeypatch.setenv("no_proxy", "")
        with pytest.raises(Unavailable, match="HTTPS_PROXY") as outage:
            endpoint(stub.url).request("GET")
    assert "s3cret" not in str(outage.value)


def test_a_closed_port_is_an_outage():
    with pytest.raises(Unavailable, match=r"^the request failed: connection refused$"):
        endpoint(f"http://127.0.0.1:{free_port()}/s3cret").request("GET")


def test_a_path_goes_under_the_urls_own_and_keeps_its_query():
    with HttpStub() as stub:
        endpoint(f"{stub.url}/prefix/?key=1").request("GET", "/api", query={"name": "a&b"})
    assert stub.requests[0].path == "/prefix/api?key=1&name=a%26b"


def test_a_private_authority_is_trusted_only_when_named(tmp_path):
    certificate, key = self_signed(tmp_path)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(certificate, key)
    with HttpStub(lambda _: (200, [1]), tls=tls) as stub:
        assert endpoint(stub.url, ca_file=certificate).request("GET").json() == [1]
        with pytest.raises(Unavailable, match="certificate verify failed"):
            endpoint(stub.url).request("GET")
        with pytest.raises(Unavailable, match=r"ca_file .*No such file"):
            endpoint(stub.url, ca_file=tmp_path / "none").request("GET")


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("7", 7),
        ("Wed, 01 May 2024 12:02:00 GMT", 120),
        ("Wed, 01 May 2024 11:00:00 GMT", 0),
        ("9" * 400, 3600),
        ("soon", None),
        ("²", None),
        ("", None),
    ],
)
def test_retry_after(header, seconds):
    wait = parse_retry_after(header, NOON)
    assert wait == (None if seconds is None else timedelta(seconds=seconds))
