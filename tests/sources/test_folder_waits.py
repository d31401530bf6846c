"""A folder that hangs is an outage, and one that is behind says so."""

import os
import time
from contextlib import closing
from datetime import timedelta
from threading import Event
from unittest.mock import Mock

import pytest

from monitor.config.root import load_config
from monitor.config.stream.records import DecodeSettings
from monitor.config.stream.sources import DirectorySourceSettings, KafkaSourceSettings
from monitor.daemon.replica import Replica
from monitor.domain.errors import Unavailable
from monitor.follower import feeds
from monitor.sources import portion, quiet
from monitor.sources.directory import deadline
from monitor.sources.opening import check_source, open_archive, open_source
from monitor.sources.senders import open_sender
from monitor.worker import inputs
from monitor.worker.windowing import WindowFiller
from tests.sources.worker import Worker
from tests.support.processes import wait_until
from tests.support.site import images

DEFAULTS = DecodeSettings()
SHORT = timedelta(milliseconds=300)


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "a").write_bytes(b"a")
    return DirectorySourceSettings(type="directory", path=tmp_path)


@pytest.mark.parametrize("call", ["scandir", "open"])
def test_a_hung_mount_is_an_outage_and_loses_nothing(settings, monkeypatch, call):
    reader = Worker(open_source("s", settings, DEFAULTS, lambda: True)).drain()
    (settings.path / "b").write_bytes(b"b")
    mounted, real = Event(), getattr(os, call)
    with monkeypatch.context() as patch:
        patch.setattr(deadline, "STEP_TIMEOUT", SHORT)
        patch.setattr(os, call, lambda *arguments: mounted.wait() and real(*arguments))
        deadline._caller.cache_clear()
        try:
            for wait in (
                lambda: reader.run_until(lambda: False),
                lambda: check_source(settings),
                lambda: list(open_archive(settings, DEFAULTS).read([reader.records[0].position])),
                lambda: open_sender(settings, DEFAULTS).send(b"c", name="c"),
            ):
                with pytest.raises(Unavailable, match=f"{settings.path}: no answer within"):
                    wait()
        finally:
            mounted.set()
            deadline._caller.cache_clear()
    reader.run_until(lambda: reader.values == [b"a", b"b"])


def test_slow_steps_may_together_outlast_the_deadline(tmp_path, monkeypatch):
    monkeypatch.setattr(deadline, "STEP_TIMEOUT", timedelta(seconds=1))
    monkeypatch.setattr(deadline, "_TURN_S", 0)
    assert len(deadline.each_in_time(tmp_path, (time.sleep(0.01) for _ in range(110)))) == 110


def test_a_pipe_in_a_files_place_holds_up_neither_archive_nor_follower(settings, monkeypatch):
    (record,) = Worker(open_source("s", settings, DEFAULTS, lambda: True)).drain().records
    (pipe := settings.path / "a").unlink()
    os.mkfifo(pipe)
    assert list(open_archive(settings, DEFAULTS).read([record.position])) == []

    monkeypatch.setattr(feeds, "TIMEOUT", SHORT)
    with pytest.raises(Unavailable, match="no answer within"):
        feeds.open_feed(pipe).read("cameras")
    pipe.write_bytes(b"")  # ends the read that was left behind


def test_a_quiet_folder_is_scanned_less_often_until_a_file_comes(settings, monkeypatch):
    def sleep(seconds):
        now[0] += seconds

    def scans_in(seconds):
        until, scans[:] = now[0] + seconds, []
        while now[0] < until:
            reader.step(0.25)
        return len(scans)

    now, scans, scandir = [time.monotonic()], [], os.scandir
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(os, "scandir", lambda path: scans.append(path) or scandir(path))
    reader = Worker(open_source("s", settings, DEFAULTS, lambda: True)).drain()
    assert scans_in(quiet.QUIET_AFTER_S) >= 49
    assert scans_in(10) <= 11
    (settings.path / "b").write_bytes(b"b")
    assert scans_in(5) >= 20
    assert reader.values == [b"a", b"b"]


def test_files_are_lag_until_they_are_scored(site, monkeypatch):
    lags, take = [], WindowFiller.take

    def watched(*arguments):
        lags.append(site.status["lag"])
        take(*arguments)

    monkeypatch.setattr(inputs, "SAVE_SECONDS", 0)
    monkeypatch.setattr(WindowFiller, "take", watched)
    for _ in range(3):
        site.put(images(count=256).inputs, at=time.time() - 60)
    replica = Replica(load_config(site.config), Event())
    try:
        with closing(replica.readers()["cameras"][0]) as worker:
            wait_until(lambda: worker.step(), "the files to be scored")
            assert min(lags[1:]) > 0
            assert site.status["lag"] > 0, "more may have arrived meanwhile"
            wait_until(lambda: worker.step() and site.status["lag"] == 0, "the lag to end")
    finally:
        replica.close(patience=0)


@pytest.mark.parametrize("kind", ["directory", "kafka"])
def test_a_slow_caller_gets_few_records_at_a_time_and_so_hears_of_its_lag(
    kind, tmp_path, request, monkeypatch
):
    if kind == "kafka":
        kafka = request.getfixturevalue("kafka")
        settings = KafkaSourceSettings(
            type=kind, bootstrap_servers=kafka.servers, topic=kafka.create_topic()
        )
    else:
        settings = DirectorySourceSettings(type=kind, path=tmp_path)
    with closing(open_sender(settings, DEFAULTS)) as sender:
        for number in range(60):
            sender.send(b"x", name=f"{number}.bin")
    now = [0.0]
    monkeypatch.setattr(portion, "time", Mock(monotonic=lambda: now[0]))
    with closing(open_source(tmp_path.name, settings, DEFAULTS, lambda: True)) as source:
        reader, sizes = Worker(source), []
        while len(reader.records) < 30:
            if size := len(reader.step().records):
                sizes.append(size)
                now[0] += size  # a second for each
        assert set(sizes[1:]) == {2}
        assert reader.lag == {0: 60 - len(reader.records)}
        reader.step()  # its records take no time
        assert len(reader.step().records) > 2
