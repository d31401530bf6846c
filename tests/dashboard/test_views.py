"""States that are quicker to store than to live through, behind the real API and a path prefix."""

import re

import pytest
from playwright.sync_api import expect

from monitor.store import streams, swaps
from tests.dashboard.driving import act, forgive, panel
from tests.support import history
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow


def test_an_empty_stream_says_what_to_do_and_then_fills(page, visit, database):
    visit()
    expect(panel(page, "Timeline")).to_contain_text("drift-monitor send --stream cameras")
    expect(panel(page, "Status")).to_contain_text("No data yet")

    history.store(database, [history.window(0, 0.0123)])
    expect(page.locator("[data-chart=drift]")).to_contain_text("0.0123")
    expect(panel(page, "Status")).to_contain_text("No recent data")


def test_a_range_without_windows_offers_all_history(page, visit, database):
    history.store(database, [history.window(0)])
    visit("?range=1h")
    page.get_by_role("link", name="Show all history").click()

    expect(page.locator("[data-chart=drift] canvas")).to_be_visible()


def test_zero_huge_and_unknown_scores_are_charted(page, visit, database):
    drifts = [0.0, None, 1e30, 0.0]
    history.store(database, [history.window(at, d, p_value=1e-300) for at, d in enumerate(drifts)])
    visit()

    expect(page.locator("[data-chart=drift] .key.accent")).to_have_text("Drift 0")
    expect(page.locator("[data-chart=other]")).to_contain_text("1e-300")


def test_silence_is_a_gap_and_windows_of_one_time_are_one_point(page, visit):
    visit()
    points = [(0, 1), (1, 1), (1, 3), (2, 1), (90, 1)]
    drift = page.evaluate(
        """async (points) => {
          const { aligned } = await import("./js/series.js");
          const point = ([at, mean]) =>
            ({ time: new Date(1000 * at).toISOString(), min: mean, mean, max: mean, samples: 8 });
          const answer = { name: "drift", step: null, points: points.map(point) };
          return aligned([answer], { from: 0, to: 100 }).signals.drift;
        }""",
        [list(point) for point in points],
    )

    assert drift["mean"] == [1, 2, 1, None, 1]
    assert drift["high"] == [1, 3, 1, None, 1]


def test_segments_are_ranked_and_choose_what_is_charted(page, visit, database):
    drifts = {"": 0.002, "<script>": 0.3, "a&b=c": 0.04}
    history.store(database, [history.window(0, d, segment=name) for name, d in drifts.items()])
    visit()
    ranked = panel(page, "Segments").locator(".clipped")
    expect(ranked).to_have_text(["<script>", "a&b=c", "(no segment)"])

    for name, drift in drifts.items():
        page.get_by_label("Segment", exact=True).select_option(label=name or "(no segment)")
        expect(page.locator("[data-chart=drift]")).to_contain_text(f"Drift {drift}")


def test_the_model_lane_shows_who_was_active_then(page, visit, database):
    models = {at: "night/v2" if 100 <= at < 260 else "day" for at in range(0, 300, 10)}
    history.store(database, [history.window(at, model=model) for at, model in models.items()])
    history.store_swap(database, 90, state="active", phase="done", activated_at=history.at(100))
    visit()
    lane = page.locator(".models").first.locator("a")
    expect(lane).to_have_text(["day", "night/v2", "day"])
    expect(lane.nth(1)).to_have_attribute("href", re.compile("decision=1"))

    for first, last, model in [(10, 50, "day"), (95, 99, "day"), (200, 250, "night/v2")]:
        span = (f"{history.at(second):%FT%TZ}" for second in (first - 10, last))
        page.goto(page.url.partition("?")[0] + "?from={}&to={}".format(*span))
        expect(lane).to_have_text([model])


def test_each_action_reaches_the_daemon(page, visit, database):
    visit()
    act(page, "Silence high-drift", "Silence")
    expect(panel(page, "Rules")).to_contain_text("silenced until")
    act(page, "Lift the silence of high-drift", "Lift silence")
    expect(panel(page, "Rules")).not_to_contain_text("silenced until")
    act(page, "Pin", "Pin")
    expect(page.get_by_role("button", name="Swap to night/v2")).to_be_disabled()
    act(page, "Unpin", "Unpin")
    act(page, "Select now", "Select")
    act(page, "Swap to night/v2", "Swap")

    actions = panel(page, "Operator actions").locator("b")
    expect(actions).to_have_text(["swap", "select", "unpin", "pin", "lift silence", "silence"])
    with database.read() as tx:
        assert [swap.to_model for swap in swaps.unfinished(tx, "cameras")] == ["night/v2"]


def test_a_cancelled_action_does_nothing_and_a_refused_one_says_why(page, visit, database, errors):
    visit()
    act(page, "Pin", "Cancel")
    page.get_by_role("button", name="Select now").click()
    with database.write() as tx:
        assert not streams.get(tx, "cameras").pinned
        streams.update(tx, "cameras", pinned=True)
    page.locator("#question").get_by_role("button", name="Select").click()

    expect(page.locator("#question")).to_contain_text("is pinned to day; unpin it first")
    forgive(errors, 409)


def test_stale_links_explain_themselves(page, visit, errors):
    visit("?stream=gone", "cameras", "lidar")
    expect(page.get_by_role("alert")).to_contain_text("none is called gone")
    page.get_by_role("link", name="Reset the view").click()
    page.get_by_label("Stream", exact=True).select_option("lidar")
    expect(page).to_have_title("lidar · Drift Monitor")

    page.goto(f"{page.url}&decision=99&from=soon&range=constructor")
    expect(page.get_by_role("dialog", name="Not found")).to_be_visible()
    forgive(errors, 404)


def test_the_theme_is_remembered_and_a_phone_needs_no_sideways_scrolling(page, visit, database):
    history.store(database, [history.window(at, segment="long" * 50) for at in range(9)])
    history.store_swap(database)
    visit()
    page.get_by_role("button", name="Use the dark theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    expect(page.locator("[data-chart=drift] canvas")).to_be_visible()

    page.set_viewport_size({"width": 360, "height": 700})
    canvas = page.locator("[data-chart=drift] canvas")
    wait_until(lambda: canvas.bounding_box()["width"] < 360, "the chart to shrink")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
