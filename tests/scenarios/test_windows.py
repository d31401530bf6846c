"""Each sample counts once, however records are cut, and a bad record costs only itself."""

import io
import json
import pickle
import time
from datetime import datetime

import numpy as np
import pytest

from tests.support.processes import wait_until
from tests.support.records import npy, npz
from tests.support.site import Site, images

LONG_AGO = 1_600_000_000


def sizes(site):
    return [(window["segment"], window["samples"]) for window in site.json("history")]


@pytest.mark.parametrize("chunk", [1, 7, 200])
def test_chunking_does_not_matter(site, chunk):
    inputs = images(count=200).inputs
    for start in range(0, 200, chunk):
        site.put(inputs[start : start + chunk])
    np.save(site.folder / "all.npy", inputs)
    site.run()
    stored, scored = site.json("history"), site.json("score", site.folder / "all.npy")
    assert [window["samples"] for window in stored] == [64, 64, 64, 8]
    for window, expected in zip(stored, scored, strict=True):
        assert window["layers"] == pytest.approx(expected["layers"], rel=1e-4)
        assert window["confidence"] == pytest.approx(expected["confidence"], rel=1e-4)


def test_a_second_run_reads_only_what_is_new(tmp_path, database_url):
    site = Site(tmp_path, {"database": database_url})
    site.feed("clean", 2)
    site.run()
    site.run()
    site.feed("clean", 1)
    site.run()
    assert sizes(site) == [("", 64)] * 3
    assert site.status["samples"] == 192


def test_a_window_closes_by_its_records_times_and_takes_the_last(site):
    for seconds in (0, 200, 301, 400):
        site.put(images(count=10).inputs, at=LONG_AGO + seconds)
    site.run()
    found = [(w["samples"], datetime.fromisoformat(w["time"])) for w in site.json("history")]
    assert [(n, at.timestamp() - LONG_AGO) for n, at in found] == [(20, 200), (20, 400)]


def test_a_time_in_the_future_is_capped_at_arrival(site):
    site.feed("clean", 1, at=time.time() + 86_400)
    site.run()
    assert datetime.fromisoformat(site.json("history")[0]["time"]).timestamp() <= time.time()


def test_segments_have_their_own_windows_and_a_bound(site):
    site.configure(max_segments=2)
    for segment in ("gate", "yard", "gate", "dock", "roof", ""):
        site.put(images(count=32).inputs, segment=segment)
    site.run()
    assert sorted(sizes(site)) == [("", 32), ("(overflow)", 64), ("gate", 64), ("yard", 32)]
    assert "raise max_segments" in site.cli("status").out


def pickled():
    file = io.BytesIO()
    np.save(file, np.array([{}], dtype=object))
    return file.getvalue()


def test_bad_records_are_stored_with_their_cause_and_the_stream_goes_on(tmp_path, database_url):
    site = Site(tmp_path, {"database": database_url}, records={"max_size": "1MiB"})
    good = images(count=16)
    late_overflow = np.zeros((300, 1, 28, 28), np.float32)
    late_overflow[-1] = 3e38
    bad = {
        "truncated": (npy(good.inputs)[:-9], "malformed"),
        "pickled": (pickled(), "pickled"),
        "pickle": (pickle.dumps([1, 2]), "pickled"),
        "empty": (b"", "empty"),
        "nan": (npy(np.full((2, 1, 28, 28), np.nan, np.float32)), "non_finite"),
        "overflow": (npy(late_overflow), "non_finite"),
        "shape": (npy(np.zeros((2, 5, 28, 28), np.float32)), "wrong_shape"),
        "huge": (npy(np.zeros((2000, 1, 28, 28), np.uint8)), "oversized"),
        "labels": (npz(inputs=good.inputs, labels=good.labels + 10), "bad_labels"),
    }
    for index, (name, (value, _)) in enumerate(bad.items()):
        site.put(good.inputs, at=LONG_AGO + 2 * index)
        site.put(value, name=name, at=LONG_AGO + 2 * index + 1)
    site.run()
    causes = {row["file"]: row["cause"] for row in site.json("rejections")}
    assert causes == {name: cause for name, (_, cause) in bad.items()}
    assert (site.status["samples"], site.status["rejected_records"]) == (16 * 9, 9)
    assert sizes(site) == [("", 64), ("", 64), ("", 16)]


def test_a_file_being_written_is_rejected_only_once_it_has_settled(site):
    site.configure(source={"type": "directory", "path": "spool", "settle": "1s"})
    path = site.put(npy(images().inputs)[:500])
    site.run()
    assert time.time() - path.stat().st_mtime >= 1
    assert site.status["rejected_records"] == 1


def test_a_request_logged_twice_counts_once(site):
    def event(request):
        tensor = {"name": "x", "shape": [1, 1, 28, 28], "datatype": "UINT8", "data": [9] * 784}
        kind = "org.kubeflow.serving.inference.request"
        envelope = {"specversion": "1.0", "id": request, "type": kind, "source": "s"}
        return json.dumps({**envelope, "data": {"inputs": [tensor]}}).encode()

    for request in ("a", "a", "b"):
        site.put(event(request))
    site.run()
    site.put(event("b"))
    site.run()
    assert (site.status["samples"], site.status["records"]) == (2, 4)


def test_sampling_is_recorded_and_only_while_behind(site):
    site.configure(sampling={"when_behind": "1h", "keep": 0.25})
    for index in range(100):
        site.put(images(count=1).inputs, at=LONG_AGO + index)
    site.put(images(count=50).inputs)
    site.run()
    status = site.status
    assert 60 < status["sampled_out_records"] < 90
    assert status["samples"] == 150 - status["sampled_out_records"]
    assert "sampling passed over" in site.cli("status").out


def test_signals_of_any_length_share_a_window(site):
    layers = "nn.Unflatten(1, (1, -1)), nn.BatchNorm1d(1)"
    code = f"from torch import nn\ndef build(): return nn.Sequential({layers})"
    site.manifest.with_name("waves.py").write_text(code)
    site.manifest.write_text("models: {day: {factory: 'waves:build', outputs: none}}")
    rng = np.random.default_rng(0)
    files = [site.put(rng.normal(size=(32, length)).astype(np.float32)) for length in (100, 120)]
    site.cli("calibrate", *files)
    site.run()
    assert sizes(site) == [("", 64)]


def test_no_mtime_stalls_a_directory(site):
    for at in (1.1e10, -1e9):
        site.feed("clean", 1, at=at)
    site.run()
    site.run()
    assert site.status["samples"] == 128


def test_a_file_that_is_written_on_and_on_does_not_keep_a_run_from_ending(site):
    site.configure(source={"type": "directory", "path": "spool", "settle": "500ms"})
    site.feed("clean", 1)
    daemon = site.start("--until-idle", ready=False)

    def write_on():
        with (site.spool / "producer.txt").open("a") as log:
            log.write("still here\n")
        return daemon.popen.poll() == 0

    wait_until(write_on, "the run to end")
    assert site.status["samples"] == 64
