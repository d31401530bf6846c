import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from monitor.domain.errors import Unavailable
from monitor.serving.file import read_swap
from tests.support.outgoing import activation, publisher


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
