"""The routes, put together."""

import asyncio
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from fastapi import APIRouter, Depends, FastAPI
from fastapi.middleware.gzip import GZipMiddleware
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles

from monitor.api.access import OPENAPI
from monitor.api.context import ApiContext
from monitor.api.desk import Desk
from monitor.api.errors import documented, handle_errors
from monitor.api.guard import Guard
from monitor.api.responses.base import with_public_names
from monitor.api.routes import actions, charts, events, examples, operations, streams, windows

MAX_QUERIES = 4
"""Requests that use the database at once. The workers need the rest of its connections."""

_STATIC = Path(__file__).parent / "static"


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        return with_public_names(super().openapi())


def create_app(context: ApiContext) -> FastAPI:
    app = _App(
        title="Drift Monitor",
        version=streams.VERSION,
        openapi_url=OPENAPI,
        docs_url=None,  # these pages load their scripts from a CDN
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    # Read once: a reload does not move the socket, so it must not lift that socket's guard.
    app.state.http = context.config().http
    app.state.context = context
    app.state.desk = Desk()
    app.add_middleware(GZipMiddleware, compresslevel=1)
    app.add_middleware(Guard, http=app.state.http)
    handle_errors(app)
    app.include_router(operations.router)
    app.include_router(_api())
    app.include_router(_versioned(examples.router))
    # Unlike a mount at /, a fallback leaves a wrong method on a route its 405.
    app.router.default = StaticFiles(directory=_STATIC, html=True)
    return app


def _api() -> APIRouter:
    slots = asyncio.Semaphore(MAX_QUERIES)

    async def take_turns() -> AsyncIterator[None]:
        async with slots:
            yield

    api = APIRouter(dependencies=[Depends(take_turns)])
    for module in (streams, windows, charts, events, actions):
        api.include_router(module.router)
    api.include_router(operations.versioned)
    return _versioned(api)


def _versioned(routes: APIRouter) -> APIRouter:
    # `Guard` checks the token. This only tells OpenAPI about it.
    bearer = HTTPBearer(auto_error=False, description="Needed when `http.tokens` is set.")
    api = APIRouter(
        prefix="/api/v1",
        dependencies=[Depends(bearer)],
        responses=documented(401, 403, 404, 422, 503),
    )
    api.include_router(routes)
    return api
