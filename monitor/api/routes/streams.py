"""How things stand now."""

from importlib.metadata import version
from typing import Annotated

from fastapi import APIRouter, Query, Request

from monitor.api.context import TheCaller, TheContext
from monitor.api.requests import InStream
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
from monitor.controller.upkeep.baselines import listed
from monitor.domain.signals import SIGNALS
from monitor.health.facts import baseline_state
from monitor.health.status import stream_status
from monitor.runtime.clock import utc_now
from monitor.store import alerts, baselines, streams
from monitor.store.charts import listings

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
        found = [stream_status(tx, name, settings, utc_now()) for name, settings in chosen]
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
def zoo(context: TheContext, asked: Annotated[InStream, Query()]) -> Items[ModelAnswer]:
    """The models, in the manifest's order."""
    stream, settings = context.stream(asked.stream)
    models = []
    with context.database.read() as tx:
        state, quarantined = streams.find(tx, stream), streams.quarantined(tx, stream, utc_now())
        catalogue = baselines.catalogue(tx, stream)
        for name, entry in context.entries(stream).items():
            active = name == (state.model if state else settings.model)
            loaded = state if active else None
            newest = {info.segment: info for info in catalogue if info.model == name}
            model = ModelAnswer(
                name=name,
                active=active,
                version=loaded.version if loaded else None,
                factory=entry.factory,
                weights=entry.weights.name if entry.weights else None,
                accuracy=entry.accuracy,
                classes=entry.class_count,
                baseline=(
                    baseline_state(tx, stream, name, loaded.fingerprint)
                    if loaded
                    else "current"
                    if newest
                    else "missing"
                ),
                baselines=list(map(BaselineAnswer.model_validate, newest.values())),
                quarantined_until=quarantined.get(name),
            )
            models.append(model)
    return Items(items=models)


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
