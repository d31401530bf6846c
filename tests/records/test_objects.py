import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer

import fsspec
import numpy as np
import pytest

from monitor.domain.errors import Cause, Unavailable
from tests.support.records import decode, npy, rejection

INPUTS = np.ones((2, 3), np.float32)


def reference(uri, **fields):
    return json.dumps({"uri": str(uri), **fields}).encode()


@pytest.fixture
def frames(tmp_path):
    for name in ("frames/a [1].npy", "frames-private/a.npy", "private.npy"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(npy(INPUTS))
    (tmp_path / "frames/link.npy").symlink_to(tmp_path / "private.npy")
    (tmp_path / "frames/folder").mkdir()
    return tmp_path / "frames"


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_a_record_points_to_a_file(frames, scheme):
    value = reference(f"{scheme}{frames}/a [1].npy", camera="door")
    batch = decode(value, objects={"allow": [str(frames)]}, segment={"field": "camera"})
    assert np.array_equal(batch.inputs, INPUTS)
    assert batch.segment == "door"
    assert "records.objects.allow" in str(rejection(value))


@pytest.mark.parametrize(
    "rest",
    [
        "/absent.npy",
        "/folder",
        "/*.npy",
        "/a\0",
        "/" + "x" * 300,
        "/link.npy",
        "/../private.npy",
        "/%2e%2e/private.npy",
        "-private/a.npy",
        "/a [1].npy::memory://a",
    ],
)
def test_only_files_under_the_prefix_are_read(frames, rest):
    error = rejection(reference(f"{frames}{rest}"), objects={"allow": [str(frames)]})
    assert error.cause is Cause.MISSING_OBJECT


def test_objects_have_the_limits_of_records(frames):
    allowed = {"objects": {"allow": [str(frames)]}}
    with (frames / "huge").open("wb") as file:
        file.truncate(1 << 40)
    (frames / "circle").write_bytes(reference(frames / "circle"))
    assert rejection(reference(frames / "huge"), **allowed).cause is Cause.OVERSIZED
    assert rejection(reference(frames / "circle"), **allowed).cause is Cause.MALFORMED


def test_an_unmounted_folder_is_an_outage(tmp_path):
    with pytest.raises(Unavailable):
        decode(reference(tmp_path / "gone/a.npy"), objects={"allow": [str(tmp_path / "gone")]})


def test_any_fsspec_store():
    fsspec.filesystem("memory").pipe("/bucket/a.npy", npy(INPUTS))
    allowed = {"objects": {"allow": ["memory://bucket"]}}
    assert np.array_equal(decode(reference("memory://bucket/a.npy"), **allowed).inputs, INPUTS)
    assert rejection(reference("memory://bucket/b.npy"), **allowed).cause is Cause.MISSING_OBJECT


class Store(BaseHTTPRequestHandler):
    """Answers with the status that the path ends in."""

    def do_GET(self):
        self.send_response(int(self.path.partition("?")[0][-3:]))
        self.send_header("Location", "/private/200")
        self.end_headers()
        self.wfile.write(npy(INPUTS))

    def log_message(self, *arguments):
        pass


@contextmanager
def serving():
    with HTTPServer(("127.0.0.1", 0), Store) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/frames"
        finally:
            server.shutdown()


def test_over_http_a_missing_object_is_rejected_and_an_outage_waits():
    with serving() as url:
        allowed = {"objects": {"allow": [url]}}
        assert np.array_equal(decode(reference(f"{url}/200"), **allowed).inputs, INPUTS)
        for status in (404, 302):
            error = rejection(reference(f"{url}/{status}?signature=secret"), **allowed)
            assert error.cause is Cause.MISSING_OBJECT
            assert "secret" not in str(error)
        with pytest.raises(Unavailable, match="503"):
            decode(reference(f"{url}/503"), **allowed)
    with pytest.raises(Unavailable):
        decode(reference(f"{url}/200"), **allowed)
