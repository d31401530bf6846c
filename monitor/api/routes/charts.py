"""History, downsampled."""

from collections import defaultdict
from datetime import timedelta
from typing import Annotated, Any

import numpy as np
from fastapi import APIRouter, Query

from monitor.api import requests
from monitor.api.context import ApiContext, TheContext
from monitor.api.responses.charts import (
    ContentsAnswer,
    HeatMapAnswer,
    ModelsAnswer,
    ModelTimesAnswer,
    PointAnswer,
    SegmentAnswer,
    SegmentsAnswer,
    SeriesAnswer,
    TrafficAnswer,
    TrafficPointAnswer,
)
from monitor.domain.alerts import AlertState
from monitor.runtime.clock import utc_now
from monitor.store import alerts
from monitor.store.charts import layers, listings, series
from monitor.store.charts.resolution import Plan, Scope
from monitor.store.database import Transaction

DEFAULT_RANGE = timedelta(days=1)

router = APIRouter(tags=["history"])


@router.get("/contents")
def contents(context: TheContext, asked: Annotated[requests.InStream, Query()]) -> ContentsAnswer:
    """The times, signals, layers and models that the history holds."""
    stream, _ = context.stream(asked.stream)
    with context.database.read() as tx:
        return ContentsAnswer.model_validate(series.contents(tx, stream))


@router.get("/series")
def signal_over_time(
    context: TheContext, asked: Annotated[requests.SeriesQuery, Query()]
) -> SeriesAnswer:
    """A signal, or one layer's drift, with the extremes of each bucket. Empty ones are left out."""
    with context.database.read() as tx:
        scope = _scope(tx, context, asked, asked.segment, asked.model)
        if asked.layer is None:
            found = series.over_time(tx, scope, asked.signal, asked.points)
        else:
            found = layers.over_time(tx, scope, asked.layer, asked.points)
    points = [PointAnswer(time=time, **vars(summary)) for time, summary in found.points]
    frame = _frame(scope, found.plan)
    return SeriesAnswer(**frame, signal=asked.signal, layer=asked.layer, points=points)


@router.get("/heatmap")
def heat_map(
    context: TheContext, asked: Annotated[requests.HeatMapQuery, Query()]
) -> HeatMapAnswer:
    """The drift of every layer over time. Times without windows are left out."""
    with context.database.read() as tx:
        scope = _scope(tx, context, asked, asked.segment, asked.model)
        found = layers.heat_map(tx, scope, asked.points)
    values = found.values(asked.statistic).T
    return HeatMapAnswer(
        **_frame(scope, found.plan),
        statistic=asked.statistic,
        layers=found.layers,
        times=found.times,
        undersized=found.undersized,
        values=np.where(np.isnan(values), np.array(None), values).tolist(),
    )


@router.get("/models")
def models_over_time(
    context: TheContext, asked: Annotated[requests.ModelsQuery, Query()]
) -> ModelsAnswer:
    """When each model scored windows. With `swap.per_segment`, several may at once."""
    with context.database.read() as tx:
        scope = _scope(tx, context, asked, asked.segment, None)
        plan, found = series.by_model(tx, scope, asked.points)
    items = [ModelTimesAnswer(model=model, times=times) for model, times in found.items()]
    return ModelsAnswer(**_frame(scope, plan), items=items)


@router.get("/segments")
def segments(
    context: TheContext, asked: Annotated[requests.SegmentsQuery, Query()]
) -> SegmentsAnswer:
    """Segments ranked by a signal. Those with only undersized windows come last."""
    firing = defaultdict(list)
    with context.database.read() as tx:
        scope = _scope(tx, context, asked, None, asked.model)
        plan, found = series.by_segment(tx, scope, asked.signal)
        for alert in alerts.unresolved(tx, scope.stream, state=AlertState.FIRING):
            firing[alert.segment].append(alert.rule)
    sign = -1 if asked.order == "highest" else 1
    names = sorted(
        (name for name in found if asked.search.casefold() in name.casefold()),
        key=lambda name: (found[name].undersized, sign * getattr(found[name], asked.by), name),
    )
    items = [
        SegmentAnswer(segment=name, firing=firing[name], **vars(found[name]))
        for name in names[: asked.limit]
    ]
    frame = _frame(scope, plan)
    return SegmentsAnswer(**frame, signal=asked.signal, total=len(names), items=items)


@router.get("/traffic")
def traffic(context: TheContext, asked: Annotated[requests.TrafficQuery, Query()]) -> TrafficAnswer:
    """Records, samples and rejections, by the time at which they were read."""
    stream, _ = context.stream(asked.stream)
    until = asked.until or max(utc_now(), asked.since or utc_now())
    since = asked.since or until - DEFAULT_RANGE
    with context.database.read() as tx:
        plan, found = listings.traffic_over_time(tx, stream, since, until, asked.points)
    points = list(map(TrafficPointAnswer.model_validate, found))
    return TrafficAnswer(since=since, until=until, step=plan.step, points=points)


def _scope(
    tx: Transaction,
    context: ApiContext,
    asked: requests.InRange,
    segment: str | None,
    model: str | None,
) -> Scope:
    """The range ends at the newest window by default, which in a replayed backlog is long ago."""
    stream, settings = context.stream(asked.stream)
    until = asked.until or series.extent(tx, stream)[1] or utc_now()
    since = asked.since or until - DEFAULT_RANGE
    min_samples = settings.window.policy.min_samples
    return Scope(stream, since, max(since, until), min_samples, segment, model)


def _frame(scope: Scope, plan: Plan) -> dict[str, Any]:
    return {"since": scope.since, "until": scope.until, "step": plan.step or None}
