"""A serving target that is any HTTP server willing to take a POST."""

import json
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import HookSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import Refused, Unavailable
from monitor.outbound.http import Endpoint
from monitor.outbound.signing import webhook_headers
from monitor.serving.base import BaseTarget, dig
from monitor.serving.routing import require_routing, routes_as_told


class HookTarget(BaseTarget):
    def __init__(self, settings: HookSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        self._secret = settings.secret
        self._hook = Endpoint(settings.url, settings, settings.timeout)
        url = settings.confirm_url
        self._status = None if url is None else Endpoint(url, settings, self._quick)

    def apply(self, activation: Activation) -> None:
        body = json.dumps(self._described(activation)).encode()
        # The version too, since a new database counts generations from the start.
        call_id = f"{activation.stream}:{activation.generation}:{activation.version[:12]}"
        self._hook.request("POST", body=body, headers=webhook_headers(call_id, body, self._secret))
        if activation.exceptions and (served := self._default_served(activation)):
            require_routing(served, "confirm_url should answer")

    def confirm(self, activation: Activation) -> bool:
        if self._status is None:
            return True  # the 2xx that `apply` got is all the hook has to say
        served = self._status.request("GET").json()
        return _names_default(served, activation) and routes_as_told(served, activation)

    def close(self) -> None:
        self._hook.close()

    def _default_served(self, activation: Activation) -> Any:
        """The status if it names the default. Failures are for `confirm` to report."""
        with suppress(Refused, Unavailable):
            served = self._status and self._status.request("GET").json()
            return served if _names_default(served, activation) else None
        return None


def _names_default(served: Any, activation: Activation) -> bool:
    if (version := dig(served, "version")) is not None:
        return bool(version == activation.version)
    return bool(dig(served, "model") == activation.model)
