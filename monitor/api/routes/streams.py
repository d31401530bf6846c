"""How things stand now."""

from contextlib import suppress
from functools import lru_cache
from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Query, Request

from monitor.alerts.sequential import NEUTRAL_P
from monitor.api.access import why_inputs_are_hidden
from monitor.api.context import TheCaller, TheContext
from monitor.api.requests import InStream, ZooQuery
from monitor.api.responses.base import Items
from monitor.api.responses.operations import AboutAnswer, BacklogAnswer
from monitor.api.responses.streams import (
    BaselineAnswer,
    ModelAnswer,
    RuleAnswer,
    SignalAnswer,
    SilenceAnswer,
    StoredBaselineAnswer,
    StreamStatusAnswer,
)
from monitor.api.responses.swaps import SwapAnswer
from monitor.baseline.baseline import Baseline
from monitor.controller.upkeep.baselines import listed
from monitor.domain.errors import MonitorError
from monitor.domain.records import NO_SEGMENT
from monitor.domain.signals import SIGNALS
from monitor.health.facts import baseline_state
from monitor.health.status import stream_status
from monitor.runtime.clock import utc_now
from monitor.store import alerts, baselines, streams, swaps
from monitor.store.charts import listings
from monitor.store.database import Database
from monitor.store.zoo import assignments, quarantines

VERSION = version("bn-drift-monitor")

router = APIRouter(tags=["streams"])


@router.get("/about")
def about(context: TheContext, caller: TheCaller, request: Request) -> AboutAnswer:
    """This replica, and what the caller may do. It answers while the database is down."""
    return AboutAnswer(
        version=VERSION,
        time=utc_now(),
        tokens=request.app.state.http.tokens is not None,
        may_act=caller.may_act,
        inputs_hidden=why_inputs_are_hidden(request.app.state.http, caller),
        caller=caller.name,
        streams=list(context.config().streams),
        problems=context.health.problems(),
    )


@router.get("/status")
def status(context: TheContext, asked: Annotated[InStream, Query()]) -> Items[StreamStatusAnswer]:
    """The named stream at a glance, or every stream."""
    every = context.config().streams.items()
    chosen = every if asked.stream is None else [context.stream(asked.stream)]
    with context.database.read() as tx:
        found = [
            stream_status(tx, name, settings, utc_now(), models=len(context.entries(name)))
            for name, settings in chosen
        ]
    return Items(items=list(map(StreamStatusAnswer.model_validate, found)))


@router.get("/rules")
def rules(context: TheContext, asked: Annotated[InStream, Query()]) -> Items[RuleAnswer]:
    """The rules and their thresholds. Those of `no_data` are in seconds."""
    stream, settings = context.stream(asked.stream)
    with context.database.read() as tx:
        silenced = alerts.silenced(tx, stream, utc_now())
    return Items(
        items=[
            RuleAnswer(
                **vars(rule),
                false_alarms=str(rule.budget) if rule.budget else None,
                judges=rule.judges,
                limit=NEUTRAL_P if rule.threshold is None else rule.threshold,
                silenced_until=silenced.get(rule.name),
            )
            for rule in settings.built_rules
        ]
    )


@router.get("/silences")
def silences(context: TheContext, asked: Annotated[InStream, Query()]) -> Items[SilenceAnswer]:
    """The silences in force, of rules and of built-in alerts."""
    stream, _ = context.stream(asked.stream)
    with context.database.read() as tx:
        found = alerts.silences(tx, stream, utc_now())
    return Items(
        items=[SilenceAnswer(rule=s.rule, segment=s.segment or None, until=s.until) for s in found]
    )


@router.get("/signals")
def signals() -> Items[SignalAnswer]:
    """Every signal that a rule can watch."""
    return Items(
        items=[
            SignalAnswer(name=name, min=spec.scale.range[0], max=spec.scale.range[1], **vars(spec))
            for name, spec in SIGNALS.items()
        ]
    )


@router.get("/zoo")
def zoo(context: TheContext, asked: Annotated[ZooQuery, Query()]) -> Items[ModelAnswer]:
    """The models, in the manifest's order."""
    stream, settings = context.stream(asked.stream)
    with context.database.read() as tx:
        state, quarantined = streams.find(tx, stream), quarantines.of_stream(tx, stream, utc_now())
        catalogue = baselines.catalogue(tx, stream)
        assignment = assignments.of(tx, state) if state else None
        serving = assignment.of(asked.segment) if assignment else None
        if serving and asked.segment is not None:
            arrival = swaps.find(tx, serving.arrival)
            own = quarantines.by_segment(tx, stream, utc_now()).get(asked.segment, {})
            quarantined |= {name: max(end, quarantined.get(name, end)) for name, end in own.items()}
        else:
            arrival = swaps.last_arrival(tx, assignment) if assignment else None
        in_use = baseline_state(tx, stream, state.model, state.fingerprint) if state else None
    models = []
    for name, entry in context.entries(stream).items():
        active = name == (serving.model if serving else settings.model)
        newest = {info.segment: info for info in catalogue if info.model == name}
        is_default = state and name == state.model
        baseline = in_use if is_default and in_use else "current" if newest else "missing"
        accuracy, whole = entry.accuracy, newest.get(NO_SEGMENT)
        if accuracy is None and baseline == "current" and whole and whole.labelled:
            accuracy = _measured_accuracy(context.database, stream, whole.digest)
        model = ModelAnswer(
            name=name,
            active=active,
            version=serving.version if active and serving else None,
            factory=entry.factory,
            weights=entry.weights.name if entry.weights else None,
            accuracy=accuracy,
            classes=entry.class_count,
            baseline=baseline,
            baselines=list(map(BaselineAnswer.model_validate, newest.values())),
            quarantined_until=quarantined.get(name),
            arrival=SwapAnswer.model_validate(arrival)
            if arrival and arrival.to_model == name
            else None,
        )
        models.append(model)
    return Items(items=models)


@lru_cache(maxsize=1024)  # a baseline can take megabytes, and the dashboard asks every few seconds
def _measured_accuracy(database: Database, stream: str, digest: str) -> float | None:
    with database.read() as tx:
        data = baselines.load(tx, stream, digest)
    with suppress(MonitorError):  # the worker reports a damaged baseline
        return Baseline.from_bytes(data or b"").accuracy
    return None


@router.get("/baselines")
def stored_baselines(
    context: TheContext, asked: Annotated[InStream, Query()]
) -> Items[StoredBaselineAnswer]:
    """The current baselines, and the earlier ones that can be restored."""
    stream, _ = context.stream(asked.stream)
    with context.database.read() as tx:
        return Items(items=list(map(StoredBaselineAnswer.model_validate, listed(tx, stream))))


@router.get("/outbox")
def outbox(context: TheContext) -> Items[BacklogAnswer]:
    """The destinations that have messages waiting."""
    with context.database.read() as tx:
        return Items(items=list(map(BacklogAnswer.model_validate, listings.backlogs(tx))))
