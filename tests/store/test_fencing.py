"""Revisions and epochs refuse a replica that has been replaced, on both databases."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from monitor.domain.errors import Fenced, Unavailable
from monitor.domain.progress import Progress
from monitor.runtime.lease import Lease, this_process
from monitor.store import intake, partitions
from monitor.store.leases import Holder
from monitor.store.upkeep.migrate import open_database

NOW = datetime(2030, 1, 1, tzinfo=UTC)
LONG, NONE = timedelta(minutes=5), timedelta(0)


@pytest.fixture
def database(database_url):
    with closing(open_database(database_url)) as database:
        yield database


def lease(database, holder, length=LONG):
    holder = Holder(holder, 1, 0.0) if isinstance(holder, str) else holder
    taken = Lease(database, "controller", length, holder)
    taken.renew()
    return taken


def test_only_the_latest_claim_may_write_and_only_once(database):
    def claim():
        with database.write() as tx:
            return partitions.claim(tx, "s", 0)

    def save(revision):
        with database.write() as tx:
            partitions.save(tx, "s", 0, revision, Progress(7, records=1, samples=5), {}, NOW)

    old, new = claim(), claim()
    with pytest.raises(Fenced):
        save(old.revision)
    save(new.revision)
    with pytest.raises(Fenced):
        save(new.revision)
    with database.read() as tx:
        assert intake.counts(tx, "s").samples == 5
    assert claim().cursor.offset == 7


def test_one_of_many_takes_the_lease_and_another_once_it_is_released(database):
    with ThreadPoolExecutor(6) as pool:
        rivals = list(pool.map(lambda host: lease(database, host), "abcdef"))
    (winner,) = [each for each in rivals if each.leadership()]
    leadership = winner.leadership()
    winner.release()
    assert lease(database, "g").leadership().epoch == leadership.epoch + 1
    with pytest.raises(Fenced):
        leadership.confirm()


def test_an_expired_lease_passes_on_and_its_holder_learns_of_it(database):
    frozen = lease(database, "a", NONE)
    successor = lease(database, "b")
    frozen.length = LONG
    frozen.renew()
    assert (frozen.leadership(), successor.leadership().epoch) == (None, 2)


def test_leases_that_are_renewed_together_each_have_their_own_fate(database):
    lease(database, "a")
    names = ("controller", "free", "given up")
    wanted = [Lease(database, name, LONG, Holder("b", 1, 0.0)) for name in names]
    wanted[2].release()
    for _ in range(2):
        Lease.renew_together(wanted)
        assert [(held := each.leadership()) and held.epoch for each in wanted] == [None, 1, None]


def test_only_a_dead_process_on_this_host_is_replaced_at_once(database):
    me = this_process()
    lease(database, me._replace(started=me.started - 100))
    assert lease(database, "elsewhere").leadership() is None
    assert lease(database, me).leadership() is not None
    assert lease(database, me._replace(pid=me.pid + 1)).leadership() is None


def test_a_takeover_waits_for_the_open_transaction_and_a_renewal_does_not(postgres_url):
    with closing(open_database(postgres_url)) as database, ThreadPoolExecutor(1) as pool:
        holder = lease(database, "a")
        with holder.leadership().write():
            holder.length = NONE
            pool.submit(holder.renew).result(30)
            takeover = pool.submit(lease, database, "b")
            with pytest.raises(TimeoutError):
                takeover.result(0.5)
        assert takeover.result(30).leadership()


def test_an_unreachable_database_is_reported_without_its_password():
    with pytest.raises(Unavailable) as caught:
        open_database("postgresql://me:hunter2@127.0.0.1:1/none?password=hunter2")
    assert "hunter2" not in str(caught.value)
