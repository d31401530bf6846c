from dataclasses import replace
from datetime import timedelta

import pytest

from monitor.config.stream.swap import SwapSettings
from monitor.domain.alerts import Alert, AlertState
from monitor.domain.swaps import ActiveModel
from monitor.swaps.outlook import Circumstances, outlook
from tests.swaps.test_traffic import START, traffic

DAY = ActiveModel("day", "1", 0, START)
ALERT = Alert("cameras", "high-drift", "a", AlertState.FIRING, "warning", START, "")
FIRING = Circumstances(DAY, [], None, [ALERT], {"a"}, traffic("aaa"), behind=0)


@pytest.mark.parametrize(
    ("changes", "mode", "says", "selects"),
    [
        ({}, "auto", "takes over", True),
        ({}, "recommend", "is recommended", True),
        ({}, "off", "swap.mode is off", False),
        ({"behind": 1200}, "auto", "now 1,200 records behind, is within 15m", True),
        ({"active": replace(DAY, pinned=True)}, "auto", "day is pinned", False),
        ({"traffic": traffic("abbb")}, "auto", "25% of the traffic", False),
        ({"traffic": traffic("aa b")}, "auto", "have stopped sending", False),
        ({"segment": "a"}, "auto", "a model that fits the segment better", True),
        ({"segment": "(overflow)"}, "auto", "past max_segments", False),
        (
            {"active": replace(DAY, pinned=True), "segment": "a; rm", "has_own_pin": True},
            "auto",
            "unpin --segment='a; rm'",
            False,
        ),
        ({"firing": set()}, "auto", "The next windows of day", False),
    ],
)
def test_a_firing_rule_is_told_what_follows(changes, mode, says, selects):
    policy = SwapSettings(mode=mode).policy
    found = outlook(replace(FIRING, **changes), policy, START + timedelta(hours=2))
    assert says in found.text
    assert found.may_select is selects
