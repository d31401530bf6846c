"""A model for each segment: who has which, and actions that touch one segment alone."""

import re

import pytest
from playwright.sync_api import expect

from monitor.domain.swaps import Trigger
from monitor.store import swaps
from monitor.swaps import events as on
from tests.dashboard.driving import act, banner, button, confirm, panel, refresh
from tests.dashboard.staging import land, tell
from tests.support import history

NIGHT = "night/v2"
ODD = "<img src=x>"
PER_SEGMENT = {"swap": {"per_segment": True}}


def store_cameras(database, names, dark=(), seconds=6):
    """The `dark` ones go to the night model halfway."""

    def window(at, name):
        model = NIGHT if name in dark and at >= seconds / 2 else "day"
        return history.window(10 * at, segment=name, model=model)

    history.store(database, [window(at, name) for at in range(seconds) for name in names])


def unfinished(database):
    with database.read() as tx:
        return swaps.unfinished(tx, history.STREAM)


def test_each_segment_shows_its_model_and_is_acted_on_alone(page, visit, database):
    store_cameras(database, ["constructor", "yard", ODD], dark=[ODD])
    land(database, Trigger.OPERATOR, NIGHT, (ODD,))
    visit(stream=PER_SEGMENT)
    tile, zoo = panel(page, "Active model"), panel(page, "Zoo")
    expect(tile).to_contain_text(re.compile(r"day\s+except for 1 segment"))
    expect(panel(page, "Segments").locator(".model")).to_have_text([NIGHT, "day", "day"])
    expect(page.locator(".models .track")).to_have_text(["day", NIGHT])

    zoo.get_by_role("link", name=ODD).click()
    expect(tile.locator("p")).to_have_text(NIGHT)
    expect(page.locator(".models .track")).to_have_text([f"day {NIGHT}"], use_inner_text=True)
    act(page, "Pin", "Pin")
    expect(button(page, "Swap to day")).to_be_disabled()
    act(page, "Unpin", "Unpin")
    act(page, "Select now", "Select")
    button(page, "Roll back").click()
    expect(page.locator("#question")).to_contain_text(f"{ODD} returns to day")
    confirm(page, "Roll back")
    expect(banner(page, f"Swap to day for {ODD} is being applied")).to_be_visible()
    tell(database, *unfinished(database), on.Verified("day-version"), on.Switched())

    page.get_by_label("Segment", exact=True).select_option("yard")
    expect(panel(page, "Decisions")).to_contain_text("None in this range")
    expect(button(page, "Roll back")).to_be_disabled()
    act(page, f"Swap to {NIGHT}", "Swap")
    page.get_by_label("Segment", exact=True).select_option("All segments")
    expect(zoo.locator(".barred")).to_contain_text(re.compile(f"quarantined until.*{ODD}", re.S))
    expect(panel(page, "Operator actions").locator("td:nth-child(2)")).to_have_text(
        [
            re.compile("swap .*segments yard"),
            *(f"{action} segments {ODD}" for action in ("rollback", "select", "unpin", "pin")),
        ]
    )
    expect(page.locator("img[src=x]")).to_have_count(0)


def test_an_alert_offers_the_fix_of_its_own_segment(page, visit, database):
    store_cameras(database, ["door", "till", "yard"])
    fired = {"fired_at": history.START, "explanation": {"began": history.START.isoformat()}}
    door, till, yard = (
        history.store_alert(database, segment=name, **fired) for name in ("door", "till", "yard")
    )
    theirs = history.store_swap(database, segments=("door", "till"), alert_id=door.id)
    history.store_swap(database, segments=("yard",), alert_id=yard.id)
    visit(f"?alert={till.id}", stream=PER_SEGMENT)

    expect(panel(page, "What to do")).to_contain_text(f"Swap to {NIGHT} for door and till")
    panel(page, "What to do").get_by_role("button", name="Approve").click()
    expect(page.locator("#question")).to_contain_text("The other segments keep their models")
    confirm(page, "Approve")
    expect(panel(page, "What to do")).to_contain_text("applying")
    assert [swap.id for swap in unfinished(database) if swap.phase == "applying"] == [theirs.id]


@pytest.mark.slow
def test_a_thousand_segments_fit_a_phone_and_any_of_them_can_be_found(page, visit, database):
    names = [f"camera-{number:04}" for number in range(1000)]
    store_cameras(database, names, set(names[:400]), seconds=2)
    dusk = land(database, Trigger.OPERATOR, NIGHT, tuple(names[:400]))
    land(database, Trigger.OPERATOR, "day", (names[0],))
    for name in names[500:540]:
        history.store_swap(database, segments=(name,))
    page.set_viewport_size({"width": 375, "height": 700})
    visit(stream=PER_SEGMENT)

    expect(page.locator(".banner")).to_have_count(4)
    expect(banner(page, "37 more swaps wait")).to_be_visible()
    expect(panel(page, "Zoo").get_by_role("link")).to_have_text(names[1:4])
    assert page.evaluate("document.documentElement.scrollWidth") == 375
    page.get_by_label("Search segments").fill("0999")
    expect(panel(page, "Segments").locator(".ranked")).to_have_text(
        [re.compile(r"0999.*day", re.S)]
    )

    page.goto(f"{page.url}&decision={dusk.id}")
    sheet = page.locator("#details")
    expect(sheet).to_contain_text(re.compile("For 400 segments.*Now serves 399", re.S))
    sheet.get_by_text("397 more").click()
    expect(sheet.get_by_role("link", name=names[399])).to_be_visible()
    assert page.evaluate("details.scrollWidth <= details.clientWidth")
    sheet.get_by_role("button", name="Roll back").click()
    confirm(page, "Roll back")
    expect(page.locator("#question")).to_be_hidden()
    assert unfinished(database)[-1].segments == tuple(names[1:400])
    refresh(page)
    expect(panel(page, "Operator actions")).to_contain_text("camera-0003 and 396 more")
