"""One shape for every failure."""

import json
from collections.abc import Mapping
from typing import Any

import structlog
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from monitor.domain.errors import Conflict, MonitorError, NotFound, UsageError

_MAX_DETAIL = 2000

log = structlog.get_logger()


class Problem(BaseModel):
    detail: str = Field(description="What is wrong. It starts with the field at fault, if any.")


_MEANINGS = {
    400: "The body is not text",
    401: "The token is missing or wrong",
    403: "The token, the host name or the requesting site may not do this",
    404: "No such stream, model, rule, window, alert or swap",
    409: "The action does not apply in the present state",
    413: "The body is too large",
    422: "A field is malformed",
    503: "The database is out of reach",
}


def documented(*statuses: int) -> dict[int | str, dict[str, Any]]:
    return {status: {"model": Problem, "description": _MEANINGS[status]} for status in statuses}


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    # The detail may quote a lone surrogate, which only an ASCII escape can carry.
    body = json.dumps({"detail": detail[:_MAX_DETAIL]})
    return Response(body, status, headers, media_type="application/json")


def handle_errors(app: FastAPI) -> None:
    @app.exception_handler(RequestValidationError)
    async def malformed(_: Request, error: RequestValidationError) -> Response:
        return problem(422, "; ".join(map(_explain, error.errors()[:10])))

    @app.exception_handler(HTTPException)
    async def refused(_: Request, error: HTTPException) -> Response:
        return problem(error.status_code, error.detail, error.headers)

    @app.exception_handler(UsageError)
    async def misused(_: Request, error: UsageError) -> Response:
        status = 404 if isinstance(error, NotFound) else 409 if isinstance(error, Conflict) else 422
        return problem(status, str(error))

    @app.exception_handler(MonitorError)
    async def unavailable(request: Request, error: MonitorError) -> Response:
        log.warning("request failed", path=request.url.path, error=str(error))
        return problem(503, "the database is out of reach; the log says why", {"Retry-After": "5"})


def _explain(error: Mapping[str, Any]) -> str:
    place, *steps = error["loc"]
    if error["type"] == "json_invalid":
        return f"body: not JSON at character {steps[0]}: {error['ctx']['error']}"
    field = ".".join(str(step)[:100] for step in steps) or place
    wording = {"extra_forbidden": "unknown field", "missing": "required"}
    text = error["msg"].removeprefix("Value error, ").removeprefix("Input ")
    return f"{field}: {wording.get(error['type'], text)}"
