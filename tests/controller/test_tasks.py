"""Heavy work is done by any replica, and decided by the controller alone."""

from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from unittest import mock

import pytest

from monitor.config.root import load_config
from monitor.controller.tasks import runner
from monitor.controller.tasks.runner import Claims, TaskRunner
from monitor.daemon.assembly import assemble
from monitor.domain.tasks import COMPARISONS, TaskResult
from monitor.runtime.clock import utc_now
from monitor.store.leases import Holder
from monitor.store.upkeep.migrate import open_database
from monitor.store.work import tasks
from monitor.telemetry.metrics import Metrics
from tests.support.site import Site
from tests.support.swapping import AUTO, TO_NIGHT, shift


@pytest.fixture
def site(tmp_path):
    """Its controller has asked for a selection, which nobody has begun."""
    site = Site(tmp_path, swap=AUTO)
    with mock.patch.object(TaskRunner, "run", return_value=False):
        shift(site, "night")
    return site


@pytest.fixture
def database(site):
    with closing(open_database(load_config(site.config).database.get_secret_value())) as database:
        yield database


def work(site, database, host="other", lease=timedelta(minutes=1)):
    """One turn of a replica that is not the controller."""
    stream = assemble(load_config(site.config), database).streams["cameras"]
    job = TaskRunner("compare", stream, COMPARISONS, Claims(database, lease), Metrics(), utc_now)
    with mock.patch("monitor.runtime.lease.this_process", return_value=Holder(host, 1, 0)):
        return job.run(None)


def listed(database):
    with database.read() as tx:
        return tasks.listed(tx, "cameras", COMPARISONS)


def test_another_replica_compares_and_only_the_controller_decides(site, database):
    assert work(site, database)
    assert (site.decisions(), work(site, database)) == ([], False)
    with mock.patch.object(TaskRunner, "run", return_value=False):
        site.run()
    assert site.decisions() == [TO_NIGHT]


def test_a_replica_with_other_settings_leaves_the_task(site, database):
    site.configure(swap={**AUTO, "min_gain": 0.99})
    assert not work(site, database)


def test_a_task_is_done_once_and_firing_segments_go_first(site, database):
    (first,) = listed(database)
    with database.write() as tx:
        tasks.remove(tx, [first])
        calm, firing = (tasks.add(tx, replace(first, id=0, urgent=u)) for u in (False, True))
    begun = []

    def answer(claim, stream, task, clock):
        begun.append(task.id)
        work(site, database, f"host-{task.id}")
        return TaskResult()

    with mock.patch.object(runner, "answer", answer):
        work(site, database)
    assert begun == [firing.id, calm.id]


def test_the_task_of_a_frozen_replica_is_taken_over_and_its_late_answer_dropped(site, database):
    real_answer = runner.answer

    def freeze(*arguments):
        with mock.patch.object(runner, "answer", real_answer):
            assert work(site, database, "third")
        return TaskResult()

    with mock.patch.object(runner, "answer", freeze), mock.patch("time.monotonic", return_value=0):
        assert work(site, database, lease=timedelta(0))
    (task,) = listed(database)
    assert task.result.decision.choice == "night"
