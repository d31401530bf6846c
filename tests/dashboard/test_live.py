"""The dashboard in front of the real daemon, on history that the daemon made."""

import re
from contextlib import closing
from urllib.parse import parse_qs, urlsplit

import httpx
import pytest
from playwright.sync_api import expect

from monitor.demo.cameras import Cameras
from monitor.demo.daemon import ChildDaemon, free_port
from monitor.demo.stage import Stage
from monitor.demo.training import train_zoo
from tests.dashboard.driving import confirm, panel
from tests.support.processes import wait_until

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    """It has seen clean and then dark images, and waits for its recommendation's approval."""
    folder = tmp_path_factory.mktemp("live")
    train_zoo(folder / "zoo", quick=True, references=True)
    daemon = ChildDaemon(folder, free_port(), mode="recommend")
    cameras = Cameras(daemon.spool, names=("gate", MARKUP))
    with daemon, closing(Stage(daemon, cameras, round_seconds=0.5)) as stage:
        list(stage.play({}, 4))
        for _ in stage.play(dict.fromkeys(cameras.names, "night"), 120):
            if status(daemon)["awaiting_approval"]:
                break
        yield daemon


def status(daemon):
    return httpx.get(f"{daemon.url}api/v1/status", trust_env=False).json()["items"][0]


def shown_range(page):
    query = parse_qs(urlsplit(page.evaluate("location.href")).query)
    return query["from"][0], query["to"][0]


def test_history_is_charted(page, daemon):
    page.goto(daemon.url)

    expect(panel(page, "Status")).to_contain_text("2 alerts firing")
    expect(page.locator("[data-chart=drift]")).to_contain_text(re.compile(r"Drift \d.*high-drift"))
    expect(page.locator("[data-chart=accuracy]")).to_contain_text(
        re.compile(r"Estimated accuracy \d+% \(\d+% to \d+%\)")
    )
    expect(page.locator("[data-chart=uncertainty]")).to_contain_text(re.compile(r"Epistemic \d"))
    heat_map = page.locator("[data-chart=layers]")
    heat_map.locator(".u-over").hover(position={"x": 40, "y": 3})
    expect(heat_map).to_contain_text("block1.norm")


def test_dragging_zooms_and_the_link_keeps_the_view(page, daemon):
    page.goto(daemon.url)
    box = page.locator("[data-chart=drift] .u-over").bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 0.9, box["y"] + 50, steps=4)
    page.mouse.up()

    expect(page.locator(".pulse")).to_have_text("Zoomed")
    dragged, label = shown_range(page), panel(page, "Timeline").locator("header").inner_text()
    page.reload()
    expect(panel(page, "Timeline").locator("header")).to_have_text(label, use_inner_text=True)
    page.get_by_role("button", name="Zoom in").press("Enter")
    assert dragged[0] < shown_range(page)[0] < shown_range(page)[1] < dragged[1]
    page.go_back()
    page.go_back()
    expect(page.locator(".pulse")).to_have_text("Live")


def test_an_alert_explains_itself_and_markup_stays_text(page, daemon):
    page.goto(daemon.url)
    panel(page, "Segments").get_by_role("link", name=MARKUP).click()
    expect(panel(page, "Alerts").get_by_role("link")).to_have_count(1)
    panel(page, "Alerts").get_by_role("link").click()

    sheet = page.get_by_role("dialog", name=f"high-drift on {MARKUP}")
    expect(sheet).to_contain_text("much darker")
    expect(sheet).to_contain_text(re.compile(r"Layers that moved most\s*block\d\.norm"))
    expect(sheet).to_contain_text(".npz")
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_a_rejected_record_appears_without_a_reload(page, daemon):
    page.goto(daemon.url)
    expect(panel(page, "Stream health")).to_be_visible()
    (daemon.spool / "<b>broken.npy").write_bytes(b"\x93NUMPY")

    expect(panel(page, "Rejected records")).to_contain_text("<b>broken.npy")


def test_a_recommendation_is_reviewed_approved_and_rolled_back(page, daemon):
    page.goto(daemon.url)
    page.get_by_role("link", name="Review").click()
    sheet = page.get_by_role("dialog", name="day → night")
    expect(sheet.locator("tbody tr")).to_have_count(3)
    expect(sheet.locator("tr.chosen")).to_contain_text("night")

    sheet.get_by_role("button", name="Approve").click()
    assert status(daemon)["active_model"] == "day"
    confirm(page, "Approve")
    expect(page.locator("#question")).to_be_hidden()
    expect(sheet).to_contain_text("Approved by")
    page.keyboard.press("Escape")
    expect(panel(page, "Active model")).to_contain_text("night")
    expect(page).not_to_have_url(re.compile("decision"))

    panel(page, "Zoo").get_by_role("button", name="Roll back").click()
    sheet.get_by_role("button", name="Roll back").click()  # a swap of segments opens its page
    confirm(page, "Roll back")
    wait_until(lambda: status(daemon)["active_model"] == "day", "the rollback")
    page.keyboard.press("Escape")
    expect(panel(page, "Zoo")).to_contain_text(re.compile(r"night.*quarantined", re.DOTALL))
