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
from monitor.domain.errors import BadRecord, Cause, Unavailable
from monitor.outbound.deadline import DeadlineCaller
from monitor.outbound.stores import as_outage, s3_error
from monitor.records.formats.content import brief, check_size

MAX_URI_LENGTH = 2048

_BLOCK = 1 << 20
_ERROR_BYTES = 4096
# Steps up and out, fsspec's chaining of file systems, and what servers read as a separator.
_ESCAPES = re.compile(r"(^|/)\.\.?($|[/?#;])|^/|::|\\|[\x00-\x1f\x7f]")
# S3's error codes that concern one object. Every other is about the login, bucket or service.
_OBJECT_FAULTS = {
    "NoSuchKey": "does not exist",
    "AccessDenied": "does not exist, or may not be read",  # for one who may not list the bucket
    "InvalidObjectState": "is archived",
    "InvalidURI": "is not a valid name",
    "KeyTooLongError": "is not a valid name",
    "XMinioInvalidObjectName": "is not a valid name",
}
_LACKS_PERMISSION = re.compile(r"not authorized to perform: (?!s3:ListBucket)")
_LOGIN_REFUSED = re.compile(
    rb"<Code>(ExpiredToken|InvalidToken|TokenRefreshRequired|InvalidAccessKeyId"
    rb"|SignatureDoesNotMatch|RequestTimeTooSkewed|AuthenticationFailed)</Code>"
)
_SIGNED = re.compile(r"[?&]([\w-]*signature|sig)=", re.IGNORECASE)


class Objects:
    """An object's own fault loses its record. Any other is an outage, and the record waits."""

    def __init__(self, settings: ObjectSettings, max_size: int) -> None:
        self._settings = settings
        self._max_size = max_size
        self._http: Any = None
        self._callers = {
            prefix: DeadlineCaller(f"cannot read {_shown(prefix)}", settings.timeout)
            for prefix in settings.allow
        }

    def read(self, uri: object) -> bytes:
        """A missing or forbidden object raises `BadRecord`; an outage, `Unavailable`."""
        if not isinstance(uri, str) or len(uri) > MAX_URI_LENGTH:
            raise BadRecord(Cause.MALFORMED, f"uri should be text, not {brief(uri)}")
        uri = f"file://{uri}" if uri.startswith("/") else uri
        prefix = next((p for p in self._settings.allow if uri.startswith(p)), None)
        if prefix is None or _ESCAPES.search(unquote(unquote(uri.removeprefix(prefix)))):
            raise _missing(uri, "is not under a prefix in records.objects.allow")
        try:
            return self._callers[prefix].call(partial(self._fetch, uri, prefix))
        except Unavailable:
            # Ends a download that was left behind, which a trickling server would keep going.
            http, self._http = self._http, None
            if http is not None:
                http.close()
            raise

    def _fetch(self, uri: str, prefix: str) -> bytes:
        with as_outage(f"cannot read {_shown(prefix)}"):
            if uri.startswith(("http://", "https://")):
                return self._download(uri)
            from fsspec.core import url_to_fs

            options = {"use_listings_cache": False} | self._settings.options
            store, root = url_to_fs(prefix, **options)
            read = self._get_from_s3 if uri.startswith(("s3://", "s3a://")) else self._open
            return read(uri, store, root, f"{root.rstrip('/')}/{uri.removeprefix(prefix)}")

    def _open(self, uri: str, store: Any, root: str, path: str) -> bytes:
        is_local = uri.startswith("file://")
        try:
            if is_local:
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
            if is_local and error.errno in (errno.ENAMETOOLONG, errno.ELOOP, errno.EINVAL):
                raise _missing(uri, "is not a valid name") from None
            raise

    def _get_from_s3(self, uri: str, store: Any, root: str, path: str) -> bytes:
        """One GET, since S3 answers a HEAD without the code that says whose fault it is."""
        seconds = self._settings.timeout.total_seconds()
        try:
            # fsspec cancels the request at this timeout, so that the next one can start.
            data = store.cat_file(path, start=0, end=self._max_size + 1, timeout=seconds)
        except OSError as error:
            code, message = s3_error(error)
            if code == "InvalidRange":  # an empty object has no first byte
                return b""
            if code not in _OBJECT_FAULTS:
                raise
            if code == "AccessDenied" and _LACKS_PERMISSION.search(message):
                store.ls(root)  # if the prefix is closed to us as well, the fault is ours
            raise _missing(uri, _OBJECT_FAULTS[code]) from None
        return self._join([data])

    def _download(self, uri: str) -> bytes:
        """fsspec follows redirects out of a prefix, and takes an outage for a missing file."""
        import httpx

        if (http := self._http) is None:
            headers = self._settings.options.get("headers", {}) | {"accept-encoding": "identity"}
            timeout = self._settings.timeout.total_seconds()
            http = self._http = httpx.Client(headers=headers, timeout=timeout)
        with http.stream("GET", uri) as response:
            status = response.status_code
            if status == 200:
                return self._join(response.iter_raw())
            if status >= 500 or status in (401, 407, 408, 429):
                raise Unavailable(f"cannot read {_shown(uri)}: HTTP {status}")
            # A signature in the record's own URL stays expired, however long the stream waits.
            refusal = _LOGIN_REFUSED.search(next(response.iter_raw(_ERROR_BYTES), b""))
            if refusal and not _SIGNED.search(uri):
                raise Unavailable(f"cannot read {_shown(uri)}: {refusal[1].decode()}")
            raise _missing(uri, f"gives HTTP {status}")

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
