"""Who may ask for what. Pure: a request's method, path and headers in, a refusal or None out."""

import hmac
import ipaddress
import re
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import SecretStr

from monitor.config.http import HttpSettings

PROBES = ("/healthz", "/readyz")
OPENAPI = "/api/v1/openapi.json"

_READING = ("GET", "HEAD", "OPTIONS")

Headers = Mapping[str, str]


class Refusal(NamedTuple):
    status: int
    detail: str


class Caller(NamedTuple):
    name: str | None  # of the token
    may_act: bool


def refusal(http: HttpSettings, method: str, path: str, headers: Headers) -> Refusal | None:
    acts = method not in _READING
    if path in PROBES:
        return None
    if acts and _is_cross_site(headers):
        return Refusal(403, "Origin: another site's page may not act here")
    if http.tokens is None:
        return _host_refusal(http, acts, headers)
    if not acts and _is_public(path):
        return None
    caller = identify(http, headers)
    if caller is None:
        return Refusal(401, "Authorization: send `Bearer` and the read or the admin token")
    if acts and not caller.may_act:
        return Refusal(403, "Authorization: this needs the admin token")
    return None


def identify(http: HttpSettings, headers: Headers) -> Caller | None:
    """None if a token is needed, and the request has none of the right ones."""
    if http.tokens is None:
        return Caller(None, may_act=True)
    for tokens, may_act in ((http.tokens.admin, True), (http.tokens.read, False)):
        for name, token in tokens.items():
            if _presents(token, headers):
                return Caller(name, may_act)
    return None


def why_inputs_are_hidden(http: HttpSettings, caller: Caller) -> str | None:
    """Inputs may be sensitive, so by default only an admin sees them, or this machine's user."""
    if http.show_inputs == "nobody":
        return "Inputs are not shown, since `http.show_inputs` is `nobody`"
    if http.show_inputs == "readers":
        return None
    if http.tokens:
        advice = "or set `http.show_inputs: readers`"
        return None if caller.may_act else f"Inputs need an admin token; use one, {advice}"
    if http.is_loopback and not (http.allowed_hosts or http.allow_anonymous):
        return None
    return (
        "Others can reach this daemon, so inputs need `http.tokens` or `http.show_inputs: readers`"
    )


def _is_public(path: str) -> bool:
    """The dashboard's files and the API's description hold no data."""
    return path == OPENAPI or not path.startswith(("/api", "/metrics"))


def _presents(token: SecretStr, headers: Headers) -> bool:
    scheme, _, given = headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer":
        return False
    return hmac.compare_digest(given.strip().encode(), token.get_secret_value().encode())


def _is_cross_site(headers: Headers) -> bool:
    """Browsers set these two headers, and pages cannot. Other clients send neither."""
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host", "localhost")


def _host_refusal(http: HttpSettings, acts: bool, headers: Headers) -> Refusal | None:
    """A site that points its own name at this address is same-origin, but its name shows."""
    if http.allow_anonymous and not (acts and "origin" in headers):
        return None
    name = re.sub(r":\d*$", "", headers.get("host", "localhost")).strip("[]").lower()
    if name in ("localhost", http.address[0].lower(), *http.allowed_hosts) or _is_address(name):
        return None
    return Refusal(403, f"Host: add {name} to http.allowed_hosts, or set http.tokens")


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True
