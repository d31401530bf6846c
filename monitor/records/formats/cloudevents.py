"""CloudEvents, as KServe's logger sends them.

Both modes become the binary one: attributes as `ce_` headers, beside the original body.
"""

from collections.abc import Mapping
from typing import Any

from pydantic_core import from_json

from monitor.config.stream.records import DecodeSettings
from monitor.records.formats.documents import from_base64

MAX_METADATA_BYTES = 1 << 16

Headers = Mapping[str, bytes]


def is_envelope(document: Any) -> bool:
    return isinstance(document, dict) and "specversion" in document


def open_envelope(envelope: dict[str, Any]) -> tuple[Headers, Any]:
    """A structured event's headers, and its body: bytes, or JSON that is already parsed."""
    headers = {
        f"ce_{name.lower()}": str(value).encode()
        for name, value in envelope.items()
        if name not in ("data", "data_base64") and isinstance(value, str | int)
    }
    if envelope.get("data_base64") is not None:
        return headers, from_base64(envelope["data_base64"])
    body = envelope.get("data") or ""
    return headers, body.encode() if isinstance(body, str) else body


def is_input(headers: Headers, settings: DecodeSettings) -> bool:
    component = headers.get("ce_component")
    if settings.component and component and component != settings.component.encode():
        return False
    return not headers.get("ce_type", b"").endswith((b".response", b".feedback"))


def with_metadata(headers: Headers) -> Headers:
    """Add the request's own HTTP headers. They are optional, so unreadable ones are left out."""
    if "ce_metadata" not in headers:
        return headers
    try:
        metadata = from_json(headers["ce_metadata"][:MAX_METADATA_BYTES])
    except ValueError:
        return headers
    added = {}
    for name, values in metadata.items() if isinstance(metadata, dict) else ():
        value = values[0] if isinstance(values, list) and values else values
        if isinstance(value, str | int):
            added[name.lower()] = str(value).encode()
    return added | dict(headers)


def identity(headers: Headers) -> list[bytes] | None:
    """What two events that log one request have in common.

    An id is unique within its source, but each component of a KServe service is its own source.
    """
    if not headers.get("ce_id"):
        return None
    scope = "ce_inferenceservicename" if "ce_component" in headers else "ce_source"
    return [headers["ce_id"], headers.get(scope, b"")]
