"""Each turn that a swap can take, as the page tells it."""

import re

from playwright.sync_api import expect

from monitor.domain.alerts import Builtin
from monitor.domain.swaps import Phase, SwapState, Trigger
from monitor.store import streams, swaps
from monitor.swaps import events as on
from tests.dashboard.driving import act, banner, button, confirm, forgive, panel, refresh
from tests.dashboard.staging import land, order, tell
from tests.support import history

NIGHT = "night/v2"


def test_a_rollback_is_refused_if_another_swap_lands_while_it_asks(page, visit, database, errors):
    land(database, Trigger.OPERATOR, NIGHT)
    visit()
    button(page, "Roll back").click()
    question = page.locator("#question")
    expect(question).to_contain_text("returns to day, and night/v2 is quarantined")
    land(database, Trigger.OPERATOR, "day")
    refresh(page)
    expect(page.locator(".tile[aria-label='Active model'] p")).to_have_text("day")
    confirm(page, "Roll back")

    expect(question).to_contain_text("moved from generation 1 to 2, and day is active")
    with database.read() as tx:
        assert swaps.unfinished(tx, "cameras") == []
    forgive(errors, 409)


def test_every_action_on_swaps_names_the_generation(page, visit, database):
    land(database, Trigger.OPERATOR, NIGHT)
    history.store_swap(database, from_model=NIGHT, to_model="day")
    seen = {}

    def answer(route):
        seen[route.request.url.split("/")[-1].partition("?")[0]] = route.request.post_data_json
        route.fulfill(json={})

    page.route("**/actions/*", answer)
    visit()
    for name in ("Select now", "Approve", "Swap to day", "Roll back", "Pin"):
        act(page, name, name.split()[0])
    with database.write() as tx:
        streams.update(tx, "cameras", pinned=True)
    refresh(page)
    act(page, "Unpin", "Unpin")
    expect(page.locator("#question")).to_be_hidden()

    actions = ["select", "approve", "swap", "rollback", "pin", "unpin"]
    assert {name: body["generation"] for name, body in seen.items()} == dict.fromkeys(actions, 1)


def test_a_target_that_retries_and_then_fails_is_shown_with_its_errors(page, visit, database):
    swap = order(database, Trigger.OPERATOR, NIGHT)
    swap = tell(database, swap, on.Verified("v"), on.Delayed("the server answered 503"))
    visit()
    entry = panel(page, "Decisions").get_by_role("link")
    expect(banner(page, "Swap to night/v2 is held up")).to_contain_text("answered 503")
    expect(entry).to_contain_text(re.compile("retrying.*answered 503", re.DOTALL))

    tell(database, swap, on.Failed("it has no memory"), on.Delayed("the connection was refused"))
    refresh(page)
    expect(banner(page, "failed, and the servers are not yet back")).to_contain_text("refused")
    expect(entry).to_contain_text(re.compile("Swap to night/v2 failed.*no memory", re.DOTALL))
    entry.click()
    sheet = page.get_by_role("dialog", name="Swap to night/v2 failed")
    expect(sheet.locator(".lead")).to_have_text("Failed: it has no memory.")
    expect(sheet).to_contain_text("the connection was refused")


def test_replaced_weights_wait_for_unpin_and_then_for_approval(page, visit, database):
    with database.write() as tx:
        streams.update(tx, "cameras", pinned=True)
    order(database, Trigger.WEIGHTS, "day", "new-version")
    visit()
    expect(banner(page, "new weights of day waits, as day is pinned")).to_be_visible()
    expect(panel(page, "Decisions")).to_contain_text("held by the pin")

    act(page, "Unpin day", "Unpin")
    expect(banner(page, "new weights of day is recommended")).to_be_visible()
    expect(button(page, "Select now")).to_be_disabled()
    act(page, "Approve", "Approve")
    expect(banner(page, "new weights of day is being applied")).to_be_visible()


def test_giving_the_model_back_is_no_swap_to_roll_back(page, visit, database):
    land(database, Trigger.CONFIG, NIGHT)
    history.store_alert(database, rule=Builtin.TARGET_DIFFERS, summary="it serves another")
    history.store_alert(database, rule=Builtin.MODEL_UNREADABLE, summary="day is truncated")
    visit()
    expect(banner(page, "A model cannot be read")).to_contain_text("day is truncated")
    act(page, "Give back", "Give back")
    expect(banner(page, "Restoring night/v2 on the servers is being applied")).to_be_visible()
    with database.read() as tx:
        (restoring,) = swaps.unfinished(tx, "cameras")
    tell(database, restoring, on.Verified(restoring.to_version), on.Switched())
    refresh(page)

    expect(panel(page, "Decisions").locator(".badge")).to_have_text(["restored", "swapped"])
    button(page, "Roll back").click()
    expect(page.locator("#question")).to_contain_text("returns to day")


def test_an_inconclusive_probation_does_not_read_as_a_pass(page, visit, database):
    tell(database, land(database, Trigger.RULE, NIGHT), on.Lapsed("the inputs are gone"))
    visit()

    entry = panel(page, "Decisions").get_by_role("link")
    expect(entry.locator(".badge")).to_have_text("inconclusive")
    expect(entry).to_contain_text("the inputs are gone")


def test_the_overview_and_the_alert_say_why_nothing_will_happen(page, visit, database):
    alert = history.store_alert(database)
    other = history.store_alert(database, rule="plain")
    rules = [history.RULE | {"select_model": True}, history.RULE | {"name": "plain"}]
    visit(f"?alert={alert.id}", stream={"rules": rules, "swap": {"mode": "off"}})

    why = "No model is changed, as swap.mode is off."
    expect(page.get_by_role("dialog")).to_contain_text(why)
    expect(banner(page, "Next")).to_contain_text(why)
    page.goto(page.url.replace(f"alert={alert.id}", f"alert={other.id}"))
    expect(page.get_by_role("dialog")).to_contain_text("the rule has no select_model")


def test_every_trigger_state_and_phase_has_words(page, visit, database):
    kinds = [{"trigger": trigger, "phase": Phase.DONE} for trigger in Trigger]
    kinds += [{"state": state, "phase": Phase.DONE} for state in SwapState]
    kinds += [{"state": SwapState.PENDING, "phase": phase} for phase in Phase]
    stored = [history.store_swap(database, **kind) for kind in kinds]
    visit("?from=2020-01-01T00:00Z&to=2021-01-01T00:00Z")
    expect(panel(page, "Decisions").locator(".badge")).to_have_count(len(kinds))

    subtitles = page.evaluate(
        """async () => {
          const { get } = await import("./js/api.js");
          const { decisionSheet } = await import("./js/dialogs/decision.js");
          const { items } = await get("swaps");
          const scene = { about: {}, status: {}, unfinished: [], zoo: [] };
          return items.map((swap) => decisionSheet(swap, scene).subtitle);
        }"""
    )
    assert len(subtitles) == len(stored)
    assert not [each for each in subtitles if "undefined" in each]
