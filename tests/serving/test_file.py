import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta

import pytest

from monitor.domain.errors import Unavailable
from monitor.serving.file import read_swap, whole_path
from tests.support.outgoing import activation, fleet, publisher, route


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "swap.json"


def test_the_published_swap(path):
    publisher(type="file", path=path).publish(activation())
    assert json.loads(path.read_text()) == {
        "stream": "cameras",
        "generation": 2,
        "model": "night",
        "version": "night-sha",
        "weights": "/zoo/night.pt",
        "time": "2024-05-01T12:00:00.000000Z",
    }


def test_a_lower_generation_never_replaces_a_higher(path):
    publisher(type="file", path=path).publish(activation("night", 3))
    publisher(type="file", path=path).publish(activation("day", 2))
    assert read_swap(path) == activation("night", 3)


def test_a_damaged_file_is_replaced(path):
    path.parent.mkdir()
    path.write_bytes(b'{"generation": 9\xff')
    publisher(type="file", path=path).publish(activation())
    assert read_swap(path) == activation()


def test_two_streams_cannot_share_a_file(path):
    publisher(type="file", path=path).publish(activation())
    with pytest.raises(Unavailable, match="give each stream its own file"):
        publisher(type="file", path=path).publish(activation(stream="docks", generation=5))


def test_a_path_that_cannot_be_written_is_an_outage(path):
    path.mkdir(parents=True)
    with pytest.raises(Unavailable, match="Is a directory"):
        publisher(type="file", path=path).publish(activation())


def test_what_is_published_is_read_back_and_reading_creates_nothing(path):
    swaps = publisher(type="file", path=path)
    assert swaps.published("cameras") is None
    assert not path.parent.exists()
    swaps.publish(activation())
    assert (swaps.published("cameras"), swaps.published("docks")) == (activation(), None)
    path.write_text("damaged")
    assert swaps.published("cameras") is None


def test_a_hung_mount_is_an_outage_that_holds_one_thread(tmp_path, monkeypatch):
    os.mkfifo(path := tmp_path / "swap.json")
    monkeypatch.setattr("monitor.serving.file.TIMEOUT", timedelta(seconds=0.1))
    swaps, before = publisher(type="file", path=path), set(threading.enumerate())
    for call in (lambda: swaps.published("cameras"), lambda: swaps.publish(activation())) * 2:
        with pytest.raises(Unavailable, match="no answer within"):
            call()
    (stuck,) = set(threading.enumerate()) - before
    path.write_text("")
    stuck.join()


def test_a_reader_of_two_racing_writers_sees_whole_files_in_order(path):
    def write(generations):
        for generation in generations:
            with suppress(Unavailable):  # the other writer has the lock
                publisher(type="file", path=path).publish(activation(generation=generation))

    write([0])
    seen = [0]
    with ThreadPoolExecutor() as pool:
        writers = [pool.submit(write, range(first, 200, 2)) for first in (1, 2)]
        while not all(writer.done() for writer in writers):
            seen.append(json.loads(path.read_text())["generation"])
    assert [writer.exception() for writer in writers] == [None, None]
    assert seen == sorted(seen)
    assert read_swap(path).generation > 0


def test_exceptions_go_under_a_key_of_their_own(path):
    swap = activation("day", exceptions=(route("night", "door", "till"),), segments=("till",))
    publisher(type="file", path=path).publish(swap)
    published = json.loads(path.read_text())
    assert (published["model"], published["segments"]) == ("day", ["till"])
    assert published["exceptions"] == [
        {
            "model": "night",
            "version": "night-sha",
            "weights": "/zoo/night.pt",
            "segments": ["door", "till"],
            "parent": None,
        }
    ]
    assert (read_swap(path), whole_path(path).exists()) == (swap, False)


def test_a_fleets_swap_leaves_the_default_where_the_first_release_reads_it(path):
    swaps = publisher(type="file", path=path)
    swaps.publish(activation("day"))
    default = json.loads(path.read_text())
    swaps.publish(swap := activation("day", 3, exceptions=(route("fog", *fleet()),)))
    assert json.loads(path.read_text()) == default | {"generation": 3, "exceptions": None}
    assert swaps.published("cameras") == swap

    whole_path(path).unlink()
    assert swaps.published("cameras") is None
    swaps.publish(activation("night", 2))
    swaps.publish(swap)
    assert swaps.published("cameras") == swap
    swaps.publish(activation("day", 4))
    assert not whole_path(path).exists()
