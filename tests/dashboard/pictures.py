"""Takes the pictures of docs/dashboard.md from a run of the demo's daemon: `make pictures`."""

import shutil
import tempfile
from contextlib import closing
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from monitor.demo import story
from monitor.demo.cameras import Cameras
from monitor.demo.daemon import ChildDaemon, free_port
from monitor.demo.stage import Stage
from monitor.demo.training import train_zoo
from tests.dashboard.driving import confirm, panel

DOCS = Path(__file__).parents[2] / "docs"
FAULT = {story.CAMERA: story.SHIFT}


def take_pictures(page, stage, url):
    list(stage.play({}, 20))
    page.goto(url)
    for _ in stage.play(FAULT, 120):
        if page.get_by_role("link", name="Review").count():
            break
    panel(page, "Alerts").get_by_role("link").first.click()
    expect(panel(page, "Before").get_by_role("img")).to_have_count(12)
    page.get_by_role("dialog").screenshot(path=DOCS / "dashboard.png")

    page.get_by_role("dialog").get_by_role("button", name="Approve").click()
    confirm(page, "Approve")
    list(stage.play(FAULT, 20))
    page.goto(f"{url}?segment={story.CAMERA}")
    expect(page.locator("[data-chart=drift] .u-over")).to_be_visible()
    page.screenshot(path=DOCS / "dashboard-timeline.png")


def main():
    expect.set_options(timeout=30_000)
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        train_zoo(Path(folder, "zoo"), [story.HOME], references=True)
        daemon = ChildDaemon(Path(folder), free_port(), mode="recommend")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with daemon, closing(Stage(daemon, Cameras(daemon.spool), round_seconds=1)) as stage:
            stage.await_baselines()
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            take_pictures(page, stage, daemon.url)


if __name__ == "__main__":
    main()
