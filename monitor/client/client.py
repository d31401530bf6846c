"""The HTTP API as flat rows. It imports neither torch nor the daemon."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any, Self

import httpx

Row = dict[str, Any]
When = datetime | timedelta | str | None

_PAGE = 1000
_TIMES = ("time", "began", "fired_at", "resolved_at", "activated_at")


class ClientError(Exception):
    """The monitor refused a request, or could not be reached. `status` is then None."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Each listing is a list of dicts, oldest first, which `pandas.DataFrame` takes as it is.

    `since` and `until` take a datetime (UTC if it has no zone), a timedelta ago, or text such as
    `"2h"` or `"2030-01-31T12:00Z"`. `stream` may be left out where there is only one.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8650",
        token: str | None = None,
        *,
        stream: str | None = None,
        timeout: float = 30.0,
    ) -> None:
        headers = {"Authorization": f"Bearer {token.strip()}"} if token else {}
        self._url, self._stream = url.rstrip("/"), stream
        self._http = httpx.Client(headers=headers, timeout=timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._http.close()

    def history(
        self,
        since: When = None,
        until: When = None,
        *,
        segment: str | None = None,
        model: str | None = None,
        layers: bool = False,
    ) -> list[Row]:
        """A row for each window, with a key for each signal, and if asked for each `layer:NAME`."""
        rows = []
        for window in self._items("windows", since, until, segment=segment, model=model):
            signals, drifts = window.pop("signals"), window.pop("layers")
            rows.append(window | signals | {f"layer:{n}": v for n, v in drifts.items() if layers})
        return _aligned(rows)

    def alerts(
        self,
        since: When = None,
        until: When = None,
        *,
        segment: str | None = None,
        rule: str | None = None,
        state: str | None = None,
    ) -> list[Row]:
        """A row for each episode that overlaps the range."""
        found = self._items("alerts", since, until, segment=segment, rule=rule, state=state)
        return [
            row | {"what_changed": (row.get("diagnosis") or {}).get("summary")} for row in found
        ]

    def swaps(
        self, since: When = None, until: When = None, *, state: str | None = None
    ) -> list[Row]:
        """A row for each decision, those that kept the model included."""
        return list(self._items("swaps", since, until, state=state))

    def _items(self, path: str, since: When, until: When, **only: str | None) -> Iterator[Row]:
        asked = {"stream": self._stream, "since": _instant(since), "until": _instant(until), **only}
        query = {key: value for key, value in asked.items() if value is not None}
        query |= {"order": "oldest", "limit": str(_PAGE)}
        while True:
            page = self._get(path, query)
            for item in page["items"]:
                yield item | {
                    key: datetime.fromisoformat(item[key]) for key in _TIMES if item.get(key)
                }
            if not page["next"]:
                return
            query["cursor"] = page["next"]

    def _get(self, path: str, query: dict[str, str]) -> Row:
        try:
            answer = self._http.get(f"{self._url}/api/v1/{path}", params=query)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise ClientError(f"the monitor cannot be reached: {error}") from error
        try:
            body = answer.json()
        except ValueError:
            body = None
        if answer.is_success and isinstance(body, dict) and body.keys() >= {"items", "next"}:
            return body
        detail = body.get("detail") if isinstance(body, dict) else None
        problem = detail or "this is no answer of Drift Monitor; check the URL"
        raise ClientError(f"HTTP {answer.status_code}: {problem}", answer.status_code)


def _instant(when: When) -> str | None:
    if isinstance(when, timedelta):
        when = datetime.now(UTC) - when
    return when.isoformat() if isinstance(when, datetime) else when


def _aligned(rows: list[Row]) -> list[Row]:
    """With the same keys in each, as `csv.DictWriter` wants them."""
    blank = dict.fromkeys(key for row in rows for key in row)
    return [blank | row for row in rows]
