"""Stored history, written by the store's own functions, and the API in front of it."""

from datetime import UTC, datetime, timedelta

from fastapi.testclient import TestClient
from prometheus_client import CollectorRegistry

from monitor.api.app import create_app
from monitor.api.context import ApiContext
from monitor.config.manifest import ModelEntry
from monitor.config.root import Config
from monitor.domain.alerts import Alert, AlertState
from monitor.domain.decisions import Candidate
from monitor.domain.errors import Unavailable
from monitor.domain.records import Position, Span
from monitor.domain.signals import Metric, Scores
from monitor.domain.swaps import Evidence, Phase, StreamState, Swap, SwapState, Trigger
from monitor.domain.windows import Origin, Window
from monitor.health.pulses import Health
from monitor.store import alerts, streams, swaps, windows
from monitor.store.charts import rollups

START = datetime(2020, 3, 1, tzinfo=UTC)
STREAM = "cameras"
MIN_SAMPLES = 128
RULE = {"name": "high-drift", "above": 0.05}
ZOO = {
    "day": ModelEntry(factory="nets:build", accuracy=0.9, args={"token": "hub-secret"}),
    "night/v2": ModelEntry(factory="nets:build", weights="/srv/zoo/night.safetensors"),
}


def at(seconds):
    return START + timedelta(seconds=seconds)


def config_of(*names, stream=None, **keys):
    settings = {"source": {"type": "directory", "path": "spool"}, "zoo": "zoo.yaml", "model": "day"}
    settings |= {"rules": [RULE], **(stream or {})}
    return Config.model_validate({"streams": dict.fromkeys(names or [STREAM], settings), **keys})


def context_of(database, config=None):
    config = config or config_of()
    health = Health(timedelta(minutes=5))
    registry = CollectorRegistry()
    return ApiContext(database, lambda: config, lambda _: ZOO, health, registry, _without_source)


def _without_source(stream):
    raise Unavailable("this history was not read from a source")


def client_of(context):
    return TestClient(create_app(context), base_url="http://localhost:8650")


def window(
    second,
    drift=0.01,
    *,
    segment="",
    samples=256,
    model="day",
    stream=STREAM,
    layers=None,
    **signals,
):
    position = Position(0, abs(int(second)))
    layers = {"stem.bn": drift, "head.bn": 0.5} if layers is None else layers
    return Window(
        stream=stream,
        segment=segment,
        origin=Origin(model, f"{model}-version", 0, Metric.WASSERSTEIN, "fingerprint"),
        key=f"{segment}:{second}",
        began=at(second - 1),
        time=at(second),
        samples=samples,
        scores=Scores(drift, layers, signals),
        first=position,
        spans=(Span(position, 0, samples),),
    )


def register(database, stream=STREAM):
    with database.write() as tx:
        streams.register(tx, StreamState(stream, "day", "day-version", 0, START, START))


def store(database, closed, *, evaluate=True):
    """Store one stream's windows and, as the evaluator would, roll them up."""
    stream = closed[0].stream
    register(database, stream)
    with database.write() as tx:
        windows.add(tx, closed)
        while evaluate and (waiting := windows.unevaluated(tx, stream, 200)):
            rollups.add(tx, waiting, MIN_SAMPLES)
            streams.touch_segments(
                tx, stream, {w.segment for w in waiting} - {""}, datetime.now(UTC)
            )
            windows.mark_evaluated(tx, [each.id for each in waiting])


def store_alert(database, second=0, resolved=None, **fields):
    state = AlertState.FIRING if resolved is None else AlertState.RESOLVED
    defaults = {"stream": STREAM, "rule": "high-drift", "segment": "", "state": state}
    defaults |= {"severity": "warning", "time": at(second), "summary": "drift is 0.3"}
    defaults |= {"resolved_at": None if resolved is None else at(resolved)}
    with database.write() as tx:
        return alerts.save(tx, Alert(**defaults | fields))


def store_swap(database, second=0, **fields):
    """A recommendation that awaits approval, unless `fields` say otherwise."""
    candidates = (Candidate("night/v2", "night-version", 0.02), Candidate("day", drift=0.3))
    defaults = {"stream": STREAM, "time": at(second), "trigger": Trigger.RULE, "reason": "fits"}
    defaults |= {"from_model": "day", "from_version": "day-version", "to_model": "night/v2"}
    defaults |= {"to_version": "night-version", "state": SwapState.RECOMMENDED}
    defaults |= {"phase": Phase.APPROVAL, "phase_time": at(second)}
    defaults |= {"evidence": Evidence("drift", samples=256, candidates=candidates)}
    with database.write() as tx:
        return swaps.save(tx, Swap(**defaults | fields))
