"""HTTP requests under one deadline each, whose errors never show the URL or a header."""

import asyncio
import json
import logging
import re
import ssl
import threading
from collections.abc import Iterator, Mapping
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime
from functools import cached_property
from http import HTTPStatus
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import httpx
from pydantic import SecretStr

from monitor.config.endpoints import HttpAccess
from monitor.domain.certificates import distrust
from monitor.domain.errors import Refused, Unavailable
from monitor.domain.time import format_duration
from monitor.outbound.secrets import quote_safely

MAX_RESPONSE_BYTES = 4 << 20
MAX_RETRY_AFTER = timedelta(hours=1)
_GLANCE_SECONDS = 0.1
_PASSING_FAULTS = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS}

# httpx logs the URL of every request, and httpcore its host.
logging.getLogger("httpx").setLevel(logging.WARNING)
logging.getLogger("httpcore").setLevel(logging.WARNING)


@dataclass(frozen=True)
class Reply:
    """The body of a 2xx answer."""

    body: bytes

    def json(self) -> Any:
        try:
            return json.loads(self.body)
        except (ValueError, RecursionError):
            raise Unavailable("the answer is not JSON; is the URL right?") from None


class Endpoint:
    """A server behind one URL. Redirects are not followed: they would carry the headers away."""

    def __init__(self, url: SecretStr, access: HttpAccess, timeout: timedelta) -> None:
        self._url = url.get_secret_value()
        self._headers = {name: value.get_secret_value() for name, value in access.headers.items()}
        self._ca_file = access.ca_file
        self._timeout = timeout
        self._closed = threading.Event()

    def request(
        self,
        method: str,
        path: str = "",
        *,
        body: bytes | None = None,
        query: Mapping[str, str] | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: timedelta | None = None,
    ) -> Reply:
        """Send JSON to `path` under the URL. Raises `Unavailable`, or `Refused` on a lasting no."""
        timeout = timeout or self._timeout
        sent = httpx.Headers({"User-Agent": "drift-monitor", "Accept-Encoding": "identity"})
        if body is not None:
            sent["Content-Type"] = "application/json"
        sent.update(self._headers)
        sent.update(headers)
        secrets = list(_secrets_in(self._url, {**self._headers, **(headers or {})}))
        try:
            request = httpx.Request(method, self._locate(path, query), content=body, headers=sent)
            response, content = self._within(timeout, request)
        except (httpx.HTTPError, httpx.InvalidURL, OSError, UnicodeError) as error:
            cause = distrust(error) or quote_safely(_root_cause(error), secrets)
            raise Unavailable(f"the request failed: {cause}") from None
        if not response.is_success:
            secrets += request.headers.get("Authorization", "").split()[-1:]  # from user:password@
            raise _failure(response, quote_safely(_explanation(content), secrets))
        return Reply(content)

    def close(self) -> None:
        """Fail any request that another thread waits for, and all later ones."""
        self._closed.set()

    def _within(self, timeout: timedelta, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        """httpx's own time-outs are per read, so a server that trickles would never meet them."""
        deadline = monotonic() + timeout.total_seconds()
        # Not `asyncio.run`, which ends by waiting for a name look-up that hangs.
        with closing(asyncio.new_event_loop()) as loop:
            task = loop.create_task(self._exchange(request))
            while not task.done():
                if self._closed.is_set() or monotonic() > deadline:
                    task.cancel()
                loop.run_until_complete(asyncio.wait([task], timeout=_GLANCE_SECONDS))
            loop.run_until_complete(loop.shutdown_asyncgens())
        if task.cancelled():
            late = f"no answer within {format_duration(timeout)}"
            raise Unavailable("the request was called off" if self._closed.is_set() else late)
        return task.result()

    def _locate(self, path: str, query: Mapping[str, str] | None) -> httpx.URL:
        parts = urlsplit(self._url)
        if path:
            parts = parts._replace(path=parts.path.rstrip("/") + path)
        url = httpx.URL(parts.geturl())
        return url.copy_merge_params(query) if query else url

    async def _exchange(self, request: httpx.Request) -> tuple[httpx.Response, bytes]:
        async def close_later(step: str, details: Mapping[str, Any]) -> None:
            """httpx leaves the socket open if it is cancelled during the TLS handshake."""
            if step.endswith(".connect_tcp.complete"):
                sockets.push_async_callback(details["return_value"].aclose)

        request.extensions["trace"] = close_later
        async with AsyncExitStack() as sockets, self._client() as client:
            response = await client.send(request, stream=True)
            content = bytearray()
            async for chunk in response.aiter_raw():
                content += chunk
                if len(content) > MAX_RESPONSE_BYTES:
                    break
            await response.aclose()
        return response, bytes(content)

    def _client(self) -> httpx.AsyncClient:
        try:
            return httpx.AsyncClient(verify=self._trust, timeout=None)
        except (ValueError, ImportError):  # their text may quote the proxy's URL
            raise Unavailable(
                "HTTP_PROXY, HTTPS_PROXY or ALL_PROXY names a proxy that cannot be used; "
                "write it like http://host:3128"
            ) from None

    @cached_property
    def _trust(self) -> ssl.SSLContext:
        try:
            return ssl.create_default_context(cafile=self._ca_file)
        except OSError as error:
            raise Unavailable(f"ca_file {self._ca_file}: {error.strerror}") from None


def parse_retry_after(value: str, now: datetime) -> timedelta | None:
    """Read a `Retry-After` header, which holds seconds or a date.

    >>> parse_retry_after("120", datetime.now(UTC)).total_seconds()
    120.0
    """
    try:
        if value.isdigit():
            seconds = float(value)
        else:
            seconds = (parsedate_to_datetime(value).replace(tzinfo=UTC) - now).total_seconds()
    except (ValueError, OverflowError):
        return None
    return timedelta(seconds=min(max(seconds, 0), MAX_RETRY_AFTER.total_seconds()))


def _failure(response: httpx.Response, explanation: str) -> Unavailable | Refused:
    status = response.status_code
    detail = f"HTTP {status} {httpx.codes.get_reason_phrase(status)}".strip()
    if 300 <= status < 400:
        explanation = "redirects are not followed; use the final URL"
    if explanation:
        detail += f": {explanation}"
    if status >= 500 or status in _PASSING_FAULTS:
        wait = parse_retry_after(response.headers.get("Retry-After", ""), datetime.now(UTC))
        return Unavailable(detail, wait)
    return Refused(detail)


def _explanation(content: bytes) -> str:
    """The reason in a JSON error body. Other bodies are pages, which often echo the request."""
    with suppress(ValueError, RecursionError):
        match json.loads(content):
            case {"message": str(text)} | {"error": str(text)} | {"detail": str(text)} | str(text):
                return text
    return ""


def _root_cause(error: BaseException) -> str:
    inner = error.__cause__ or error.__context__
    while isinstance(inner, Exception):
        if isinstance(inner, OSError):
            error = inner
        inner = inner.__cause__ or inner.__context__
    if isinstance(error, ConnectionRefusedError):
        return "connection refused"
    return (str(error) if isinstance(error, OSError) else "") or type(error).__name__


def _secrets_in(url: str, headers: Mapping[str, str]) -> Iterator[str]:
    parts = urlsplit(url)
    pieces = [parts.hostname, parts.username, parts.password, parts.query, *parts.path.split("/")]
    for piece in filter(None, pieces):
        yield from (piece, unquote(piece))
    yield from (value for _, value in parse_qsl(parts.query))
    for value in headers.values():
        # Each word or cookie, after a scheme such as Bearer.
        credentials = re.sub(r"^[A-Za-z]+ +", "", value)
        yield from (credentials, *re.split(r"[\s;,=\"]+", credentials))
