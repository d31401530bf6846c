"""Every TLS client against a private authority that only Python 3.13 refuses."""

import ssl
import subprocess
import sys

import pytest

from monitor.domain.errors import MonitorError
from tests.support.http_stub import HttpStub
from tests.support.outgoing import activation, message, receiver, target


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The authority lacks a key usage, as OpenSSL's default config leaves it."""
    folder = tmp_path_factory.mktemp("tls")
    new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    for options in (
        "-subj /CN=authority -out ca.crt -keyout ca.key",
        "-subj /CN=other -out other.crt -keyout other.key",
        "-subj /CN=server -out tls.crt -keyout tls.key -CA ca.crt -CAkey ca.key "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
    ):
        subprocess.run(f"{new} {options}".split(), cwd=folder, check=True, capture_output=True)
    return folder


@pytest.fixture
def server(folder, monkeypatch):
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(folder / "ca.crt"))
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with HttpStub(tls=tls) as stub:
        yield stub


@pytest.fixture
def strict(monkeypatch):
    """Make an older Python verify as 3.13 does."""
    load = ssl.SSLContext.load_verify_locations

    def load_strictly(context, *arguments, **options):
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        load(context, *arguments, **options)

    if sys.version_info < (3, 13):
        monkeypatch.setattr(ssl.SSLContext, "load_verify_locations", load_strictly)


def webhook(address, ca_file):
    receiver(type="webhook", url=f"https://{address}/s3cret", ca_file=ca_file).send(message())


def serving(address, ca_file):
    target(type="http", url=f"https://{address}/s3cret", ca_file=ca_file).apply(activation())


def apprise(address, _):
    receiver(type="apprise", url=f"jsons://{address}/s3cret").send(message())


def kafka(address, ca_file):
    brokers = {"bootstrap_servers": [address], "tls": {"ca_file": ca_file}}
    receiver(type="kafka", topic="alerts", **brokers).send(message())


CLIENTS = [webhook, serving, apprise, kafka]


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("client", CLIENTS)
def test_a_refusal_by_the_strict_checks_says_so(client, server, folder):
    with pytest.raises(MonitorError, match=r"key usage extension; Python 3\.13") as refusal:
        client(f"127.0.0.1:{server.port}", folder / "ca.crt")
    assert "s3cret" not in str(refusal.value)


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("client", CLIENTS)
def test_another_refusal_does_not_blame_python(client, server, folder, monkeypatch):
    for variable in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        monkeypatch.setenv(variable, str(folder / "other.crt"))
    with pytest.raises(MonitorError, match="unable to get local issuer") as refusal:
        client(f"127.0.0.1:{server.port}", folder / "other.crt")
    assert "Python" not in str(refusal.value)
