from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from monitor.domain.errors import MonitorError
from monitor.store.schema.rollup_tables import metadata
from monitor.store.upkeep.migrate import VERSION_TABLE, open_database
from tests.store import recorded_schema
from tests.support.site import Site


@pytest.mark.parametrize("builder", [command, recorded_schema], ids=["migrated", "recorded"])
def test_the_migrations_build_the_schema_that_the_code_uses(database_url, monkeypatch, builder):
    monkeypatch.setattr("monitor.store.upkeep.migrate.command", builder)
    with closing(open_database(database_url)) as database, database.read() as tx:
        context = MigrationContext.configure(tx, opts={"version_table": VERSION_TABLE})
        assert compare_metadata(context, metadata) == []


@pytest.mark.slow
def test_replicas_that_start_together_take_turns(tmp_path, database_url):
    with Site(tmp_path, {"database": database_url}) as site:
        site.feed("clean", 1)
        replicas = [site.start("--until-idle", ready=False) for _ in range(3)]
        assert [(each.wait(), "error" in each.log) for each in replicas] == [(0, False)] * 3
        assert site.status["samples"] == 64


def test_a_database_from_a_newer_version_is_refused_untouched(database_url):
    version = sa.table(VERSION_TABLE, sa.column("version_num"))
    with closing(open_database(database_url)) as database:
        with database.write() as tx:
            tx.execute(version.update().values(version_num="9999"))
        with pytest.raises(MonitorError, match="newer drift-monitor"):
            open_database(database_url)
        with database.read() as tx:
            assert tx.scalar(version.select()) == "9999"
