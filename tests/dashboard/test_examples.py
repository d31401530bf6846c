"""From a notification to an alert's examples, labelling them, and approving the fix."""

import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace
from urllib.parse import urlencode, urljoin

import pytest
import safetensors.torch
from playwright.sync_api import expect
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace

from monitor.api.app import create_app
from monitor.demo.data import CLASSES
from tests.dashboard.driving import PREFIX, button, confirm, forgive, panel, proxied
from tests.models.inputs.nets import TextCnn
from tests.support import blobs
from tests.support.http_stub import HttpStub
from tests.support.incidents import ADVISED, Cameras, alert_id, context_of_site
from tests.support.records import as_json, parquet
from tests.support.site import Site
from tests.support.swapping import messages

MARKUP = "<img src=x onerror=alert(1)>"
NAMES = [f"{name} {MARKUP}" for name in CLASSES]
PHONE, DESK = {"width": 375, "height": 700}, {"width": 1400, "height": 1000}
BACKGROUNDS = {"light": "rgb(255, 255, 255)", "dark": "rgb(21, 26, 35)"}
READ, ADMIN = "read-0123456789abcdef", "admin-0123456789abcdef"


def run(site):
    """In another thread, since Playwright has this one's event loop."""
    with ThreadPoolExecutor() as pool:
        pool.submit(site.run).result()


@pytest.fixture(scope="module")
def staged(tmp_path_factory):
    """One of two cameras has gone dark, a webhook has been told, and a fix waits for approval."""
    with Site(tmp_path_factory.mktemp("incident")) as site, HttpStub() as hook:
        http = {"public_url": f"http://127.0.0.1:{site.port}{PREFIX}"}
        top = {"http": http, "notifiers": {"hook": {"type": "webhook", "url": hook.url}}}
        site.configure(top, swap=ADVISED | {"per_segment": True}, records={"id": "none"})
        for model in ("day", "night"):
            site.edit_model(model, classes=NAMES)
        cameras = Cameras(site)
        cameras.send("clean", 2, MARKUP)
        cameras.send("clean", 1, "door")
        cameras.send("night", 3, MARKUP)
        run(site)
        (told,) = messages(hook, "alert.firing")
        yield SimpleNamespace(site=site, cameras=cameras, link=told["link"], top=top)


@pytest.fixture
def incident(staged):
    """What a test does to the staged site is undone after it."""
    stored = closing(sqlite3.connect(staged.site.folder / "monitor.db"))
    with stored as database, closing(sqlite3.connect(":memory:")) as copy:
        database.backup(copy)
        yield staged
        copy.backup(database)
    staged.site.configure(staged.top)


@pytest.fixture
def serve(page):
    """The site's dashboard, without the daemon's loops."""
    with ExitStack() as stack:

        def serve(site, link):
            context = stack.enter_context(context_of_site(site))
            page.goto(urljoin(stack.enter_context(proxied(create_app(context), site.port)), link))

        yield serve
        page.goto("about:blank")


def on_show(page):
    return page.locator("[data-sample]").get_attribute("data-sample")


def width_of(interval):
    low, high = re.search(r"(\d+) to (\d+)%", interval.inner_text()).groups()
    return int(high) - int(low)


def assert_fits_and_is_text(page):
    assert page.evaluate("details.scrollWidth <= details.clientWidth")
    expect(page.locator("img[src=x]")).to_have_count(0)


@pytest.mark.parametrize(
    ("theme", "screen"),
    [
        ("dark", PHONE),
        pytest.param("light", DESK, marks=pytest.mark.slow),
        pytest.param("light", PHONE, marks=pytest.mark.slow),
        pytest.param("dark", DESK, marks=pytest.mark.slow),
    ],
    ids=["dark-phone", "light-desk", "light-phone", "dark-desk"],
)
def test_a_link_leads_to_examples_labels_and_the_fix(page, incident, serve, theme, screen):
    site, cameras = incident.site, incident.cameras
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size(screen)
    serve(site, incident.link)

    sheet = page.get_by_role("dialog", name=f"high-drift on {MARKUP}")
    expect(sheet.locator(".lead")).to_contain_text(re.compile(f"^{re.escape(MARKUP)} .* darker"))
    expect(sheet).to_have_css("background-color", BACKGROUNDS[theme])
    for side in ("Most shifted", "Before"):
        expect(panel(page, side).get_by_role("img")).to_have_count(12)
    expect(panel(page, "Before")).to_contain_text(MARKUP)
    assert_fits_and_is_text(page)

    button(page, "Label examples").click()
    labelled, first = page.get_by_role("group", name="With labels"), on_show(page)
    button(page, NAMES[cameras.label(first) - 1]).click()
    page.keyboard.press("ArrowLeft")  # to mend that mistake
    widths = []
    for count in range(1, 31):
        page.keyboard.press(str(cameras.label(on_show(page))))
        if count in (5, 30):
            expect(labelled).to_contain_text(f"of {count} right")
            widths.append(width_of(labelled))
    assert widths[1] < widths[0] * 0.7
    assert_fits_and_is_text(page)
    episode = page.request.get(urljoin(page.url, f"api/v1/alerts/{alert_id(site)}/episode")).json()
    assert episode["proposed"]["right"] >= max(22, episode["served"]["right"] + 5)

    page.get_by_role("link", name="Back to the alert").click()
    expect(sheet.get_by_role("group", name="With the fix")).to_contain_text("of 30 right")
    sheet.get_by_role("button", name="Approve").click()
    confirm(page, "Approve")
    expect(panel(page, "What to do")).to_contain_text(f"day → night for {MARKUP}")
    run(site)
    page.keyboard.press("Escape")
    expect(panel(page, "Segments").locator(".model")).to_have_text(["night", "day"])


@pytest.mark.slow
def test_a_window_opens_from_the_timeline_by_pointer_and_by_keyboard(page, incident, serve):
    serve(incident.site, "?" + urlencode({"segment": MARKUP}))
    plot = page.locator("[data-chart=drift]").get_by_role("application")
    plot.click(position={"x": plot.bounding_box()["width"] - 2, "y": 40})
    sheet = page.get_by_role("dialog", name=f"A window of {MARKUP}")
    expect(panel(page, "Most shifted").get_by_role("img")).to_have_count(12)
    page.keyboard.press("Escape")

    plot.press("Home")
    plot.press("Enter")
    expect(sheet).to_contain_text("No earlier inputs")
    button(page, "Later window").click()
    expect(sheet).to_contain_text("Window 2 ·")
    expect(panel(page, "Before").get_by_role("img")).to_have_count(12)


@pytest.mark.slow
def test_a_link_survives_signing_in_and_a_read_token_sees_no_inputs(page, incident, serve, errors):
    incident.site.configure(top={"http": {"tokens": {"read": READ, "admin": ADMIN}}})
    serve(incident.site, incident.link)
    page.get_by_label("Token").fill(READ)
    page.keyboard.press("Enter")
    expect(panel(page, "Examples")).to_contain_text("Inputs need an admin token")
    expect(button(page, "Label examples")).to_be_disabled()
    expect(panel(page, "What to do")).to_contain_text("Swap to night")
    expect(page.locator("img[src^='data:']")).to_have_count(0)
    forgive(errors, 401)


@pytest.mark.slow
def test_a_label_that_is_not_stored_comes_back_with_the_reason(page, incident, serve, errors):
    serve(incident.site, f"{incident.link}&label=1")
    first = on_show(page)
    page.route(
        "**/labels?*", lambda route: route.fulfill(status=503, json={"detail": "no database"})
    )
    page.keyboard.press("3")
    expect(page.get_by_role("alert")).to_have_text("A label was not stored. No database.")
    assert on_show(page) == first
    forgive(errors, 503)


@pytest.mark.slow
def test_rows_show_as_a_table_and_one_of_many_classes_is_typed(page, site, serve):
    safetensors.torch.save_file(blobs.weights(classes=12), site.manifest.with_name("t.safetensors"))
    entry = {"factory": "tests.support.blobs:network", "weights": "t.safetensors"}
    site.manifest.write_text("models: {}")
    site.edit_model("table", **entry, args={"classes": 12}, classes=[*NAMES, "hat", "bow tie"])
    numbers = [f"x{number}" for number in range(blobs.FEATURES - 1)]
    features = [*numbers, {"name": MARKUP, "categories": ["free", "<b>plus</b>"]}]
    rules = [{"name": "high-drift", "above": 1}]
    site.configure(model="table", records={"features": features}, rules=rules, swap={"mode": "off"})
    for seed, (offset, plan) in enumerate([(0, "free"), (100, "<b>plus</b>")]):
        columns = dict(zip(numbers, blobs.draw(64, seed=seed).inputs.T, strict=False))
        columns |= {"x7": columns["x7"] + offset, MARKUP: [plan] * 64}
        site.put(parquet(columns), name=f"{seed}.parquet")
    site.run()
    page.set_viewport_size(PHONE)
    serve(site, f"?alert={alert_id(site)}")

    shifted = panel(page, "Most shifted")
    expect(shifted.get_by_role("columnheader")).to_contain_text(["Prediction", "x7", MARKUP, "x0"])
    expect(shifted.locator("mark", has_text="<b>plus</b>")).to_have_count(12)
    assert_fits_and_is_text(page)
    button(page, "Label examples").click()
    expect(page.locator(".stage")).to_contain_text("<b>plus</b>")
    page.keyboard.type("tie")
    page.keyboard.press("Enter")
    expect(page.locator(".news")).to_contain_text("You said bow tie")
    expect(page.get_by_role("group", name="With labels")).to_contain_text("0 of 1 right")
    expect(page.get_by_label("Class", exact=True)).to_have_value("")


@pytest.mark.slow
def test_text_shows_as_text(page, site, serve):
    vocabulary = Tokenizer(WordLevel({"[UNK]": 1, "good": 2, "film": 3, "pad": 0}, "[UNK]"))
    vocabulary.pre_tokenizer = Whitespace()
    vocabulary.save(str(site.manifest.with_name("tokenizer.json")))
    safetensors.torch.save_file(TextCnn().state_dict(), site.manifest.with_name("t.safetensors"))
    entry = {"factory": "tests.models.inputs.nets:TextCnn", "weights": "t.safetensors"}
    site.manifest.write_text("models: {}")
    site.edit_model("reviews", **entry, preprocess={"tokenizer": "tokenizer.json"})
    site.configure(model="reviews", rules=[], window={"samples": 4})
    for number, text in enumerate(["good good film", MARKUP]):
        site.put(as_json({"inputs": [text] * 4}), name=f"{number}.json")
    site.run()
    serve(site, "?window=2")

    expect(panel(page, "Most shifted").locator("p")).to_have_text([MARKUP] * 4)
    expect(panel(page, "Before").locator("p")).to_have_text(["good good film"] * 4)
    assert_fits_and_is_text(page)
