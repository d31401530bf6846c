"""Silences, retiring, baselines and reloads, from the page."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from monitor.domain.alerts import Builtin
from monitor.domain.health import ReloadReport
from monitor.store import alerts, baselines, segments, streams
from tests.dashboard.driving import act, button, confirm, forgive, panel
from tests.dashboard.staging import report
from tests.support import history

pytestmark = pytest.mark.slow

ODD = "<b>gate</b> & 'é'"


def test_silences_take_a_segment_and_the_daemons_clock_and_are_lifted(page, visit, database):
    history.store(database, [history.window(0, segment=name) for name in ("dock", ODD)])
    stopped = history.store_alert(database, rule=Builtin.SEGMENT_STOPPED, segment="dock")
    page.clock.set_system_time(datetime(2001, 1, 1, tzinfo=UTC))
    visit(f"?alert={stopped.id}")
    act(page, "Silence", "Silence")
    expect(page.locator("#details")).to_contain_text(re.compile(r"Silenced\s*until"))
    page.keyboard.press("Escape")
    button(page, "Silence high-drift").click()
    page.locator("#question [name=index]").select_option(label=ODD)
    page.locator("#question [name=span]").select_option("4 hours")
    confirm(page, "Silence")

    expect(panel(page, "Silences").locator("tbody tr")).to_have_count(2)
    with database.read() as tx:
        now = datetime.now(UTC)
        hours = {
            (each.rule, each.segment): round((each.until - now) / timedelta(hours=1))
            for each in alerts.silences(tx, "cameras", now)
        }
    assert hours == {("segment-stopped", "dock"): 1, ("high-drift", ODD): 4}
    act(page, "Lift the silence of segment-stopped on dock", "Lift silence")
    expect(panel(page, "Silences").locator("tbody th")).to_have_text(["high-drift"])
    newest = panel(page, "Operator actions").locator("td:nth-child(2)").first
    expect(newest).to_have_text("lift silence rule segment-stopped, segment dock")


def test_a_segment_is_retired_from_its_alert_or_from_the_list(page, visit, database):
    history.store(database, [history.window(0, segment=name) for name in ("dock", "yard", ODD)])
    alert = history.store_alert(database, segment=ODD)
    visit(f"?segment=dock&alert={alert.id}")
    act(page, "Retire the segment", "Retire")
    expect(page.locator("#question")).to_be_hidden()
    page.keyboard.press("Escape")
    act(page, "Retire dock", "Retire")

    expect(panel(page, "Operator actions").locator("tbody tr")).to_have_count(2)
    with database.read() as tx:
        assert segments.retired(tx, "cameras", ["dock", "yard", ODD]) == {"dock", ODD}


def test_an_earlier_baseline_is_restored_unless_it_is_stale(page, visit, database):
    stale, earlier, current = infos = [
        baselines.BaselineInfo("day", fingerprint, "", history.at(second), 9, False, f"{second}")
        for second, fingerprint in enumerate(["old", "new", "new"])
    ]
    with database.write() as tx:
        streams.update(tx, "cameras", fingerprint="new")
        for info in infos:
            baselines.save(tx, "cameras", info, b"")
        baselines.drop(tx, "cameras", stale.id)
    visit()
    expect(button(page, f"Restore {stale.id}")).to_be_disabled()
    act(page, f"Restore {earlier.id}", "Restore")

    expect(button(page, f"Restore {current.id}")).to_be_enabled()
    expect(panel(page, "Baselines").locator(".badge")).to_have_text(["stale", "current", "earlier"])


def test_a_reload_shows_its_refusal_and_what_needs_a_restart(page, visit, database, errors):
    report(database, ReloadReport(1, error="rules[0].abov: unknown key"))
    visit()
    act(page, "Reload config", "Reload")
    expect(page.locator("#question")).to_contain_text(re.compile("node-1 refused.*abov: unknown"))

    report(database, ReloadReport(2, needs_restart=("http",)))
    confirm(page, "Reload")
    expect(page.locator("#toast")).to_have_text(
        "1 replica reloaded. These changes need a restart: http."
    )
    forgive(errors, 409)


def test_cancel_hangs_up_on_a_request_that_is_under_way(page, visit):
    page.route("**/actions/pin*", lambda route: None)
    visit()
    act(page, "Pin", "Pin")
    expect(page.locator("#question")).to_contain_text("Waiting for the daemon")
    with page.expect_event("requestfailed", lambda request: request.method == "POST"):
        confirm(page, "Cancel")

    expect(page.locator("#toast")).to_contain_text("Cancelled.")
