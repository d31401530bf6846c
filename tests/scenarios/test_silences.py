"""Silences, as an operator uses them."""

import pytest

from tests.support.http_stub import HttpStub


@pytest.fixture
def events(site):
    with HttpStub() as stub:
        site.configure({"notifiers": {"hook": {"type": "webhook", "url": stub.url}}})
        site.run()
        yield lambda: sorted(request.json()["type"] for request in stub.requests)


def test_a_recommendation_waits_for_the_end_of_the_silence(site, events):
    site.configure(swap={"mode": "recommend"})
    site.cli("silence", "high-drift", "--segment", "gate", "--until", "2h")
    site.feed("night", 2, segment="gate")
    site.run()
    assert (site.decisions(), events()) == ([("day", "night", "recommended")], [])
    site.cli("silence", "high-drift", "--segment", "gate", "--until", "now")
    site.run()
    assert events() == ["alert.firing", "swap.recommended"]


def test_no_silence_hides_a_change_of_model(site, events):
    site.cli("silence", "high-drift", "--until", "2h")
    site.feed("night", 2)
    site.run()
    assert events() == ["swap.active"]


def test_silences_are_listed_and_lifted_even_without_a_rule(site):
    site.run()
    site.cli("silence", "swap-failed", "--until", "2h")
    site.cli("silence", "high-drift", "--segment", "gate", "--until", "2h")
    listed = [(each["rule"], each["segment"]) for each in site.json("silences")]
    assert listed == [("high-drift", "gate"), ("swap-failed", None)]
    site.configure(rules=[])
    site.cli("silence", "swap-failed", "--until", "now")
    site.cli("silence", "high-drift", "--until", "now")
    assert site.json("silences") == []


def test_a_run_that_ends_delivers_every_group(site):
    with HttpStub() as stub:
        hook = {"type": "webhook", "url": stub.url}
        site.configure({"notifiers": {"hook": hook}}, swap={"mode": "off"})
        for name in "abcd":
            site.feed("night", 2, segment=name)
            site.feed("clean", 1, segment=name)
        site.run()
    bodies = [request.json() for request in stub.requests]
    assert [body["type"] for body in bodies] == ["alert.firing", "alert.resolved"]
    for body in bodies:
        assert [each["segment"] for each in body["data"]["details"]["alerts"]] == list("abcd")
