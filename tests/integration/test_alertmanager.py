from datetime import UTC, datetime, timedelta

import pytest

from monitor.domain.errors import Unavailable
from monitor.domain.messages import Event
from tests.support.outgoing import NOON, message, receiver
from tests.support.processes import free_port, free_ports
from tests.support.tools import active_alerts, alertmanager


@pytest.mark.parametrize(
    "since",
    [NOON, datetime.now(UTC) + timedelta(hours=1)],
    ids=["from a backlog", "from a clock that runs ahead"],
)
def test_an_alert_fires_and_resolves_on_every_instance(tmp_path, since):
    segment = '<script>"é"\n{{ .Secret }}'
    alert = {"segment": segment, "since": since, "time": since}
    with alertmanager(tmp_path / "a") as first, alertmanager(tmp_path / "b") as second:
        pager = receiver(type="alertmanager", urls=[first, second], labels={"team": "vision"})
        pager.send(message(**alert))
        pager.send(message(segment=""))
        pager.remind([message(**alert, text="drift is 0.4 now")])
        for url in (first, second):
            [shown] = [each for each in active_alerts(url) if "segment" in each["labels"]]
            assert shown["annotations"]["description"] == "drift is 0.4 now"
            assert shown["labels"] == {
                "alertname": "high-drift",
                "service": "drift-monitor",
                "stream": "cameras",
                "segment": segment,
                "severity": "warning",
                "team": "vision",
            }
        pager.send(message(**alert, event=Event.ALERT_RESOLVED))
        for url in (first, second):
            assert [each["labels"].get("segment") for each in active_alerts(url)] == [None]


def test_a_reminder_reaches_an_instance_that_was_down(tmp_path):
    port = free_port()
    with alertmanager(tmp_path / "a") as first:
        urls = [f"http://127.0.0.1:{port}", first]
        pager = receiver(type="alertmanager", urls=urls, streams=["cameras"])
        pager.send(message())
        with alertmanager(tmp_path / "b", port) as late:
            assert not active_alerts(late)
            pager.remind([message(), message(stream="docks")])
            assert [each["labels"]["stream"] for each in active_alerts(late)] == ["cameras"]


def test_a_message_that_no_instance_heard_is_not_delivered():
    pager = receiver(type="alertmanager", urls=[f"http://127.0.0.1:{p}" for p in free_ports(2)])
    with pytest.raises(Unavailable, match=r"urls\[0\]: .*refused; urls\[1\]: .*refused"):
        pager.send(message())
