import queue
import threading
from dataclasses import replace
from datetime import timedelta

import pytest
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from monitor.domain.decisions import Activation
from monitor.domain.swaps import ActiveModel
from monitor.health import gauges
from monitor.health.gauges import StoredGauges
from monitor.health.status import stream_status
from monitor.runtime.clock import utc_now
from monitor.store import outbox, streams
from monitor.store.schema import tables
from monitor.store.upkeep.migrate import open_database
from monitor.store.zoo import assignments
from monitor.telemetry.metrics import Metrics
from tests.support.history import (
    STREAM,
    at,
    config_of,
    register,
    store,
    store_alert,
    store_swap,
    window,
)


@pytest.fixture
def database(database_url):
    database = open_database(database_url)
    yield database
    database.close()


def scraper(database, config=config_of):
    registry = CollectorRegistry()
    registry.register(StoredGauges(database, config))

    def scrape():
        """Each gauge's values, by its labels other than the stream."""
        found = {}
        for family in text_string_to_metric_families(generate_latest(registry).decode()):
            found[family.name.removeprefix("drift_monitor_")] = {
                " ".join(v for k, v in sorted(s.labels.items()) if k != "stream"): s.value
                for s in family.samples
            }
        return found

    return scrape


def test_before_the_first_run_unknown_values_are_absent(database):
    found = scraper(database)()
    assert found["database_up"] == {"": 1}
    assert found["alerts"]["high-drift warning firing"] == 0
    assert not {"drift", "consumer_lag", "last_record_timestamp_seconds"} & set(found)


def test_gauges_say_what_is_stored(database):
    odd = 'a "b"\n\\'
    store(database, [window(-7200, 0.9, segment="gone")])
    with database.write() as tx:
        tx.execute(tables.windows.update().values(stored_at=utc_now() - timedelta(hours=2)))
    store(
        database,
        [
            window(0, 0.1),
            window(1, 0.2, entropy=1.5, accuracy=None),
            window(2, 0.3, segment=odd),
            window(3, 8.0, segment=odd, samples=3),
        ],
    )
    store_alert(database, segment="a")
    store_alert(database, segment="b")
    store_alert(database, resolved=5)
    store_swap(database)
    with database.write() as tx:
        before = assignments.read(tx, "cameras")
        own = dict.fromkeys("ab", ActiveModel("night/v2", "night-version", 0, at(0)))
        assignments.save(tx, before, replace(before, own=own))
    found = scraper(database)()
    assert found["model_segments"] == {"night/v2": 2}
    assert found["drift"] == {"": 0.2, odd: 0.3}
    assert found["signal"] == {" entropy": 1.5}
    assert found["layer_drift"] == {"stem.bn": 0.3, "head.bn": 0.5}
    assert found["active_model_info"] == {"day day-version": 1}
    assert found["alerts"]["high-drift warning firing"] == 2
    assert (found["swaps"]["recommended"], found["swaps"]["failed"]) == (1, 0)
    assert found["swap_awaiting_approval"] == {"": 1}
    assert found["last_window_timestamp_seconds"] == {"": at(3).timestamp()}


def test_a_stream_that_never_had_a_record_is_silent_since_its_first_run(database):
    register(database)
    assert scraper(database)()["last_record_timestamp_seconds"] == {"": at(0).timestamp()}


def test_a_failing_stream_has_its_cause(database):
    found = scraper(database)()
    assert (found["stream_healthy"], found["stream_problem"]) == ({"": 0}, {"no_daemon": 1})


@pytest.mark.parametrize("error", [-7200, 7200])
def test_a_producers_wrong_clock_hides_no_segment(database, error):
    store(database, [window(0, 0.1, segment="right"), window(error, 0.9, segment="wrong")])
    assert scraper(database)()["drift"] == {"right": 0.1, "wrong": 0.9}
    with database.read() as tx:
        assert stream_status(tx, STREAM, config_of().streams[STREAM], utc_now()).drift == 0.9


def test_only_destinations_in_the_config_have_a_backlog(database):
    hook = {"type": "webhook", "url": "http://receiver.invalid"}
    config = config_of(notifiers={"stuck": hook, "idle": hook})
    payload = Activation(STREAM, 1, "day", "v", None, at(0))
    with database.write() as tx:
        outbox.add(tx, ["notify:stuck", "notify:removed"], "subject", payload, at(9))
    found = scraper(database, lambda: config)()
    assert found["outbox_messages"] == {"notify:stuck": 1, "notify:idle": 0}
    assert found["outbox_oldest_timestamp_seconds"] == {"notify:stuck": at(9).timestamp()}


def test_the_old_models_drift_is_not_reported_for_the_new_one(database):
    store(database, [window(0, 0.9)])
    with database.write() as tx:
        streams.update(tx, STREAM, generation=1, default_generation=1)
    assert "drift" not in scraper(database)()


def test_only_the_segments_of_highest_drift_get_labels(database, monkeypatch):
    monkeypatch.setattr(gauges, "MAX_SEGMENTS", 2)
    store(database, [window(0, drift, segment=f"s{drift}") for drift in (3, 1, 4, 2)])
    assert scraper(database)()["drift"] == {"s3": 3, "s4": 4}


def test_an_outage_shows_and_passes(postgres, postgres_url):
    database = open_database(postgres_url)
    scrape = scraper(database)
    postgres.stop()
    assert scrape() == {"database_up": {"": 0}}
    postgres.start()
    assert scrape()["database_up"] == {"": 1}
    database.close()


def test_a_hung_reading_costs_neither_the_scrape_nor_more_threads(monkeypatch):
    monkeypatch.setattr(gauges, "PATIENCE_SECONDS", 0.05)
    released, readings = threading.Event(), []

    def hanging_config():
        readings.append(threading.current_thread())
        released.wait()
        return config_of()

    scrape = scraper(open_database("sqlite://"), hanging_config)
    assert [scrape() for _ in range(3)] == [{"database_up": {"": 0}}] * 3
    released.set()
    assert len(readings) <= 1


def test_a_slow_reading_goes_to_the_next_scrape_and_no_further(monkeypatch):
    monkeypatch.setattr(gauges, "PATIENCE_SECONDS", 0.05)
    turns, readings = threading.Semaphore(0), queue.Queue()

    def slow_config():
        readings.put(threading.current_thread())
        turns.acquire()
        return config_of()

    scrape = scraper(open_database("sqlite://"), slow_config)
    assert scrape() == {"database_up": {"": 0}}
    turns.release()
    readings.get().join()
    assert scrape()["stream_healthy"] == {"": 0}
    assert scrape() == {"database_up": {"": 0}}
    turns.release()
    readings.get().join()


def test_no_name_clashes_with_the_replicas_own_metrics():
    registry = Metrics().registry
    registry.register(StoredGauges(open_database("sqlite://"), config_of))
    assert registry.get_sample_value("drift_monitor_database_up") == 1
