"""Samples that are read again from the source, to look at and to label."""

from collections.abc import Collection
from functools import partial
from typing import Annotated

import structlog
from fastapi import APIRouter, Depends, HTTPException, Query, Request

from monitor.api.access import why_inputs_are_hidden
from monitor.api.context import ApiContext, TheCaller, TheContext
from monitor.api.desk import Desk, TheDesk
from monitor.api.pages import row_of
from monitor.api.requests import LabellingQuery, PathId
from monitor.api.responses.examples import (
    EpisodeAnswer,
    ExampleAnswer,
    GalleryAnswer,
    LabellingAnswer,
)
from monitor.domain.alerts import Alert
from monitor.domain.errors import Unavailable
from monitor.domain.swaps import Swap
from monitor.domain.windows import SampleAddress
from monitor.examples import episodes, labelling
from monitor.examples.gallery import Gallery, examples_of, gather
from monitor.examples.kept import kept_examples
from monitor.examples.survey import class_names
from monitor.runtime.circumstances import next_steps
from monitor.runtime.clock import utc_now
from monitor.store import alerts, streams, windows
from monitor.store.charts import stretches
from monitor.store.charts.stretches import Stretch
from monitor.store.database import Transaction
from monitor.store.schema import tables

_NOT_OF_INPUTS = "This alert is not about the inputs."
_OUT_OF_REACH = "The source is out of reach; the log says why."
_LABELLING_SIDE = 512

log = structlog.get_logger()

router = APIRouter(tags=["examples"])


async def _may_see_inputs(caller: TheCaller, request: Request) -> None:
    if why := why_inputs_are_hidden(request.app.state.http, caller):
        raise HTTPException(403, why)


_SHOWS_INPUTS = [Depends(_may_see_inputs)]


@router.get("/alerts/{id}/examples", dependencies=_SHOWS_INPUTS)
async def alert_examples(context: TheContext, desk: TheDesk, id: PathId) -> GalleryAnswer:
    """The most shifted samples of the alert's whole episode, and usual ones from before it."""

    def work() -> GalleryAnswer:
        alert, stretch = _episode(context, id)
        fresh = _gallery(context, stretch) if stretch else Gallery(missing=_NOT_OF_INPUTS)
        if fresh.missing and context.stream(alert.stream)[1].keep_examples:
            with context.database.read() as tx:
                kept = kept_examples(tx, alert.stream, id)
            if kept and (kept.before or not fresh.shifted):
                return _answer(kept, kept=True)
        return _answer(fresh)

    return await desk.run(work)


@router.get("/windows/{id}/examples", dependencies=_SHOWS_INPUTS)
async def window_examples(context: TheContext, desk: TheDesk, id: PathId) -> GalleryAnswer:
    """The window's most shifted samples, and usual ones from before it."""

    def work() -> GalleryAnswer:
        window = windows.from_row(row_of(context, tables.windows, id))
        return _answer(_gallery(context, episodes.of_window(window)))

    return await desk.run(work)


@router.get("/alerts/{id}/unlabelled", dependencies=_SHOWS_INPUTS)
async def samples_to_label(
    context: TheContext, desk: TheDesk, id: PathId, asked: Annotated[LabellingQuery, Query()]
) -> LabellingAnswer:
    """A fair sample of the episode, for `labels`. Those that have a label are left out."""

    def work() -> LabellingAnswer:
        alert, stretch = _episode(context, id)
        if stretch is None:
            return LabellingAnswer(classes=[], items=[], missing=_NOT_OF_INPUTS)
        database = context.database
        try:
            stream = context.opened(alert.stream)
            chosen = labelling.next_to_label(database, stream, stretch, asked.limit)
            items = examples_of(database, stream, chosen, _LABELLING_SIDE)
        except Unavailable as error:
            return LabellingAnswer(classes=[], items=[], missing=_logged(error))
        if not items:
            missing = "No sample is left to label: all have one, or the source no longer has them."
            return LabellingAnswer(classes=[], items=[], missing=missing)
        desk.predictions.note(chosen)
        classes = class_names(stream, chosen[0].where.model, max(each.classes for each in chosen))
        return LabellingAnswer(
            classes=classes,
            items=list(map(ExampleAnswer.of, items)) if classes else [],
            missing=None if classes else "Only a classifier's samples can be labelled here.",
        )

    return await desk.run(work)


@router.get("/alerts/{id}/episode")
async def episode(context: TheContext, desk: TheDesk, id: PathId) -> EpisodeAnswer | None:
    """The alert's extent and accuracy, with the labels so far. Null if it is not about inputs."""

    def work() -> EpisodeAnswer | None:
        alert, stretch = _episode(context, id)
        if stretch is None:
            return None
        with context.database.read() as tx:
            size, first = stretches.size(tx, stretch), stretches.oldest(tx, stretch)
            last = next(iter(stretches.newest(tx, stretch, 1)), None)
            labelled = len(labelling.labels_in(tx, stretch))
            fix = episodes.fix_for(tx, alert)
            step = _next_step(tx, context, alert)
        predict = partial(_predict, context, desk, alert.stream)
        accuracy = labelling.accuracy_of(context.database, alert, stretch, predict, _rival(fix))
        return EpisodeAnswer.model_validate(
            {
                **size._asdict(),
                "first": first and str(first.first),
                "last": last and str(last.spans[-1].position),
                "labelled": labelled,
                "estimated": accuracy.estimated,
                "served": accuracy.served,
                "proposed": accuracy.rival,
                "decision": fix,
                "next_step": step,
            }
        )

    return await desk.run(work)


def _episode(context: ApiContext, alert_id: int) -> tuple[Alert, Stretch | None]:
    alert = alerts.from_row(row_of(context, tables.alerts, alert_id))
    with context.database.read() as tx:
        return alert, episodes.of_alert(tx, context.stream(alert.stream)[1], alert)


def _next_step(tx: Transaction, context: ApiContext, alert: Alert) -> str | None:
    state, settings = streams.get(tx, alert.stream), context.stream(alert.stream)[1]
    models = len(context.entries(alert.stream))
    return next_steps(tx, state, settings, [alert.segment], utc_now(), models)[alert.segment]


def _predict(
    context: ApiContext,
    desk: Desk,
    stream: str,
    addresses: Collection[SampleAddress],
    model: labelling.ModelVersion | None,
) -> dict[SampleAddress, int]:
    try:
        return desk.predictions.of(context.database, context.opened(stream), addresses, model)
    except Unavailable as error:
        _logged(error)
        return {}


def _rival(fix: Swap | None) -> labelling.ModelVersion | None:
    if fix is None or fix.to_version in (None, fix.from_version):
        return None
    return fix.to_model, str(fix.to_version)


def _gallery(context: ApiContext, stretch: Stretch) -> Gallery:
    try:
        return gather(context.database, context.opened(stretch.stream), stretch)
    except Unavailable as error:
        return Gallery(missing=_logged(error))


def _logged(error: Unavailable) -> str:
    """The error may name brokers and paths, which are not for every caller."""
    log.warning("examples could not be read", error=str(error))
    return _OUT_OF_REACH


def _answer(gallery: Gallery, *, kept: bool = False) -> GalleryAnswer:
    sides = {
        side: list(map(ExampleAnswer.of, vars(gallery)[side])) for side in ("shifted", "before")
    }
    return GalleryAnswer.model_validate(vars(gallery) | sides | {"kept": kept})
