"""The figures and charts say whose they are, and can be traced and read by anyone."""

import re

import pytest
from playwright.sync_api import expect

from tests.dashboard.driving import banner, panel
from tests.support import history

pytestmark = pytest.mark.slow


def test_the_latest_figures_are_of_one_named_segment(page, visit, database):
    labelled = history.window(0, 0.2, segment="gate", accuracy=0.5)
    later = [history.window(1, 0.3, segment="gate"), history.window(2, 0.01, segment="yard")]
    history.store(database, [labelled, *later])
    history.store_alert(database, rule="whole")
    history.store_alert(database, rule="theirs", segment="yard")
    visit()
    expect(panel(page, "Latest drift")).to_contain_text(re.compile(r"0\.01\s+yard"))
    expect(panel(page, "Latest accuracy")).to_contain_text(re.compile(r"\u2013\s+yard"))

    page.get_by_label("Segment", exact=True).select_option("gate")
    expect(panel(page, "Latest drift")).to_contain_text(re.compile(r"0\.3\s+gate"))
    expect(panel(page, "Latest accuracy")).to_contain_text(re.compile(r"50%\s+gate"))
    expect(panel(page, "Alerts").locator("b")).to_have_text(["whole"])


def test_links_name_the_stream_and_a_bad_range_is_reported(page, visit, database):
    history.register(database, "lidar")
    alert = history.store_alert(database, stream="lidar")
    visit("?from=soon&to=2020-03-01", "cameras", "lidar")
    expect(banner(page, "range in the address is ignored")).to_contain_text("from needs a time")
    expect(page.get_by_role("link", name="1h")).to_have_attribute("href", re.compile("=cameras"))

    page.goto(f"{page.url.partition('?')[0]}?alert={alert.id}&range=2h")
    expect(page).to_have_title(re.compile("lidar"))
    expect(banner(page, "range in the address is ignored")).to_contain_text("one of 15m")


def test_zooming_in_under_the_pointer_raises_no_error(page, visit, database):
    history.store(database, [history.window(second) for second in range(100)])
    visit()
    box = page.locator("[data-chart=drift] .u-over").bounding_box()
    page.mouse.move(box["x"] + 0.8 * box["width"], box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] + 50, steps=2)
    page.mouse.up()

    expect(page.locator(".pulse")).to_have_text("Zoomed")  # and `page` fails on any error


def test_a_spike_is_traced_to_its_segment(page, visit, database):
    steady = [history.window(second, 0.2, segment="steady") for second in range(9)]
    spiky = [history.window(at, 0.9 if at == 4 else 0.01, segment="spiky") for at in range(9)]
    history.store(database, steady + spiky)
    visit()
    ranked = panel(page, "Segments").locator(".clipped")
    expect(ranked).to_have_text(["steady", "spiky"])
    page.get_by_role("link", name="Peak", exact=True).click()
    expect(ranked).to_have_text(["spiky", "steady"])

    page.get_by_label("Search segments").press_sequentially("EAD")
    expect(ranked).to_have_text(["steady"])


def test_the_keyboard_reads_a_chart_and_stays_clear_of_the_top_bar(page, visit, database):
    history.store(database, [history.window(at, drift) for at, drift in enumerate([0.1, 0.2, 0.3])])
    page.set_viewport_size({"width": 1400, "height": 500})
    visit()
    plot = page.locator("[data-chart=drift]").get_by_role("application")
    for key, value in [("Home", 0.1), ("ArrowRight", 0.2), ("End", 0.3), ("ArrowLeft", 0.2)]:
        plot.press(key)
        expect(page.locator("[data-chart=drift] .key.accent")).to_have_text(f"Drift {value}")

    zoom = page.get_by_role("button", name="Zoom in")
    page.evaluate("(distance) => scrollBy(0, distance)", zoom.bounding_box()["y"] - 5)
    zoom.focus()
    assert zoom.bounding_box()["y"] >= page.get_by_role("banner").bounding_box()["height"]


def test_rules_on_a_layer_or_with_a_budget_have_their_line(page, visit, database):
    history.store(database, [history.window(0, p_value=0.4, entropy_p_value=0.002)])
    rules = [
        {"name": "head", "layer": "head.bn", "above": 0.7},
        {"name": "shifted", "false_alarms": "1/30d"},
        {"name": "unsure", "signal": "entropy", "false_alarms": "1/30d"},
    ]
    visit(stream={"rules": rules})

    chart = page.locator("[data-chart=other]")
    for label, value, limit in [
        ("p-value", 0.4, "shifted 0.05"),
        ("Drift of head.bn", 0.5, "head 0.7"),
        ("Entropy, p-value", 0.002, "unsure 0.05"),
    ]:
        chart.locator("select").select_option(label=label)
        expect(chart.locator(".key:has(i)")).to_have_text([f"{label} {value}", limit])
