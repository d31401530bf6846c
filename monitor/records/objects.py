"""Objects that records point to, under the prefixes that the operator allows."""

import errno
import os
import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from monitor.config.stream.records import ObjectSettings
from monitor.domain.errors import BadRecord, Cause, MonitorError, Unavailable
from monitor.records.formats.content import brief, check_size

MAX_URI_LENGTH = 2048
TIMEOUT_S = 30

_BLOCK = 1 << 20
# Steps up and out, fsspec's chaining of file systems, and what servers read as a separator.
_ESCAPES = re.compile(r"(^|/)\.\.?($|[/?#;])|^/|::|\\|[\x00-\x1f\x7f]")


class Objects:
    def __init__(self, settings: ObjectSettings, max_size: int) -> None:
        self._settings = settings
        self._max_size = max_size
        self._http: Any = None

    def read(self, uri: object) -> bytes:
        """A missing or forbidden object raises `BadRecord`; an outage, `Unavailable`."""
        if not isinstance(uri, str) or len(uri) > MAX_URI_LENGTH:
            raise BadRecord(Cause.MALFORMED, f"uri should be text, not {brief(uri)}")
        uri = f"file://{uri}" if uri.startswith("/") else uri
        prefix = next((p for p in self._settings.allow if uri.startswith(p)), None)
        if prefix is None or _ESCAPES.search(unquote(unquote(uri.removeprefix(prefix)))):
            raise _missing(uri, "is not under a prefix in records.objects.allow")
        try:
            if uri.startswith(("http://", "https://")):
                return self._download(uri)
            return self._open(uri, prefix)
        except MonitorError:
            raise
        except ImportError as error:
            raise Unavailable(f"cannot read {_shown(prefix)}: {error}") from None
        except Exception as error:  # each store has errors of its own, which may quote secrets
            raise Unavailable(f"cannot read {_shown(prefix)}: {type(error).__name__}") from None

    def _open(self, uri: str, prefix: str) -> bytes:
        from fsspec.core import url_to_fs

        store, root = url_to_fs(prefix, **{"use_listings_cache": False} | self._settings.options)
        path = f"{root.rstrip('/')}/{uri.removeprefix(prefix)}"
        try:
            if uri.startswith("file://"):
                path = _resolve_within(uri, Path(path), Path(root))
            details = store.info(path)
            if details["type"] != "file":
                raise _missing(uri, "is not a file")
            check_size("the object", details["size"] or 0, self._max_size)
            with store.open(path, "rb") as file:
                return self._join(iter(partial(file.read, _BLOCK), b""))
        except (FileNotFoundError, NotADirectoryError):
            raise _missing(uri, "does not exist") from None
        except PermissionError:
            store.info(root)  # if the prefix is closed to us as well, the fault is ours
            raise _missing(uri, "may not be read") from None
        except OSError as error:
            if error.errno in (errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL):
                raise _missing(uri, "is not a valid name") from None
            raise

    def _download(self, uri: str) -> bytes:
        """fsspec follows redirects out of a prefix, and takes an outage for a missing file."""
        import httpx

        if self._http is None:
            headers = self._settings.options.get("headers", {}) | {"accept-encoding": "identity"}
            self._http = httpx.Client(headers=headers, timeout=TIMEOUT_S)
        with self._http.stream("GET", uri) as response:
            status = response.status_code
            if status >= 500 or status in (401, 407, 408, 429):
                raise Unavailable(f"cannot read {_shown(uri)}: HTTP {status}")
            if status != 200:
                raise _missing(uri, f"gives HTTP {status}")
            return self._join(response.iter_raw())

    def _join(self, blocks: Iterable[bytes]) -> bytes:
        data = bytearray()
        for block in blocks:
            data += block
            check_size("the object", len(data), self._max_size)
        return bytes(data)


def _resolve_within(uri: str, path: Path, root: Path) -> str:
    if not root.is_dir():
        raise Unavailable(f"the folder {root} of records.objects.allow is missing")
    resolved = Path(os.path.realpath(path, strict=True))
    if not resolved.is_relative_to(root.resolve()):
        raise _missing(uri, "links to a file outside its prefix")
    return str(resolved)


def _missing(uri: str, problem: str) -> BadRecord:
    return BadRecord(Cause.MISSING_OBJECT, f"{_shown(uri)[:300]!r} {problem}")


def _shown(uri: str) -> str:
    """Without the password or the signature that a URL may carry."""
    return re.sub(r"(?<=://)[^/]*@|\?.*", "", uri)
