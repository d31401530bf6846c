"""Which streams' jobs rest."""

import time
from contextlib import closing
from datetime import timedelta
from unittest.mock import Mock

from monitor.controller.jobs import Job
from monitor.daemon.wakefulness import Alertness, Wakefulness
from monitor.runtime.lease import CONTROLLER, Lease
from monitor.store.upkeep.migrate import open_database
from tests.support.history import STREAM, register, store, store_alert, store_swap, window


def test_only_a_stream_with_nothing_open_falls_asleep(database_url, monkeypatch):
    with closing(open_database(database_url)) as database:
        for name in (STREAM, "alerting", "swapping", "calm"):
            register(database, name)
        store(database, [window(0)], evaluate=False)
        store_alert(database, stream="alerting")
        store_alert(database, stream="calm", resolved=1)
        store_swap(database, stream="swapping")
        (lease := Lease(database, CONTROLLER, timedelta(hours=1))).renew()
        wakefulness = Wakefulness()
        assert set(wakefulness.look(lease).values()) == {Alertness.AWAKE}

        later = time.monotonic() + 600
        monkeypatch.setattr("monitor.daemon.wakefulness.time", Mock(monotonic=lambda: later))
        assert wakefulness.look(lease) == {
            STREAM: Alertness.AWAKE,
            "alerting": Alertness.DOZING,
            "swapping": Alertness.DOZING,
        }


def test_a_job_slows_down_only_if_it_may():
    job = Job("evaluate", 0.25, print, rests=True)
    assert [each.interval(job) for each in Alertness] == [0.25, 10, 60]
    assert Alertness.ASLEEP.interval(job._replace(rests=False)) == 0.25
