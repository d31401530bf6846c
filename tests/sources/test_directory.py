import os
import time
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest

from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import DirectorySourceSettings
from monitor.domain.errors import Cause, Unavailable, UsageError
from monitor.records.decoder import Decoder
from monitor.sources.directory import source as directory
from monitor.sources.opening import check_source, open_archive, open_source
from monitor.sources.senders import open_sender
from tests.sources.worker import Worker
from tests.support.records import npy

DECODING = DecodeSettings(max_size=1024)


@pytest.fixture(autouse=True)
def _scan_at_every_poll(monkeypatch):
    monkeypatch.setattr(directory, "SCAN_EVERY_S", 0)
    monkeypatch.setattr(directory, "REST_PER_SCAN", 0)
    monkeypatch.setattr(directory, "REST_PER_FULL_SCAN", 0)


@pytest.fixture
def spool(tmp_path):
    (tmp_path / "spool").mkdir()
    return tmp_path / "spool"


def settings_of(spool, **keys):
    return DirectorySourceSettings(type="directory", path=spool, **keys)


def worker(spool, cursors=None, owns=lambda: True, **keys):
    source = open_source("cameras", settings_of(spool, **keys), DECODING, owns)
    return Worker(source, cursors, accept=lambda record: record.value != b"half")


def put(spool, name, mtime=1000, value=None):
    path = spool / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(os.fsencode(name) if value is None else value)
    if mtime is not None:
        os.utime(path, (mtime, mtime))


def test_reads_by_mtime_then_name_and_passes_over_litter(spool):
    for name in [".DS_Store", "Thumbs.db", "a.npy.part", "b.TMP", "~$c", ".git/d", "__MACOSX/e"]:
        put(spool, name)
    os.mkfifo(spool / "pipe")
    (spool / "circle").symlink_to(spool)
    (spool / "dangling").symlink_to(spool / "absent")
    for name, mtime in [("a", 3), ("c", 2), ("b", 2), ("deep/er/z", 1)]:
        put(spool, name, mtime)

    reader = worker(spool).drain()

    assert reader.values == [b"deep/er/z", b"b", b"c", b"a"]
    assert [record.position.offset for record in reader.records] == [0, 1, 2, 3]
    assert reader.records[0].time == datetime.fromtimestamp(1, UTC)
    assert check_source(settings_of(spool)) == f"directory {spool}, 4 files"


def test_a_restart_reads_only_new_and_changed_files(spool):
    put(spool, "kept")
    put(spool, "changed")
    put(spool, "removed")
    cursors = worker(spool).drain().cursors
    put(spool, "changed", 2000)
    put(spool, "older", 5)
    (spool / "removed").unlink()

    reader = worker(spool, cursors).drain()

    assert [(r.value, r.position.offset) for r in reader.records] == [
        (b"older", 3),
        (b"changed", 4),
    ]
    assert sorted(key.path for key in cursors[0].files) == ["changed", "kept", "older"]


def test_quick_scans_find_new_and_removed_files_and_full_ones_overwritten(spool, monkeypatch):
    monkeypatch.setattr(directory, "REST_PER_FULL_SCAN", 100)
    put(spool, "overwritten")
    put(spool, "removed")
    reader = worker(spool).drain()
    put(spool, "new")
    put(spool, "overwritten", 2000)
    (spool / "removed").unlink()

    reader.run_until(lambda: len(reader.records) == 4)

    assert reader.values[2:] == [b"new", b"overwritten"]
    assert sorted(key.path for key in reader.cursors[0].files) == ["new", "overwritten"]


def test_a_seek_forgets_what_was_delivered_since(spool):
    put(spool, "a")
    reader = worker(spool).drain()
    stored = reader.cursors[0]
    put(spool, "b")
    reader.step()

    reader.source.seek(0, stored)
    reader.step()

    assert [(r.value, r.position.offset) for r in reader.records[1:]] == [(b"b", 1), (b"b", 1)]


def test_latest_keeps_what_arrives_during_a_restart(spool):
    put(spool, "before")
    first = worker(spool, start="latest").drain()
    put(spool, "meanwhile")
    assert first.values == []
    assert worker(spool, first.cursors, start="latest").drain().values == [b"meanwhile"]


def test_only_the_owner_reads(spool):
    put(spool, "a")
    lease = []
    reader = worker(spool, owns=lambda: bool(lease))
    assert not reader.step().drained
    lease.append("held")
    assert reader.drain().values == [b"a"]
    lease.clear()
    put(spool, "b")
    assert reader.step().revoked == {0}
    assert not reader.step().records


def test_a_half_written_file_blocks_no_other_and_is_read_once_whole(spool):
    put(spool, "slow", None, b"half")
    put(spool, "quick", time.time() + 1)
    reader = worker(spool, settle="1h")
    assert not any(reader.step().drained for _ in range(5))
    assert (reader.values, reader.lag) == ([b"quick"], {0: 0})

    put(spool, "slow", None, b"half and half")

    assert reader.drain().values == [b"quick", b"half and half"]


def test_a_file_from_the_future_settles_in_the_end(spool):
    put(spool, "broken", time.time() + 86_400, b"half")
    (record,) = worker(spool, settle="100ms").drain().records
    assert record.settled
    assert record.time <= datetime.now(UTC)


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_an_unmounted_volume_forgets_nothing(spool, leaves_mount_point):
    put(spool, "a")
    reader = worker(spool).drain()
    away = spool.rename(spool.with_name("away"))
    if leaves_mount_point:
        spool.mkdir()
        os.utime(spool, (1, 1))
        assert not reader.step().forgotten
    else:
        with pytest.raises(Unavailable, match="No such file"):
            reader.step()
        with pytest.raises(Unavailable):
            list(open_archive(settings_of(spool), DECODING).read([reader.records[0].position]))
    away.rename(spool)
    put(spool, "b")

    reader.step()

    assert reader.values == [b"a", b"b"]


def test_an_unreadable_subfolder_forgets_nothing(spool, monkeypatch):
    put(spool, "locked/a")
    put(spool, "gone")
    reader, scandir = worker(spool).drain(), os.scandir

    def refusing(path):
        if Path(path).name == "locked":
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    (spool / "gone").unlink()
    assert [key.path for key in reader.step().forgotten] == ["gone"]


def test_an_emptied_directory_empties_the_ledger(spool):
    put(spool, "a")
    reader = worker(spool).drain()
    (spool / "a").unlink()
    reader.step()
    assert reader.cursors[0].files == frozenset()


def test_an_oversized_file_is_never_read(spool):
    with (spool / "huge").open("wb") as file:
        file.truncate(1 << 40)
    (record,) = worker(spool).drain().records
    assert (record.value, record.fault[0]) == (b"", Cause.OVERSIZED)


def test_a_name_that_is_not_utf8_can_be_stored_and_read_again(spool):
    put(spool, os.fsdecode(b"caf\xe9"))
    (record,) = worker(spool).drain().records
    assert record.position.file.path.isascii()
    assert list(open_archive(settings_of(spool), DECODING).read([record.position])) == [record]


def test_archive_reads_the_files_that_are_unchanged(spool):
    for number, name in enumerate("abcd", start=1):
        put(spool, name, number)
    positions = [record.position for record in worker(spool).drain().records]
    (spool / "a").unlink()
    put(spool, "b", 9)
    archive = open_archive(settings_of(spool), DECODING)

    assert [record.value for record in archive.read(positions)] == [b"c", b"d"]
    since, until = datetime.fromtimestamp(4, UTC), datetime.fromtimestamp(9, UTC)
    assert [record.value for record in archive.between(since, until)] == [b"d"]
    assert archive.newest_time() == until


@pytest.mark.parametrize(
    "text", ["cam 1", "Tür.2", "../up", ".", "a/b", "50%25", "x.tmp", "#1", "a~id=b"]
)
def test_send_keeps_order_segment_and_id(tmp_path, text):
    spool = tmp_path / "new" / "spool"
    sender = open_sender(settings_of(spool), DECODING)
    for number, name in enumerate(["z.npy", "z.npy", ".a.tmp"]):
        sender.send(npy(np.full((1, 1), number)), name=name, segment=text, id=text)

    batches = [Decoder(DECODING).decode(record) for record in worker(spool).drain().records]

    assert [(b.inputs.item(), b.segment, b.id) for b in batches] == [
        (n, text, text) for n in range(3)
    ]
    assert list(spool.parent.iterdir()) == [spool]


def test_send_refuses_what_would_not_be_read_back(spool):
    sender = open_sender(
        settings_of(spool), DecodeSettings(segment={"field": "site"}, max_size=1024)
    )
    with pytest.raises(UsageError, match="the field site"):
        sender.send(b"x", name="a", segment="north")
    with pytest.raises(UsageError, match="max_size"):
        sender.send(bytes(1025), name="a")
    assert not list(spool.iterdir())
