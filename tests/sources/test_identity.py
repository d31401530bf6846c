"""Positions belong to a source: folders under the daemon, and the store on both databases."""

import shutil
from contextlib import closing
from datetime import UTC, datetime

import pytest

from monitor.domain.errors import Fenced
from monitor.domain.progress import Progress
from monitor.domain.records import Cursor, FileKey, SourceId
from monitor.store import intake, partitions, sources
from monitor.store.upkeep.migrate import open_database
from tests.sources.rereading import readable_again
from tests.support.site import images

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def watch(site, name):
    site.spool = site.folder / name
    site.spool.mkdir(exist_ok=True)
    site.configure(source={"type": "directory", "path": name})


def test_a_folder_is_known_when_copied_and_told_from_one_that_looks_alike(site):
    site.configure(rules=[])
    site.put(images(seed=1).inputs, name="a.npy", at=1000)
    site.run()

    shutil.copytree(site.spool, site.folder / "copy")
    shutil.rmtree(site.spool)
    watch(site, "copy")
    site.run()
    assert readable_again(site) == [64]

    watch(site, "other")
    site.put(images(seed=2).inputs, name="a.npy", at=1000)
    assert readable_again(site) == [0], "even before the daemon has seen the change"
    site.run()
    assert readable_again(site) == [0, 64]

    watch(site, "copy")
    site.run()
    assert readable_again(site) == [64, 0]


def test_a_change_parks_positions_keeps_counts_and_fences_the_old_readers(database_url):
    wide, narrow, file = SourceId("a", "1", 3), SourceId("b"), FileKey("x", 1, 2**62 + 1)

    def claim(partition, source=None):
        with database.write() as tx:
            if source:
                sources.enter(tx, "s", source, None)
            return partitions.claim(tx, "s", partition)

    def save(partition, claimed, offset, files=()):
        progress = Progress(offset, records=1, files=list(files), lag=offset)
        with database.write() as tx:
            return partitions.save(tx, "s", partition, claimed.revision, progress, {}, NOW)

    with closing(open_database(database_url)) as database:
        save(0, claim(0), 5, [file])  # as a release did, which named no source
        save(2, claim(2), 7)
        old = {partition: claim(partition, wide) for partition in range(3)}
        assert [each.cursor.offset for each in old.values()] == [5, None, 7]

        new = claim(0, narrow)
        assert new.cursor == Cursor()
        save(0, new, 1)
        with database.read() as tx:
            assert (intake.counts(tx, "s").records, intake.lag(tx, "s", NOW)) == (3, 1)

        assert claim(0, wide).cursor == Cursor(5, frozenset({file}))
        assert claim(2, wide).cursor.offset == 7
        for partition, claimed in [*old.items(), (0, new)]:
            with pytest.raises(Fenced):
                save(partition, claimed, 99)
