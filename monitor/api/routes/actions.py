"""Stepping in. The controller carries an action out a moment after it is accepted."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from monitor.api import requests
from monitor.api.context import TheActor, TheContext, TheHangUp
from monitor.api.errors import documented
from monitor.api.responses.actions import OutcomeAnswer, ReceivedAnswer
from monitor.api.responses.swaps import SwapAnswer
from monitor.controller.alerting import segments, silences
from monitor.controller.swapping.actions import Actions
from monitor.controller.upkeep import baselines
from monitor.domain.alerts import EVERY_SEGMENT
from monitor.domain.swaps import Swap
from monitor.domain.windows import SampleAddress
from monitor.examples import labelling
from monitor.runtime.clock import utc_now
from monitor.worker import labels

router = APIRouter(tags=["actions"], responses=documented(400, 409, 413))


def _actions(
    context: TheContext,
    actor: TheActor,
    hang_up: TheHangUp,
    asked: Annotated[requests.InStream, Query()],
) -> Actions:
    stream, settings = context.stream(asked.stream)
    models = context.entries(stream)
    return Actions(context.database, stream, settings, actor, cancelled=hang_up, models=models)


TheActions = Annotated[Actions, Depends(_actions)]


@router.post("/actions/select")
def select_now(actions: TheActions, body: requests.SegmentAction | None = None) -> OutcomeAnswer:
    """Score the zoo on the newest windows, whether or not a rule fires."""
    actions.select_now(*_scope(body))
    return _outcome(None)


@router.post("/actions/approve")
def approve(actions: TheActions, body: requests.Approval) -> OutcomeAnswer:
    """Approve a recommendation."""
    return _outcome(actions.approve(body.swap, body.generation))


@router.post("/actions/swap")
def swap_to(actions: TheActions, body: requests.Choice) -> OutcomeAnswer:
    """Activate a model of the zoo."""
    return _outcome(actions.swap(body.model, *_scope(body)))


@router.post("/actions/rollback")
def roll_back(actions: TheActions, body: requests.SegmentAction | None = None) -> OutcomeAnswer:
    """Go back to the model before the last swap, and quarantine the active one."""
    return _outcome(actions.roll_back(*_scope(body)))


@router.post("/actions/pin")
def pin(actions: TheActions, body: requests.Pin | None = None) -> OutcomeAnswer:
    """Allow no further swaps, after one to `model` if that is not the active model."""
    return _outcome(actions.pin(body.model if body else None, *_scope(body)))


@router.post("/actions/unpin")
def unpin(actions: TheActions, body: requests.SegmentAction | None = None) -> OutcomeAnswer:
    """Allow swaps again."""
    actions.unpin(*_scope(body))
    return _outcome(None)


@router.post("/actions/silence")
def silence(actions: TheActions, body: requests.Silence) -> OutcomeAnswer:
    """Keep recording a rule's alerts, but notify nobody."""
    silences.silence(actions, body.rule, body.until, body.segment or EVERY_SEGMENT)
    return _outcome(None)


@router.post("/actions/retire")
def retire(actions: TheActions, body: requests.Retirement) -> OutcomeAnswer:
    """End the alerts of segments that send no more, and stop expecting them."""
    segments.retire(actions, body.segments)
    return _outcome(None)


@router.post("/actions/restore-baseline")
def restore_baseline(actions: TheActions, body: requests.Restoration) -> OutcomeAnswer:
    """Put an earlier baseline back in use."""
    baselines.restore(actions, body.baseline)
    return _outcome(None)


@router.post("/labels")
def add_labels(
    context: TheContext, asked: Annotated[requests.InStream, Query()], body: requests.Labels
) -> ReceivedAnswer:
    """Give the true classes of records, before or after they are scored, or of single samples."""
    stream, settings = context.stream(asked.stream)
    if any(map(SampleAddress.of, body.labels)):
        labelling.check(context.database, context.opened(stream), body.labels)
    labels.submit(context.database, stream, settings, body.labels, utc_now())
    return ReceivedAnswer(records=len(body.labels))


def _scope(body: requests.SegmentAction | None) -> tuple[int | None, list[str]]:
    return (body.generation, body.named) if body else (None, [])


def _outcome(swap: Swap | None) -> OutcomeAnswer:
    return OutcomeAnswer(swap=SwapAnswer.model_validate(swap) if swap else None)
