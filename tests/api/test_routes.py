from dataclasses import fields, replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from monitor.api.responses.streams import StreamStatusAnswer
from monitor.domain.decisions import Activation
from monitor.domain.records import labels_of
from monitor.domain.swaps import Phase
from monitor.domain.time import format_time
from monitor.health.status import StreamStatus
from monitor.store import baselines, outbox, streams
from monitor.store.schema import tables
from monitor.store.upkeep.migrate import open_database
from monitor.store.zoo import quarantines
from tests.baseline.worlds import World, calibrate
from tests.support.history import (
    STREAM,
    ZOO,
    at,
    client_of,
    config_of,
    context_of,
    store,
    store_alert,
    store_swap,
    window,
)

ODD = "<script>/=1+1 & 'é'"


def get(client, route, **parameters):
    response = client.get(f"/api/v1/{route}", params=parameters)
    assert response.status_code == 200, response.text
    return response.json()


def column(client, route, name, **parameters):
    return [item[name] for item in get(client, route, **parameters)["items"]]


def insert(database, table, **row):
    with database.write() as tx:
        tx.execute(table.insert().values({"stream": STREAM, **row}))


def test_every_route_answers_before_the_first_run():
    client = client_of(context_of(open_database("sqlite://")))
    for path, methods in get(client, "openapi.json")["paths"].items():
        if "get" in methods:
            status = client.get(path.replace("{id}", "1")).status_code
            assert status == (404 if "{id}" in path else 200), path
    assert get(client, "contents")["first"] is None
    assert column(client, "status", "drift") == [None]


def test_pages_hold_each_window_once_while_more_arrive(client, database):
    store(database, [window(second // 3) for second in range(10)])
    for order, step in (("oldest", 1), ("newest", -1)):
        seen, cursor = [], {}
        while cursor is not None:
            page = get(client, "windows", limit=4, order=order, since=format_time(at(0)), **cursor)
            seen += [item["id"] for item in page["items"]]
            cursor = page["next"] and {"cursor": page["next"]}
            if order == "newest":
                store(database, [window(100)])
        assert seen == list(range(1, 11))[::step]


def test_windows_are_filtered_by_any_name_and_by_time(client, database):
    store(database, [window(0), window(1, segment=ODD), window(2, segment=ODD, model="night/v2")])
    store(database, [window(1, stream="other")])
    for filters, ids in (
        ({"segment": ODD}, [3, 2]),
        ({"segment": ""}, [1]),
        ({"segment": "\0"}, []),
        ({"model": "night/v2"}, [3]),
        ({"since": "2020-03-01T00:00:01Z", "until": "2020-03-01 02:00:01+02:00"}, [2]),
        ({"until": "2020-03-01"}, [1]),
        ({"since": "1h"}, []),
    ):
        assert column(client, "windows", "id", **filters) == ids, filters
    typed = client.get("/api/v1/windows?until=2020-03-01T02:00:00+02:00").json()
    assert [item["id"] for item in typed["items"]] == [1]
    assert client.get("/api/v1/windows/4").status_code == 404


def test_a_window_shows_its_layers_in_order_and_its_positions(client, database):
    store(database, [window(7, None, samples=3, layers={"z": 0.5, "a": None}, entropy=1.5)])
    found = get(client, "windows/1")
    assert (found["time"], found["drift"]) == ("2020-03-01T00:00:07.000000Z", None)
    assert list(found["layers"].items()) == [("z", 0.5), ("a", None)]
    assert (found["signals"], found["undersized"]) == ({"entropy": 1.5}, True)
    assert found["spans"] == [{"partition": 0, "offset": 7, "file": None, "start": 0, "stop": 3}]


def test_charts_open_on_the_newest_windows_however_old(client, database):
    store(database, [window(-90_000, 9.0), window(0, 0.25, entropy=2.0), window(60, None)])
    assert [point["max"] for point in get(client, "series")["points"]] == [0.25]
    assert [point["max"] for point in get(client, "series", signal="entropy")["points"]] == [2]
    assert [point["max"] for point in get(client, "series", layer="head.bn")["points"]] == [0.5] * 2
    assert get(client, "series", layer="unknown")["points"] == []
    grid = get(client, "heatmap")
    assert (grid["layers"], grid["values"]) == (["stem.bn", "head.bn"], [[0.25, None], [0.5, 0.5]])
    contents = get(client, "contents")
    assert (contents["first"], contents["last"]) == (format_time(at(-90_000)), grid["until"])
    assert contents["signals"] == ["drift", "entropy"]


def test_segments_are_ranked_with_the_noisy_ones_last(client, database):
    tiny = window(0, 9.0, segment="tiny", samples=2)
    store(database, [window(0, 0.1, segment="calm"), window(0, 0.4, segment=ODD), tiny])
    store_alert(database, segment=ODD)
    assert column(client, "segments", "segment") == [ODD, "calm", "tiny"]
    assert column(client, "segments", "segment", order="lowest", limit=1) == ["calm"]
    assert column(client, "segments", "firing", search="SCRIPT") == [["high-drift"]]


def test_traffic_adds_up_partitions_and_minutes(client, database):
    for second, partition in ((0, 0), (0, 1), (60, 0), (3600, 0)):
        counts = {"records": 2, "samples": 64, "rejected": 1}
        insert(database, tables.traffic, minute=at(second), partition=partition, **counts)
    found = get(client, "traffic", since=format_time(at(30)), until=format_time(at(7000)), points=2)
    assert found["step"] == 3600
    assert [tuple(point.values()) for point in found["points"]] == [
        (format_time(at(0)), 6, 192, 3),
        (format_time(at(3600)), 2, 64, 1),
    ]


def test_alerts_that_overlap_a_range_are_in_it(client, database):
    for began, resolved in ((0, 10), (1, 150), (2, None), (300, None)):
        store_alert(database, began, resolved)
    between = {"since": format_time(at(100)), "until": format_time(at(200))}
    assert column(client, "alerts", "id", **between) == [3, 2]
    assert column(client, "alerts", "id", state=["pending", "firing"]) == [4, 3]
    assert get(client, "alerts/1")["resolved_at"] == format_time(at(10))


def test_a_recommendation_is_shown_approved_and_audited(client, database):
    swap = store_swap(database)
    candidates = get(client, f"swaps/{swap.id}")["evidence"]["candidates"]
    assert [(c["name"], c["drift"]) for c in candidates] == [("night/v2", 0.02), ("day", 0.3)]
    approved = client.post("/api/v1/actions/approve", json={"swap": swap.id}).json()["swap"]
    assert (approved["state"], approved["phase"]) == ("pending", "applying")
    again = client.post("/api/v1/actions/approve", json={"swap": swap.id})
    assert (again.status_code, "not awaiting approval" in again.json()["detail"]) == (409, True)
    (entry,) = get(client, "audit")["items"]
    assert entry["action"] == "approve"
    assert entry["arguments"] == {"swap": swap.id, "active_model": "day"}
    assert entry["actor"] == "API client testclient"
    assert column(client, "swaps", "id", state="pending") == [swap.id]


def test_the_other_actions_take_effect(sqlite):
    client = client_of(context_of(sqlite))

    def act(action, **body):
        return client.post(f"/api/v1/actions/{action}", json=body or None)

    assert act("select").json() == {"swap": None}
    act("pin")
    assert column(client, "status", "pinned") == [True]
    assert act("swap", model="night/v2").status_code == 409
    act("unpin")
    assert "did you mean night/v2" in act("swap", model="night/v3").json()["detail"]
    assert act("rollback").status_code == 409

    act("silence", rule="high-drift", until="2h")
    (until,) = column(client, "rules", "silenced_until")
    left = datetime.fromisoformat(until) - datetime.now(UTC)
    assert timedelta(hours=1) < left <= timedelta(hours=2)
    act("silence", rule="high-drift", until="0s")
    assert column(client, "rules", "silenced_until") == [None]

    store_swap(sqlite, phase=Phase.DONE, generation=1, activated_at=at(0))
    with sqlite.write() as tx:
        streams.update(tx, STREAM, model="night/v2", generation=1, arrival=1)
    assert act("rollback").json()["swap"]["to_model"] == "day"
    done = ["select", "pin", "unpin", "silence", "silence", "rollback"]
    assert column(client, "audit", "action", order="oldest") == done


@pytest.mark.parametrize("action", ["select", "approve", "swap", "rollback", "pin", "unpin"])
def test_an_action_on_a_generation_that_has_passed_is_refused(sqlite, action):
    store_swap(sqlite, from_model="night/v2", to_model="day", phase=Phase.DONE, activated_at=at(0))
    body = {"approve": {"swap": store_swap(sqlite).id}, "swap": {"model": "night/v2"}}.get(
        action, {}
    )
    with sqlite.write() as tx:
        streams.update(tx, STREAM, generation=2, arrival=1)
    client = client_of(context_of(sqlite))

    stale = client.post(f"/api/v1/actions/{action}", json=body | {"generation": 1})
    assert (stale.status_code, "from generation 1 to 2" in stale.text) == (409, True)
    assert get(client, "audit")["items"] == []
    assert client.post(f"/api/v1/actions/{action}", json=body | {"generation": 2}).is_success


def test_labels_are_stored_for_a_stream_that_takes_them(client, database):
    body = {"labels": {"request/1": [3, 0]}}
    assert client.post("/api/v1/labels", json=body).status_code == 409
    taking = client_of(context_of(database, config_of(stream={"labels": {}})))
    assert taking.post("/api/v1/labels", json=body).json() == {"records": 1}
    with database.read() as tx:
        row = tx.execute(tables.labels.select()).one()
    assert (row.record_id, row.labels.tolist()) == ("request/1", [3, 0])


def test_rejections_include_those_of_the_label_source(sqlite):
    labels = {"source": {"type": "directory", "path": "labels"}}
    client = client_of(context_of(sqlite, config_of(stream={"labels": labels})))
    for stream, cause in ((STREAM, "empty"), (labels_of(STREAM), "bad_labels"), ("x", "empty")):
        place = {"time": at(0), "partition": 0, "offset": 1}
        insert(sqlite, tables.rejections, stream=stream, cause=cause, detail="why", **place)
    assert column(client, "rejections", "stream") == ["cameras:labels", STREAM]
    assert column(client, "rejections", "stream", cause="empty") == [STREAM]


def test_the_zoo_shows_state_but_no_arguments(sqlite):
    later = datetime.now(UTC) + timedelta(days=1)
    with sqlite.write() as tx:
        quarantines.add(tx, STREAM, "night/v2", later)
    found = get(client_of(context_of(sqlite)), "zoo")["items"]
    assert [(m["name"], m["active"], m["baseline"], m["quarantined_until"]) for m in found] == [
        ("day", True, "missing", None),
        ("night/v2", False, "missing", format_time(later)),
    ]
    assert "hub-secret" not in str(found)


def test_the_zoo_falls_back_on_the_accuracy_that_a_baseline_measured(sqlite):
    world, rng = World(), np.random.default_rng(0)
    labels = world.labels(rng, 200)
    baseline = calibrate(world.measure(rng, labels), labels)
    with sqlite.write() as tx:
        for model in ZOO:
            info = baselines.BaselineInfo(model, "print", "", at(0), 200, True, model)
            baselines.save(tx, STREAM, info, baseline.to_bytes())
    assert column(client_of(context_of(sqlite)), "zoo", "accuracy") == [0.9, baseline.accuracy]


def test_the_outbox_names_what_is_stuck(client, database):
    with database.write() as tx:
        for second in (0, 5):
            outbox.add(
                tx, ["hook"], "s", Activation(STREAM, 1, "day", "v", None, at(0)), at(second)
            )
        outbox.postpone(tx, outbox.due(tx, "hook", at(9), 1)[0], at(60), "refused")
    (backlog,) = get(client, "outbox")["items"]
    assert tuple(backlog.values()) == ("hook", 2, format_time(at(0)), 1, "refused")


def test_streams_follow_a_reload(sqlite):
    configs = [config_of()]
    client = client_of(replace(context_of(sqlite), config=lambda: configs[-1]))
    assert column(client, "rules", "above") == [0.05]
    configs.append(config_of(STREAM, "a/b?"))
    assert column(client, "status", "stream") == [STREAM, "a/b?"]
    assert column(client, "status", "stream", stream="a/b?") == ["a/b?"]
    assert client.get("/api/v1/rules").json()["detail"].startswith("stream: required")


def test_status_leaves_out_nothing_that_the_command_shows():
    assert set(StreamStatusAnswer.model_fields) == {f.name for f in fields(StreamStatus)}


@pytest.fixture(scope="module")
def strict():
    return client_of(context_of(open_database("sqlite://"), config_of(stream={"labels": {}})))


@pytest.mark.parametrize(
    ("request_line", "status", "detail"),
    [
        ("windows?limit=1001", 422, "limit: should be less than or equal to 1000"),
        ("windows?segmnet=a", 422, "segmnet: unknown field"),
        ("windows?since=yesterday", 422, "since: write a time like"),
        ("windows?since=0001-01-01T00:00%2B01:00", 422, "since: use a year"),
        ("windows?since=2021-01-01&until=2020-01-01", 422, "query: since is later than until"),
        ("windows?cursor=abc", 422, "cursor: "),
        ("windows?stream=camera", 404, "stream: none is called camera; did you mean cameras?"),
        ("windows/99999999999999999999", 422, "id: "),
        ("series?signal=a'b", 422, "signal: "),
        ("series?signal=entropy&layer=bn", 422, "query: layer goes with signal=drift"),
        ("alerts?state=open", 422, "state.0: "),
        ("actions/swap {}", 422, "model: required"),
        ('actions/swap {"model":', 422, "body: not JSON at character 9"),
        ('actions/swap {"model":"\\ud800"}', 422, "model: "),
        ('actions/approve {"swap":true}', 422, "swap: "),
        ('actions/silence {"rule":"high-drift","until":20300101}', 422, "until: write a time"),
        ('actions/rollback {"stream":"other"}', 422, "stream: unknown field"),
        ('labels {"labels":{"a":[1.5]}}', 422, "labels.a.0: "),
        ('labels {"labels":{"' + "a" * 300 + '":[1]}}', 422, "labels.aaa"),
        ("labels " + "[" * 5000, 400, ""),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_malformed_request_names_the_field(strict, request_line, status, detail):
    route, _, body = request_line.partition(" ")
    response = strict.request("POST" if body else "GET", f"/api/v1/{route}", content=body)
    assert response.status_code == status
    assert response.json()["detail"].startswith(detail)


def test_an_outage_is_a_503_that_passes(postgres, postgres_url):
    database = open_database(postgres_url.replace("monitor@", "monitor:hunter2@"))
    client = client_of(context_of(database))
    postgres.stop()
    for response in (client.get("/api/v1/series"), client.post("/api/v1/actions/pin")):
        assert (response.status_code, response.headers["Retry-After"]) == (503, "5")
        assert "hunter2" not in response.text
    assert client.get("/healthz").status_code == 200
    postgres.start()
    assert get(client, "series")["points"] == []
    database.close()


def test_swaps_and_the_models_that_scored_are_filtered_by_segment(client, database):
    for segments in (None, ("door", ODD), ("doorway",), ("",)):
        store_swap(database, segments=segments)
    for segment, ids in ((ODD, [2, 1]), ("door", [2, 1]), ("", [4, 1]), ("yard", [1])):
        assert column(client, "swaps", "id", segment=segment) == ids

    night = [window(second, segment=ODD, model="night/v2") for second in (60, 61)]
    store(database, [window(0, segment=ODD), *night, window(62, segment="door")])
    times = [[format_time(at(second)) for second in own] for own in ((0,), (60, 61), (0, 62))]
    assert column(client, "models", "times", segment=ODD) == times[:2]
    assert column(client, "models", "times") == [times[2], times[1]]
    minutes = {"since": times[0][0], "until": format_time(at(119)), "points": 2}
    assert column(client, "models", "times", **minutes) == [times[0] + times[1][:1], times[1][:1]]
