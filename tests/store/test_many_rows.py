"""Rows stored together, which PostgreSQL takes as arrays, read back as if stored one by one."""

from contextlib import closing

import pytest
import sqlalchemy as sa

from monitor.store import windows
from monitor.store.database import upsert
from monitor.store.schema.rollup_tables import DAY, series, signal_rollups
from monitor.store.schema.tables import last_readings
from monitor.store.upkeep.migrate import open_database
from tests.support.history import STREAM, store, window

NAMES = ["NULL", "", '{"a",b}', "back\\slash", "nul\0", "lone\udc80", "日本", " x ", "%s", "a'b"]


@pytest.fixture
def database(database_url):
    with closing(open_database(database_url)) as database:
        yield database


@pytest.mark.parametrize("repeated", [[], ["NULL", "nul\\0"]])
def test_odd_values_and_repeated_keys(database, repeated):
    rows = [
        {
            "segment": name,
            "generation": index,
            "window_id": 2**index + 2**40 * (index % 2),
            "is_merged": index % 2 == 0,
            "drift": [None, 1, 0.1, 1e-300][index % 4],
            "signals": [{name: [0.1]}, [[1], [2, 3]], None][index % 3],
        }
        for index, name in enumerate(NAMES + repeated)
    ]
    with database.write() as tx:
        upsert(tx, last_readings, *({"stream": "together", **row} for row in rows))
        for row in rows:
            upsert(tx, last_readings, {"stream": "apart", **row})
        query = last_readings.select().order_by("generation")
        together, apart = (
            [row[1:] for row in tx.execute(query.filter_by(stream=stream))]
            for stream in ("together", "apart")
        )
    assert together == apart
    assert len(together) == len(NAMES)


def test_windows_keep_their_order_and_each_segment_one_series(database):
    for turn in range(2):
        store(database, [window(turn, n / 8, segment=name) for n, name in enumerate(NAMES)])
    stored = list(windows.history(database, [STREAM]))
    assert [each.scores.drift for each in stored] == 2 * [n / 8 for n in range(len(NAMES))]
    daily = sa.select(signal_rollups.c.windows).join(series, series.c.id == signal_rollups.c.series)
    daily = daily.where(series.c.name == "drift", ~series.c.whole, signal_rollups.c.step == DAY)
    with database.read() as tx:
        assert tx.scalars(daily).all() == len(NAMES) * [2]
