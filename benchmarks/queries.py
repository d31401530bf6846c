"""How long the dashboard's queries take on a long history, and on one ten times as long.

python -m benchmarks.queries sqlite|postgres [--days 20] [--growth 10] [--segments 20]
"""

import argparse
import os
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta

import numpy as np
import sqlalchemy as sa
from fastapi.testclient import TestClient

from monitor.domain.swaps import Phase
from monitor.domain.time import format_time
from monitor.store.database import Database, Transaction
from monitor.store.schema import tables
from monitor.store.schema.rollup_tables import DAY, HOUR, MINUTE, layer_rollups, signal_rollups
from monitor.store.upkeep.migrate import open_database
from tests.support import history
from tests.support.postgres import Postgres

WINDOWS_A_DAY = 50_000
LAYERS = [f"layer{index // 5 + 1}.{index % 5}.bn" for index in range(20)]  # as in ResNet-18
SIGNALS = ("adjusted_drift", "p_value", "confidence", "entropy")
PARTITIONS = 4
REPEATS = 7

_COPIED = (
    *(tables.windows, signal_rollups, layer_rollups),
    *(tables.alerts, tables.swaps, tables.traffic),
)


def write_day(database: Database, segments: int) -> None:
    """One day, through the code that the daemon stores and rolls up windows with."""
    rng = np.random.default_rng(0)
    shares = 1 / np.arange(1, segments + 1)
    cameras = rng.choice(segments, WINDOWS_A_DAY, p=shares / shares.sum())
    scores = rng.lognormal(-4, 0.5, (WINDOWS_A_DAY, 1 + len(SIGNALS) + len(LAYERS))).tolist()
    windows = [
        history.window(
            index * DAY / WINDOWS_A_DAY,
            drift,
            segment=f"camera-{camera}",
            model="day" if index < WINDOWS_A_DAY * 0.7 else "night/v2",
            samples=40 if index % 100 == 0 else 256,
            layers=dict(zip(LAYERS, rest[len(SIGNALS) :], strict=True)),
            **dict(zip(SIGNALS, rest, strict=False)),
        )
        for index, (camera, (drift, *rest)) in enumerate(zip(cameras, scores, strict=True))
    ]
    for start in range(0, len(windows), 1000):  # a long transaction would time out
        history.store(database, windows[start : start + 1000])
    for hour in range(24):
        history.store_alert(database, hour * HOUR, resolved=hour * HOUR + 600, segment="camera-1")
        history.store_swap(database, hour * HOUR, phase=Phase.DONE)
    counts = {"stream": history.STREAM, "records": 70, "samples": 2240, "rejected": 0}
    traffic = [
        {**counts, "minute": history.at(second), "partition": partition}
        for second in range(0, DAY, MINUTE)
        for partition in range(PARTITIONS)
    ]
    with database.write() as tx:
        tx.execute(tables.traffic.insert(), traffic)
        for table in _COPIED:
            tx.exec_driver_sql(f"CREATE TABLE day_of_{table.name} AS SELECT * FROM {table.name}")


def repeat_day(database: Database, days_earlier: range) -> None:
    """Copy that day into the past in SQL, since ten million windows take too long in Python."""
    with database.engine.connect() as connection:
        if database.is_sqlite:
            for pragma in ("journal_mode = OFF", "synchronous = OFF", "cache_size = -500000"):
                connection.exec_driver_sql(f"PRAGMA {pragma}")
        for days in days_earlier:
            for table in _COPIED:
                _copy(connection, table, days)
            connection.commit()
        # Autovacuum would analyse a real history. Nothing does in SQLite.
        connection.exec_driver_sql("PRAGMA journal_mode = WAL" if database.is_sqlite else "ANALYZE")
        connection.commit()
    database.engine.dispose()


def _copy(tx: Transaction, table: sa.Table, days: int) -> None:
    values = {}
    for column in table.c:
        name = value = f'"{column.name}"'
        if column.name in ("time", "began", "minute", "resolved_at"):
            date = history.START.date() - timedelta(days=days)
            value = (
                f"'{date}' || substr({name}, 11)"
                if tx.dialect.name == "sqlite"
                else f"{name} - interval '{days * DAY} seconds'"
            )
        elif column.name == "start":
            value = f"start - {days * DAY}"
        elif column.name == "key":
            value = f"'{days}:' || {name}"
        if column.name != "id":
            values[name] = value
    tx.exec_driver_sql(
        f"INSERT INTO {table.name} ({', '.join(values)}) "
        f"SELECT {', '.join(values.values())} FROM day_of_{table.name}"
    )


def requests(days: int) -> Iterator[tuple[str, str, dict[str, object]]]:
    """A name, a route and its parameters, for each query over each range."""
    for route in ("status", "rules", "zoo", "contents"):
        yield route, route, {}
    # The longest ranges that are still read from the windows, or from a roll-up, cost most.
    for seconds in (85 * MINUTE, 8 * HOUR, DAY, 3 * DAY, days * DAY):
        since, until = (format_time(history.at(DAY - ago)) for ago in (seconds, 1))
        for name, route, parameters in (
            ("drift", "series", {"points": 1000}),
            ("another signal", "series", {"points": 1000, "signal": "entropy"}),
            ("drift, busiest segment", "series", {"points": 1000, "segment": "camera-0"}),
            ("drift, one model", "series", {"points": 1000, "model": "night/v2"}),
            ("one layer", "series", {"points": 1000, "layer": LAYERS[7]}),
            ("heat map", "heatmap", {}),
            ("heat map, one segment", "heatmap", {"segment": "camera-9"}),
            ("segments ranked", "segments", {}),
            ("traffic", "traffic", {}),
            ("windows", "windows", {}),
            ("windows, one model", "windows", {"model": "night/v2"}),
            ("alerts", "alerts", {"limit": 500}),
            ("swaps", "swaps", {"limit": 500}),
        ):
            yield name, route, {**parameters, "since": since, "until": until}


def milliseconds(client: TestClient, route: str, parameters: dict[str, object]) -> float:
    """One request through the whole app, JSON and gzip included."""
    started = time.perf_counter()
    answer = client.get(f"/api/v1/{route}", params=parameters).raise_for_status()
    elapsed = time.perf_counter() - started
    if [] in answer.json().values():
        raise RuntimeError(f"{route} {parameters} found nothing, so its time would mean nothing")
    return 1000 * elapsed


def report(clients: list[TestClient], days: int) -> None:
    """The histories take turns. Each query is shown at its worst range."""
    medians = defaultdict(list)
    for name, *request in requests(days):
        rounds = [[milliseconds(each, *request) for each in clients] for _ in range(1 + REPEATS)]
        medians[name].append(np.median(rounds[1:], axis=0))
    print("\n| Query | ms | Longer history, against this |\n|---|--:|--:|")
    for name, by_range in medians.items():
        short, long = np.transpose(by_range)[[0, -1]]
        ratio = f"{(long / short).max():.2f}×" if len(clients) > 1 else ""
        print(f"| {name} | {short.max():.0f} | {ratio} |")


@contextmanager
def scratch_database(kind: str) -> Iterator[Database]:
    if kind == "sqlite":
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(open_database(f"sqlite:///{folder}/monitor.db")) as database,
        ):
            yield database
        return
    with Postgres() as server, closing(open_database(server.create_database())) as database:
        with database.write() as tx:
            for table in _COPIED:  # this halves the time to build, and makes no read faster
                options = "SET UNLOGGED, SET (autovacuum_enabled = false)"
                tx.exec_driver_sql(f"ALTER TABLE {table.name} {options}")
        yield database


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("database", choices=["sqlite", "postgres"])
    parser.add_argument("--days", type=int, default=20, help="of 50,000 windows each")
    parser.add_argument("--growth", type=int, default=10, help="1 skips the longer history")
    parser.add_argument("--segments", type=int, default=20)
    arguments = parser.parse_args()

    with ExitStack() as stack:
        clients = []
        for days in sorted({arguments.days, arguments.days * arguments.growth}):
            database = stack.enter_context(scratch_database(arguments.database))
            write_day(database, arguments.segments)
            repeat_day(database, range(1, days))
            with database.read() as tx:
                count = tx.scalar(sa.select(sa.func.count()).select_from(tables.windows))
            print(f"{count:,} windows", flush=True)
            clients.append(stack.enter_context(history.client_of(history.context_of(database))))
        os.sync()  # so that writing the history back does not compete with reading it
        report(clients, arguments.days)


if __name__ == "__main__":
    main()
