"""The real Apprise, talking to loopback stand-ins for the services."""

import email
import email.policy
import io
import logging
import socketserver
import threading
from dataclasses import replace

import pytest
from apprise.plugins.pagerduty import PAGERDUTY_API_LOOKUP

from monitor.config.notifiers import AppriseNotifier
from monitor.domain.errors import ConfigError, Unavailable
from monitor.domain.messages import Event
from monitor.notify.apprise import defuse
from tests.support.http_stub import HttpStub
from tests.support.outgoing import message, receiver

SEGMENT = "<script>alert(1)</script> @channel <!here> [click](http://127.0.0.1/)"
LIVE = ("<script", "@channel", "<!here", "](")


@pytest.fixture
def logs(caplog):
    """What reaches the root logger, where the daemon listens. `caplog` hears more than that."""
    caplog.set_level(logging.DEBUG)
    handler = logging.StreamHandler(io.StringIO())
    logging.root.addHandler(handler)
    yield handler.stream
    logging.root.removeHandler(handler)


class Smtp(socketserver.StreamRequestHandler):
    def handle(self):
        self.wfile.write(b"220 ready\r\n")
        for line in self.rfile:
            if line.upper().startswith(b"DATA"):
                self.wfile.write(b"354 go on\r\n")
                data = b"".join(iter(self.rfile.readline, b".\r\n"))
                self.server.mail = email.message_from_bytes(data, policy=email.policy.default)
            self.wfile.write(b"250 ok\r\n")


def test_chat_markup_in_a_segment_stays_text():
    with HttpStub() as stub:
        chat = receiver(type="apprise", url=f"mmost://127.0.0.1:{stub.port}/token")
        chat.send(message(title=f"drift in {SEGMENT}", text=f"segment {SEGMENT}"))
    text = stub.requests[0].json()["text"]
    assert not [markup for markup in LIVE if markup in text]
    assert text.replace("\N{ZERO WIDTH SPACE}", "").count(SEGMENT) == 2


def test_mail_gains_no_header_and_no_tag():
    with socketserver.TCPServer(("127.0.0.1", 0), Smtp) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"mailto://127.0.0.1:{server.server_address[1]}?from=a@example.com&to=b@example.com"
        receiver(type="apprise", url=url).send(message(title="é\r\nX-Other: 1", text=SEGMENT))
    assert server.mail["Subject"] == "é X-Other: 1"
    assert server.mail["X-Other"] is None
    body = server.mail.get_body(("html", "plain")).get_content()
    assert "alert(1)" in body
    assert "<script" not in body


def test_ordinary_text_is_untouched():
    text = "p_value < 0.01 in layer1.0.bn1 [dock_2]\nask ops@example.com"
    assert defuse(text) == text


def test_a_failure_gives_the_status_but_not_the_url(logs):
    logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)  # as the daemon leaves it
    with HttpStub(lambda request: (500, request.path)) as stub:
        chat = receiver(type="apprise", url=f"mmost://127.0.0.1:{stub.port}/s3cret")
        with pytest.raises(Unavailable, match=r"Mattermost .*500") as failure:
            chat.send(message())
    assert "s3cret" not in str(failure.value) + logs.getvalue()


def test_a_silent_service_meets_the_deadline():
    release = threading.Event()
    with HttpStub(lambda _: release.wait(30) and (200,)) as stub:
        chat = receiver(type="apprise", url=f"json://127.0.0.1:{stub.port}", timeout="200ms")
        with pytest.raises(Unavailable, match="no answer within"):
            chat.send(message())
        release.set()


def test_a_service_that_trickles_holds_one_connection_and_delays_no_other():
    release = threading.Event()

    def trickle():
        while not release.wait(0.01):
            yield b" "

    with HttpStub(lambda _: (200, trickle())) as slow, HttpStub() as healthy:
        try:
            chat = receiver(type="apprise", url=f"json://127.0.0.1:{slow.port}", timeout="300ms")
            for _ in range(3):
                with pytest.raises(Unavailable, match="no answer within"):
                    chat.send(message())
            receiver(type="apprise", url=f"json://127.0.0.1:{healthy.port}").send(message())
            assert (len(slow.requests), len(healthy.requests)) == (1, 1)
        finally:
            release.set()


@pytest.fixture
def incidents(monkeypatch):
    """The summaries of the open incidents by key, kept as PagerDuty's Events API does."""
    opened = {}

    def enqueue(request):
        event = request.json()
        key = event.get("dedup_key", len(stub.requests))
        if event["event_action"] == "resolve":
            opened.pop(key, None)
        else:
            opened.setdefault(key, event["payload"]["summary"].splitlines()[0])
        return (202,)

    with HttpStub(enqueue) as stub:
        for region in PAGERDUTY_API_LOOKUP:
            monkeypatch.setitem(PAGERDUTY_API_LOOKUP, region, stub.url)
        yield opened


@pytest.mark.parametrize("options", ["", "?action=map&region=eu"])
def test_a_resolution_ends_its_own_incident_even_after_a_restart(incidents, options):
    url = f"pagerduty://routing@key{options}"
    gate = message(title="gate", segment="gate")
    others = [
        replace(gate, title="yard", segment="yard"),
        replace(gate, title="rule", rule="other"),
        replace(gate, title="stream", stream="other"),
        replace(gate, title="swap", event=Event.SWAP_FAILED),
    ]
    for each in [gate, gate, *others]:
        receiver(type="apprise", url=url).send(each)
    assert list(incidents.values()) == ["gate", "yard", "rule", "stream", "swap"]

    pager = receiver(type="apprise", url=url)
    pager.send(replace(gate, id="m-2", event=Event.ALERT_RESOLVED, title="over"))
    assert list(incidents.values()) == ["yard", "rule", "stream", "swap"]
    pager.send(replace(gate, id="m-3", title="again"))
    assert "again" in incidents.values()


def test_alerts_are_grouped_for_chat_but_not_for_pagerduty():
    assert AppriseNotifier(type="apprise", url="mmost://127.0.0.1/token").grouping
    assert not AppriseNotifier(type="apprise", url=" PagerDuty://routing@key").grouping


def test_a_url_may_name_its_own_incident(incidents):
    receiver(type="apprise", url="pagerduty://routing@key?dedup=ours").send(message())
    assert list(incidents) == ["ours"]


def test_an_unknown_service_is_a_config_error(logs):
    with pytest.raises(ConfigError, match=r"^url: ") as failure:
        receiver(type="apprise", url="nothing://s3cret")
    assert "s3cret" not in str(failure.value) + logs.getvalue()
