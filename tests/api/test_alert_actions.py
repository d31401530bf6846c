"""Silences, retiring and baselines, through the API."""

from datetime import UTC, datetime, timedelta

import pytest

from monitor.store import baselines, segments, streams
from tests.support.history import STREAM, at, client_of, context_of

ODD = "<b>/=1+1 & 'é'"


@pytest.fixture
def api(sqlite):
    return client_of(context_of(sqlite))


def act(api, action, **body):
    return api.post(f"/api/v1/actions/{action}", json=body).status_code


def items(api, route):
    return api.get(f"/api/v1/{route}").json()["items"]


def test_a_silence_of_a_built_in_alert_on_one_segment_is_listed_and_lifted(api):
    which = {"rule": "segment-stopped", "segment": ODD}
    assert act(api, "silence", **which, until="2h") == 200
    (listed,) = items(api, "silences")
    left = datetime.fromisoformat(listed.pop("until")) - datetime.now(UTC)
    assert (listed, round(left / timedelta(hours=1))) == (which, 2)
    assert items(api, "status")[0]["silenced"] == {}
    assert act(api, "silence", **which, until="0s") == 200
    assert items(api, "silences") == []
    assert [each["arguments"].get("lifted") for each in items(api, "audit")] == [True, None]


def test_one_unknown_segment_retires_none(api, sqlite):
    with sqlite.write() as tx:
        streams.touch_segments(tx, STREAM, ["gate", ODD], at(0))
    assert act(api, "retire", segments=["gate", "gaet"]) == 404
    assert act(api, "retire", segments=[]) == 422
    assert act(api, "retire", segments=[ODD, ODD]) == 200
    with sqlite.read() as tx:
        assert segments.outgoing(tx, STREAM, at(0)) == [ODD]


def test_an_earlier_baseline_is_restored(api, sqlite):
    with sqlite.write() as tx:
        streams.update(tx, STREAM, fingerprint="new")
        for second, fingerprint in enumerate(["old", "new", "new"]):
            info = baselines.BaselineInfo("day", fingerprint, "", at(second), 9, False, f"{second}")
            baselines.save(tx, STREAM, info, b"")
    found = items(api, "baselines")
    assert [each["stale"] for each in found] == [True, False, False]
    assert act(api, "restore-baseline", baseline="missing") == 404
    assert act(api, "restore-baseline", baseline=found[1]["id"]) == 200
    assert [each["state"] for each in items(api, "baselines")] == ["current", "current", "earlier"]
