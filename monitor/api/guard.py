"""The middleware that every request passes before any of it is parsed."""

from contextlib import suppress

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from monitor.api.access import refusal
from monitor.api.errors import problem
from monitor.config.http import HttpSettings

MAX_BODY_BYTES = 1 << 20

_RESPONSE_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; img-src 'self' data:; object-src 'none'; base-uri 'none'; "
        "form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    def __init__(self, app: ASGIApp, http: HttpSettings) -> None:
        self._app = app
        self._http = http

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = "no-store" if scope["path"].startswith("/api") else "no-cache"
                MutableHeaders(scope=message).update(
                    {**_RESPONSE_HEADERS, "Cache-Control": caching}
                )
            await send(message)

        with suppress(ClientDisconnect):
            await self._admit(scope, receive, send_with_headers)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        if refused := refusal(self._http, scope["method"], scope["path"], Headers(scope=scope)):
            challenge = {"WWW-Authenticate": "Bearer"} if refused.status == 401 else None
            await problem(*refused, challenge)(scope, receive, send)
            return
        if (body := await _read_body(Request(scope, receive))) is None:
            await problem(413, "body: larger than 1 MiB")(scope, receive, send)
            return
        # `curl -d` calls its JSON a form. Forms of other sites were refused above.
        MutableHeaders(scope=scope)["Content-Type"] = "application/json"
        unread = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        await self._app(scope, replay, send)


async def _read_body(request: Request) -> bytes | None:
    """None if it is too large."""
    declared = request.headers.get("content-length", "")
    if declared.isdecimal() and int(declared) > MAX_BODY_BYTES:
        return None
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            return None
    return bytes(body)
