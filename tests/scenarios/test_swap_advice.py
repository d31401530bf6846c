"""What becomes of a swap that waits, while rules go on firing and settings change."""

from unittest import mock

import pytest

from monitor.controller.tasks import answers
from tests.support.http_stub import HttpStub
from tests.support.site import RULE
from tests.support.swapping import AUTO, TO_DAY, TO_NIGHT, follow_advice, shift


def test_a_recommendation_goes_ahead_once_the_mode_is_auto(site):
    site.configure(swap={"cooldown": "0s"})
    shift(site, "night")
    site.configure(swap=AUTO)
    shift(site, "night", 1)
    assert site.decisions() == [("day", "night", "recommended"), TO_NIGHT]


def test_a_rule_that_repeats_an_operators_selection_keeps_to_the_cooldown(site):
    site.configure(swap={})
    shift(site, "night", 1)
    site.cli("select")
    site.run()
    with mock.patch.object(answers, "compare", wraps=answers.compare) as compare:
        for _ in range(3):
            shift(site, "night", 1)
    of_whole_zoo = [call for call in compare.call_args_list if call.kwargs["only"] is None]
    assert (len(of_whole_zoo), site.status["awaiting_approval"]) == (1, 1)


def test_a_recommended_rollback_stands_when_a_rule_agrees(site):
    site.configure(swap={"cooldown": "0s"})
    shift(site, "night")
    follow_advice(site)
    shift(site, "clean", 3)
    assert [swap["trigger"] for swap in site.json("swaps")] == ["rule", "rollback"]
    site.cli("approve", 2)
    site.run()
    assert site.decisions() == [("day", "night", "rolled_back"), TO_DAY]


def test_the_way_home_takes_no_gain_in_shadow_either(site):
    site.configure(swap={**AUTO, "probation_windows": 0})
    shift(site, "night")
    hardly_ever = {"shadow_windows": 1, "min_gain": 0.999999}
    site.configure(rules=[{**RULE, "above": 1e6}], swap=site.stream["swap"] | hardly_ever)
    shift(site, "clean", 3)
    shift(site, "clean", 1)
    assert site.decisions() == [TO_NIGHT, TO_DAY]


@pytest.fixture
def refused_edit(site):
    """An edit of `model` that the target refuses, as it does the old model."""
    with HttpStub(lambda request: (422,)) as target:
        publish = {"type": "file", "path": "active.json"}
        site.configure(swap={"target": {"type": "http", "url": target.url}, "publish": publish})
        site.run()
        site.configure(model="night")
        site.run()
        site.configure(model="day")
        assert [swap["phase"] for swap in site.json("swaps")] == ["reverting"]
        yield


def test_an_edit_that_failed_holds_up_no_selection(site, refused_edit):
    shift(site, "night")
    assert site.decisions()[1:] == [("day", "night", "recommended")]


def test_a_target_that_is_down_does_not_keep_the_published_file_away(site, refused_edit):
    (site.folder / "active.json").unlink()
    site.run()
    assert (site.folder / "active.json").exists()
