"""OAuth and Kerberos logins, against a real broker and a real KDC."""

import base64
import json
import logging
import signal
import time
import uuid
from contextlib import closing
from urllib.parse import parse_qs

import pytest
import torch

from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import KafkaSourceSettings
from monitor.domain.errors import ConfigError, Unavailable
from monitor.follower.feeds import open_feed
from monitor.probe import attach
from monitor.sources.opening import check_source, open_archive, open_source
from monitor.sources.senders import open_sender
from tests.sources.kafka.kdc import Kdc
from tests.sources.worker import Worker
from tests.support.http_stub import HttpStub
from tests.support.outgoing import activation, message, publisher, receiver
from tests.support.processes import wait_until

DEFAULTS = DecodeSettings()
SECRET = "s3cr3t+/="


def jwt(life=3600, scope="kafka"):
    claims = {"sub": "monitor", "scope": scope, "iat": time.time() - 1, "exp": time.time() + life}
    parts = (json.dumps(part).encode() for part in ({"alg": "none"}, claims))
    return "".join(base64.urlsafe_b64encode(part).decode().rstrip("=") + "." for part in parts)


def grant(life=3600, scope="kafka"):
    return lambda request: (200, {"access_token": jwt(life, scope), "expires_in": life})


@pytest.fixture
def issuer():
    with HttpStub(grant()) as stub:
        stub.sasl = {
            "mechanism": "OAUTHBEARER",
            "token_url": f"{stub.url}/{uuid.uuid4()}/token",
            "client_id": "monitor",
            "client_secret": SECRET,
            "scope": "kafka",
            "extensions": {"logicalCluster": "lkc-1"},
        }
        yield stub


@pytest.fixture(scope="session")
def kdc(kafka, tmp_path_factory):
    with Kdc(tmp_path_factory.mktemp("kdc")) as kdc, pytest.MonkeyPatch.context() as patch:
        for name, value in kdc.environment.items():
            patch.setenv(name, value)
        kdc.add("kafka/127.0.0.1", kafka.keytab)
        yield kdc


@pytest.fixture
def source(kafka):
    topic = kafka.create_topic()

    def settings(folder=None, **sasl):
        keys = {"type": "kafka", "bootstrap_servers": kafka.managed, "topic": topic, "sasl": sasl}
        return KafkaSourceSettings.model_validate(keys, context=folder and {"folder": folder})

    return settings


def send(settings, value):
    with closing(open_sender(settings, DEFAULTS)) as sender:
        sender.send(value, name="a.npy")
        sender.flush()


def reading(settings):
    return closing(open_source(settings.topic, settings, DEFAULTS, lambda: True))


def use_every_client(kafka, source, sasl):
    settings = source(**sasl)
    keys = {"type": "kafka", "bootstrap_servers": kafka.managed, "sasl": sasl}
    send(settings, b"sent")
    with closing(receiver(**keys, topic=settings.topic)) as notifier:
        notifier.send(message())
    with attach(
        network := torch.nn.BatchNorm1d(2).eval(), keys | {"topic": settings.topic}
    ) as probe:
        network(torch.rand(4, 2))
        probe.flush()
    with reading(settings) as opened:
        first, _notification, _moments = Worker(opened).drain().records
    with closing(open_archive(settings, DEFAULTS)) as archive:
        assert [record.value for record in archive.read([first.position])] == [b"sent"]
    swaps = keys | {"topic": f"swaps-{settings.topic}"}
    publisher(**swaps).publish(activation("night", 2))
    with closing(open_feed(swaps)) as feed:
        assert feed.read("cameras") == activation("night", 2)


def test_every_client_shares_one_token_and_logs_no_secret(kafka, source, issuer, caplog):
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "kafka")  # a daemon that ran in this process has silenced it
    use_every_client(kafka, source, issuer.sasl)

    (request,) = issuer.requests
    login = base64.b64decode(request.headers["Authorization"].removeprefix("Basic "))
    assert login == b"monitor:s3cr3t%2B%2F%3D"
    form = parse_qs(request.body.decode())
    assert form == {"grant_type": ["client_credentials"], "scope": ["kafka"]}
    assert "Authenticated via SASL" in caplog.text
    assert jwt().split(".")[0] not in caplog.text
    assert "s3cr3t" not in caplog.text


def test_a_reader_outlives_its_tokens_and_names_an_issuer_that_is_down(source, issuer):
    issuer.answer = grant(life=3)
    settings = source(**issuer.sasl)
    with reading(settings) as opened:
        reader = Worker(opened).drain()
        expired = time.monotonic() + 4
        reader.run_until(lambda: time.monotonic() > expired)
        send(settings, b"later")
        reader.run_until(lambda: reader.values == [b"later"])

        issuer.answer = lambda request: (503,)
        with pytest.raises(Unavailable):
            reader.run_until(lambda: False)
        with pytest.raises(Unavailable, match=r"sasl\.token_url: HTTP 503"):
            reader.step()

        issuer.answer = grant()
        send(settings, b"back")
        reader.run_until(lambda: reader.values == [b"later", b"back"])


def test_a_refused_token_is_named_and_not_used_again(source, issuer):
    issuer.answer = grant(scope="other")
    with pytest.raises(ConfigError, match="refused the login; check the token's"):
        check_source(source(**issuer.sasl))
    issuer.answer = grant()
    assert "1 partition" in check_source(source(**issuer.sasl))


def test_a_function_beside_the_config_gives_tokens_as_amazons_signer_does(source, tmp_path):
    (tmp_path / "msk_signer.py").write_text(
        "import time\n"
        "class Provider:\n"
        "    def generate(region):\n"
        f"        return {{'eu-west-1': {jwt()!r}}}[region], int(1000 * time.time()) + 900_000\n"
    )
    sasl = {"token_provider": "msk_signer:Provider.generate", "args": {"region": "eu-west-1"}}
    assert "1 partition" in check_source(source(tmp_path, mechanism="oauthbearer", **sasl))


def test_every_client_logs_in_with_a_keytab(kafka, source, kdc):
    sasl = {"mechanism": "GSSAPI", "principal": "monitor", "keytab": str(kdc.add("monitor"))}
    use_every_client(kafka, source, sasl)


def test_a_keytab_renews_an_expired_ticket(source, kdc):
    settings = source(mechanism="GSSAPI", keytab=kdc.add("brief", life="2s"))
    check_source(settings)
    expired = time.monotonic() + 2.5
    wait_until(lambda: time.monotonic() > expired, "the ticket to expire")
    assert "1 partition" in check_source(settings)


def test_kerberos_says_what_is_wrong(source, kdc):
    keytab = kdc.add("checked")
    for sasl, problem in [
        ({}, "run kinit"),
        ({"keytab": "absent"}, "cannot read .*absent"),
        ({"keytab": keytab, "principal": "other"}, "check sasl.keytab and sasl.principal"),
        ({"keytab": keytab, "service_name": "typo"}, "not found in Kerberos database"),
    ]:
        with pytest.raises(ConfigError, match=problem):
            check_source(source(mechanism="GSSAPI", **sasl))
    kdc.kinit("person")
    assert "1 partition" in check_source(source(mechanism="GSSAPI"))

    kdc.process.send_signal(signal.SIGSTOP)
    try:
        with pytest.raises(Unavailable, match="KDC: no answer within"):
            check_source(source(mechanism="GSSAPI", keytab=keytab))
    finally:
        kdc.process.send_signal(signal.SIGCONT)
