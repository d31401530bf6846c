import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
from standardwebhooks import Webhook

from monitor.domain.errors import Refused, Unavailable
from tests.support.http_stub import HttpStub
from tests.support.outgoing import SIGNING_SECRET, activation, route, target
from tests.support.processes import wait_until


def test_a_repeated_apply_is_signed_and_keeps_its_id():
    with HttpStub() as stub:
        hook = target(type="http", url=stub.url, secret=SIGNING_SECRET)
        for swap in (activation(), activation(), activation("day", 3)):
            hook.apply(swap)
        assert hook.confirm(swap)
    first, again, other = stub.requests
    body = Webhook(SIGNING_SECRET).verify(first.body, dict(first.headers))
    assert (body["model"], body["generation"]) == ("night", 2)
    assert body["serving"] == {"uri": "s3://zoo/night", "version": "2", "name": None}
    assert first.headers["webhook-id"] == again.headers["webhook-id"] != other.headers["webhook-id"]


@pytest.mark.parametrize(
    ("served", "confirmed"),
    [
        ({"version": "night-sha"}, True),
        ({"model": "night"}, True),
        ({"model": "night", "version": "an-older-sha"}, False),
        ({"model": "day"}, False),
        ({}, False),
        (["night"], False),
    ],
)
def test_confirm_asks_what_is_served(served, confirmed):
    with HttpStub(lambda _: (200, served)) as stub:
        hook = target(type="http", url=stub.url, confirm_url=f"{stub.url}/model")
        assert hook.confirm(activation()) is confirmed


def test_a_refusal_carries_the_servers_reason():
    with (
        HttpStub(lambda _: (422, {"detail": "no such weights"})) as stub,
        pytest.raises(Refused, match=r"HTTP 422.*no such weights"),
    ):
        target(type="http", url=stub.url).apply(activation())


def test_a_model_that_left_the_zoo_is_refused_unsent():
    with HttpStub() as stub, pytest.raises(Refused, match="no longer in the zoo"):
        target(type="http", url=stub.url).apply(activation("dusk"))
    assert not stub.requests


def test_closing_interrupts_an_apply():
    release = threading.Event()
    with HttpStub(lambda _: release.wait() and (200,)) as stub, ThreadPoolExecutor() as pool:
        hook = target(type="http", url=stub.url)
        call = pool.submit(hook.apply, activation())
        wait_until(lambda: stub.requests, "the request")
        hook.close()
        with pytest.raises(Unavailable, match="called off"):
            call.result()
        release.set()


FOR_DOOR = activation("day", exceptions=(route("night", "door"),), segments=("door",))


@pytest.mark.parametrize(
    ("served", "confirmed"),
    [
        ({"door": "night"}, True),
        ({"door": "night-sha", "till": "day"}, True),
        ({}, False),
        ({"door": "day"}, False),
        ({"door": "night", "till": "night"}, False),
    ],
)
def test_a_hook_is_told_the_segments_and_shows_how_it_routes(served, confirmed):
    with HttpStub(lambda _: (200, {"model": "day", "segment_models": served})) as stub:
        hook = target(type="http", url=stub.url, confirm_url=stub.url)
        hook.apply(FOR_DOOR)
        assert hook.confirm(FOR_DOOR) is confirmed
        assert hook.confirm(activation("day")) is (set(served.values()) <= {"day"})
    body = stub.requests[0].json()
    (own,) = body["exceptions"]
    assert (body["model"], body["segments"], own["segments"]) == ("day", ["door"], ["door"])
    assert (own["model"], own["serving"]["uri"]) == ("night", "s3://zoo/night")


def test_a_hook_that_only_repeats_the_swap_is_told_what_to_do():
    with HttpStub(lambda _: (200, stub.requests[0].json())) as stub:
        hook = target(type="http", url=stub.url, confirm_url=stub.url)
        with pytest.raises(Refused, match=r"confirm_url should answer.*segment_models"):
            hook.apply(FOR_DOOR)
        assert not hook.confirm(FOR_DOOR)


def test_a_segments_model_that_left_the_zoo_holds_up_no_other_swap():
    with HttpStub() as stub:
        swap = replace(FOR_DOOR, exceptions=(replace(FOR_DOOR.exceptions[0], model="gone"),))
        target(type="http", url=stub.url).apply(swap)
    assert [own["model"] for own in stub.requests[0].json()["exceptions"]] == ["gone"]
