"""What orchestrators and Prometheus ask, and what is asked of every replica."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from monitor.api import requests
from monitor.api.access import refusal
from monitor.api.context import TheActor, TheContext
from monitor.api.errors import documented
from monitor.api.responses.operations import ProbeAnswer, ReloadAnswer
from monitor.controller.upkeep.reloads import describe_failures, reload_replicas
from monitor.domain.errors import Conflict

router = APIRouter(tags=["operations"])
versioned = APIRouter(tags=["operations"])

_RELOAD_TIMEOUT = timedelta(seconds=25)  # under that of most proxies
_SCOPES = "`replica` fails only while this one starts, or cannot do what another replica can."
_FAILING: dict[int | str, dict[str, Any]] = {
    503: {"model": ProbeAnswer, "description": "The probe fails"}
}


# The probes are coroutines, so that they never queue for a thread behind slow queries.
@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", responses=_FAILING)
async def liveness(context: TheContext, request: Request, response: Response) -> ProbeAnswer:
    """Whether every loop still turns. An outage of the database or the source does not count."""
    return _probe(dict.fromkeys(context.health.stalled(), "stalled"), request, response)


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", responses=_FAILING | documented(422))
async def readiness(
    context: TheContext,
    request: Request,
    response: Response,
    scope: Annotated[Literal["streams", "replica"], Query(description=_SCOPES)] = "streams",
) -> ProbeAnswer:
    """Whether this replica's loops can work and, on the controller, no stream is failing."""
    health = context.health
    problems = health.problems() if scope == "streams" else health.unshared_problems()
    return _probe(problems, request, response)


@router.get(
    "/metrics",
    response_class=Response,
    responses={200: {"content": {"text/plain": {}}}, **documented(401, 403)},
)
def metrics(context: TheContext) -> Response:
    """Prometheus's text format."""
    return Response(generate_latest(context.registry), media_type=CONTENT_TYPE_LATEST)


@versioned.post("/actions/reload", responses=documented(400, 409, 413))
def reload(
    context: TheContext, actor: TheActor, body: requests.Fields | None = None
) -> ReloadAnswer:
    """Have every replica read its config again. If one does not take it, the answer is a 409."""
    results = reload_replicas(context.database, context.config().streams, actor, _RELOAD_TIMEOUT)
    if failures := describe_failures(results):
        raise Conflict("; ".join(failures))
    return ReloadAnswer.model_validate({"replicas": results})


def _probe(problems: Mapping[str, str], request: Request, response: Response) -> ProbeAnswer:
    response.status_code = 503 if problems else 200
    is_stranger = refusal(request.app.state.http, "GET", "/metrics", request.headers)
    return ProbeAnswer(ok=not problems, problems={} if is_stranger else dict(problems))
