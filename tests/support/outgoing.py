"""Messages, activations and the adapters that carry them, built from plain values."""

from dataclasses import replace
from datetime import UTC, datetime

from pydantic import TypeAdapter

from monitor.config.manifest import ModelEntry
from monitor.config.notifiers import NotifierSettings
from monitor.config.stream.targets import PublishSettings, TargetSettings
from monitor.domain.decisions import Activation, SegmentRoute
from monitor.domain.messages import Event, Message
from monitor.notify.receivers import open_receiver
from monitor.serving.publishers import open_publisher
from monitor.serving.targets import open_target

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC)
SIGNING_SECRET = "whsec_" + "dGVzdC1vbmx5" * 3

ENTRIES = {
    "day": ModelEntry(serving={"uri": "s3://zoo/day", "version": 1}),
    "night": ModelEntry(serving={"uri": "s3://zoo/night", "version": 2}),
    "broken": ModelEntry(serving={"uri": "s3://zoo/broken", "version": 9}),
    "unlisted": ModelEntry(),
}


def message(**changes):
    title, text = "high-drift is firing", "drift is 0.31, above 0.05"
    firing = Message("m-1", Event.ALERT_FIRING, NOON, "cameras", title, text, rule="high-drift")
    return replace(firing, **{"since": NOON, **changes})


def activation(model="night", generation=2, **changes):
    swap = Activation("cameras", generation, model, f"{model}-sha", f"/zoo/{model}.pt", NOON)
    return replace(swap, **changes)


def route(model, *segments, **changes):
    return replace(SegmentRoute(model, f"{model}-sha", f"/zoo/{model}.pt", segments), **changes)


def fleet(count=10_000):
    return tuple(f"site-{number // 100}/kamera-{number}-süd" for number in range(count))


def receiver(**settings):
    return open_receiver(TypeAdapter(NotifierSettings).validate_python(settings))


def publisher(**settings):
    return open_publisher(TypeAdapter(PublishSettings).validate_python(settings))


def target(entries=ENTRIES, **settings):
    return open_target(TypeAdapter(TargetSettings).validate_python(settings), entries)
