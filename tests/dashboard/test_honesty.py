"""The page claims no more than it knows, and offers no more than can be done."""

import re
from dataclasses import replace
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from monitor.domain.signals import SIGNALS, Direction, Family, Scale, SignalSpec, Subject
from monitor.store import audit, streams
from monitor.store.health import replicas
from monitor.store.schema import tables
from tests.dashboard.driving import act, banner, button, forgive, panel, refresh
from tests.dashboard.staging import HOST, report
from tests.support import history

READ, ADMIN = "read-token-0123456789", "admin-token-0123456789"
ACTIONS = [
    "Select now",
    "Roll back",
    "Pin",
    "Swap to night/v2",
    "Silence high-drift",
    "Reload config",
]


def usable(page):
    expect(panel(page, "Zoo")).to_be_visible()
    return [name for name in ACTIONS if button(page, name).is_enabled()]


def sign_in(page, token):
    page.get_by_label("Token").fill(token)
    page.keyboard.press("Enter")


def test_in_an_outage_the_status_is_unknown_and_nothing_can_be_done(page, visit, errors):
    visit()
    expect(page.locator(".pulse")).to_have_text("Live")
    page.context.set_offline(True)
    refresh(page)

    expect(page.get_by_role("alert")).to_contain_text("The daemon does not answer")
    expect(panel(page, "Status").locator("p")).to_have_text("Unknown")
    expect(page).to_have_title("(offline) cameras · Drift Monitor")
    assert usable(page) == []
    page.context.set_offline(False)
    expect(page.locator(".pulse")).to_have_text("Live")
    errors[:] = [error for error in errors if "ERR_INTERNET_DISCONNECTED" not in error]


def test_a_daemon_that_hangs_is_an_outage_too(page, visit):
    page.clock.install()
    visit()
    expect(page.locator(".pulse")).to_have_text("Live")
    page.route("**/api/v1/about*", lambda route: None)
    refresh(page)
    page.clock.fast_forward(11_000)

    expect(page.get_by_role("alert")).to_contain_text("slow to answer")
    expect(panel(page, "Status").locator("p")).to_have_text("Unknown")


def test_the_page_says_that_it_loads_and_shows_no_other_stream_meanwhile(page, visit):
    page.route("**/api/v1/contents*", lambda route: None)
    visit("", "cameras", "lidar")
    expect(page.locator("#loading")).to_be_visible()
    page.unroute("**/api/v1/contents*")
    refresh(page)
    expect(panel(page, "Status")).to_be_visible()
    expect(page.locator("#loading")).to_be_hidden()

    page.route("**/api/v1/contents*", lambda route: None)
    page.get_by_label("Stream", exact=True).select_option("lidar")
    expect(page.locator("#loading")).to_be_visible()
    expect(panel(page, "Status")).to_be_hidden()


def test_the_status_is_green_only_while_the_daemon_watches(page, visit, database):
    def status_is(text, tone):
        refresh(page)
        expect(page.locator(f".tile.{tone}[aria-label=Status] p")).to_have_text(text)

    now = datetime.now(UTC)
    history.store(database, [history.window((now - history.START).total_seconds())])
    visit()
    status_is("No alerts", "good")

    report(database, error="the broker is down", failing_since=now)
    status_is("Warning", "warn")
    report(database, error="the broker is down", failing_since=history.START)
    status_is("Failing", "bad")
    expect(banner(page, "Failing since")).to_contain_text("node-1 cannot go on: the broker is down")
    expect(page).to_have_title("(failing) cameras · Drift Monitor")

    report(database)
    status_is("No alerts", "good")
    with database.write() as tx:
        counts = {"revision": 1, "records": 9, "samples": 0, "rejected": 9, "sampled_out": 0}
        barren = {"unscored": 9, "unscored_since": now, "unscored_cause": "wrong_shape"}
        row = {"stream": "cameras", "partition": 0, "last_read_at": now, **counts, **barren}
        tx.execute(tables.partitions.insert().values(row))
    status_is("Warning", "warn")
    expect(banner(page, "every record is rejected (wrong_shape)")).to_be_visible()

    with database.write() as tx:
        replicas.remove(tx, HOST)
    status_is("Failing", "bad")
    expect(banner(page, "no daemon is running")).to_be_visible()
    expect(page.locator(".good")).to_have_count(0)


def test_a_lifted_silence_is_listed_as_such(page, visit, database):
    with database.write() as tx:
        for second, until in enumerate(["2020-03-02T12:00:00Z", "1970-01-01T00:00:00Z"]):
            audit.record(tx, "cameras", "ada", "silence", history.at(second), rule="r", until=until)
    visit()

    expect(panel(page, "Operator actions").locator("td:nth-child(2)")).to_have_text(
        ["lift silence rule r", re.compile(r"silence rule r, until Mar \d")]
    )


@pytest.mark.parametrize(
    ("swap", "barred"),
    [
        ({"state": "active", "trigger": "operator"}, []),
        ({"state": "active", "trigger": "rollback"}, ["Roll back"]),
        ({"state": "active", "from_model": "retired"}, ["Roll back"]),
        ({"state": "pending", "phase": "applying"}, ACTIONS[:4]),
    ],
)
@pytest.mark.slow
def test_only_actions_that_apply_are_usable(page, visit, database, swap, barred):
    arrived = {"from_model": "night/v2", "to_model": "day", "activated_at": history.START}
    stored = history.store_swap(database, **{"phase": "done"} | arrived | swap)
    with database.write() as tx:
        streams.update(tx, "cameras", arrival=stored.id)
    visit()
    assert usable(page) == [name for name in ACTIONS if name not in barred]


def test_a_reader_is_told_so_and_can_sign_out(page, visit, database, errors):
    history.store_swap(database)
    visit(http={"tokens": {"read": READ, "admin": {"ada": ADMIN}}})
    sign_in(page, "wrong")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    sign_in(page, f" {READ} ")
    expect(page.get_by_role("banner")).to_contain_text("read-only")
    assert usable(page) == []
    expect(button(page, "Approve")).to_be_disabled()

    button(page, "Sign out").click()
    sign_in(page, ADMIN)
    expect(page.get_by_role("banner")).to_contain_text("ada · admin")
    act(page, "Pin", "Pin")
    expect(panel(page, "Operator actions").locator("td:nth-child(n+2)")).to_have_text(
        ["pin", "day", re.compile(r"ada \(API client")]
    )
    assert "token" not in page.url
    forgive(errors, 401)


def test_a_new_signal_needs_only_its_row_in_the_table(page, visit, database, monkeypatch):
    spec = SignalSpec("Sharpness", Subject.WINDOW, Direction.LOWER, Scale.FRACTION)
    monkeypatch.setitem(SIGNALS, "sharpness", spec)
    monkeypatch.setitem(SIGNALS, "recall", replace(spec, label="Recall", family=Family.ACCURACY))
    history.store(database, [history.window(0, sharpness=0.25, recall=0.5)])
    visit()

    chart = page.locator("[data-chart=other]")
    expect(chart.locator(".key.accent")).to_have_text("Sharpness 25%")
    expect(chart).to_contain_text("lower is worse")
    expect(page.locator("[data-chart=accuracy] .key:has(i)")).to_have_text("Recall 50%")
