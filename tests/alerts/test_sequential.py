import numpy as np
import pytest

from monitor.alerts.sequential import Budget, accumulate, threshold


def trail(p_values, limit, effect=1.0):
    evidence = [0.0]
    for p_value in p_values:
        evidence.append(accumulate(evidence[-1], p_value, effect, 0.3, limit))
    return np.array(evidence)


@pytest.mark.parametrize(
    ("text", "per_day"), [("1/30d", 1 / 30), (" 2 / 12h ", 4), ("0.5/d", 0.5), ("7/1w", 1)]
)
def test_budgets_are_read(text, per_day):
    budget = Budget.parse(text)
    assert budget.per_second * 86_400 == pytest.approx(per_day)
    assert Budget.parse(str(budget)) == budget


@pytest.mark.parametrize("text", ["", "1", "1/30", "0/1d", "1/0s", "-1/1d", "one/day", "1/1y"])
def test_a_bad_budget_is_shown_the_right_form(text):
    with pytest.raises(ValueError, match="like"):
        Budget.parse(text)


@pytest.mark.parametrize("excess", [1, 2])
def test_the_budget_holds_even_if_small_p_values_come_twice_too_often(excess):
    limit = threshold(Budget.parse("1/200s"), windows_per_second=1)
    firing = trail(np.random.default_rng(0).random(100_000) / excess, limit) >= limit
    assert (firing[1:] & ~firing[:-1]).sum() <= 100_000 / 200


def test_faster_traffic_needs_more_evidence_and_silence_still_needs_some():
    limits = [threshold(Budget.parse("1/30d"), rate) for rate in (0, 1, 100)]
    assert 0 < limits[0] < limits[1] < limits[2]


def test_only_an_overwhelming_window_fires_alone():
    assert list(trail([1e-20, 1e-20], limit=19.4) >= 19.4) == [False, False, True]
    assert trail([1e-80], limit=19.4)[-1] >= 19.4


def test_an_alert_outlasts_one_calm_window_and_resolves_after_a_few():
    evidence = trail([1e-30] * 1000 + [0.5] * 5, limit=19.4)
    assert evidence[-5] >= 19.4
    assert evidence[-1] == 0


def test_a_trivial_effect_is_no_evidence_and_an_unknown_one_is_left_to_the_p_value():
    assert not trail([1e-300] * 5, limit=10, effect=0.1).any()
    assert trail([1e-300], limit=10, effect=None)[-1] >= 10
