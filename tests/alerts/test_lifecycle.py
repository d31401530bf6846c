"""Rules as timelines: scores go in, states come out."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from monitor.alerts.lifecycle import (
    PACE_WINDOWS,
    Pace,
    Reading,
    advance,
    calls_for_selection,
    windows_to_select_on,
)
from monitor.alerts.rules import Rule
from monitor.alerts.sequential import Budget
from monitor.domain.alerts import Track
from monitor.domain.signals import Scores

START = datetime(2030, 1, 1, tzinfo=UTC)
BUDGET = Rule("shift", budget=Budget.parse("1/30d"), select_model=True)


def tracks(rule, values, generations=None, seconds=None):
    track, pace, time = Track(), Pace(), START
    for index, value in enumerate(values):
        time += timedelta(seconds=seconds[index] if seconds else 60)
        scores = Scores(value, {}, {"p_value": value})
        pace.note(time)
        reading = Reading(
            "", generations[index] if generations else 0, time, time, scores, (index,)
        )
        yield (track := advance(track, rule, reading, pace))


def initials(rule, values, **options):
    return "".join(track.state[0] for track in tracks(rule, values, **options))


@pytest.mark.parametrize(
    ("keys", "values", "states"),
    [
        ({"above": 0.5, "for_windows": 2}, [0.1, 0.8, 0.9, 0.2, 0.2], "ipfri"),
        ({"above": 0.5, "for_windows": 2}, [0.8, 0.1, 0.8, 0.8], "pipf"),
        ({"above": 0.5}, [0.5, 0.6, 0.5, 0.6], "ifrf"),
        ({"below": 0.5}, [0.6, 0.4, 0.6], "ifr"),
        ({"above": 0}, [0, 0.1], "if"),
        ({"above": 0.5, "for_windows": 2}, [0.8, None, 0.8, None, None, 0.1], "ppfffr"),
        ({"above": 0.5, "resolve_at": 0.3}, [0.4, 0.6, 0.4, 0.6, 0.3], "ifffr"),
        ({"below": 0.5, "resolve_at": 0.7}, [0.4, 0.6, 0.8], "ffr"),
        ({"above": 0.5, "resolve_windows": 2}, [0.6, 0.1, 0.6, 0.1, 0.1], "ffffr"),
    ],
)
def test_thresholds(keys, values, states):
    assert initials(Rule("rule", **keys), values) == states


def test_a_new_generation_restarts_the_streak_but_not_a_firing_alert():
    rule = Rule("rule", above=0.5, for_windows=2, select_model=True)
    assert initials(rule, [0.8] * 3, generations=[0, 1, 1]) == "ppf"
    timeline = tracks(rule, [0.8] * 4, generations=[0, 0, 1, 1])
    found = [(track.state[0], calls_for_selection(track, rule, 1)) for track in timeline]
    assert found == [("p", False), ("f", False), ("f", False), ("f", True)]


def test_selection_is_handed_the_latest_firing_windows_but_not_the_first():
    timeline = list(tracks(Rule("rule", above=0.5, for_windows=2), [0.8] * 4))
    assert [windows_to_select_on(track) for track in timeline] == [[0], [1], [1, 2], [2, 3]]
    assert timeline[-1].since == START + timedelta(minutes=1)


def test_a_budget_passes_over_chance_and_dates_a_small_lasting_shift():
    assert set(initials(BUDGET, [0.001, 0.5, 0.6, 0.02, 0.9] * 20)) == {"i"}
    *_, last = tracks(BUDGET, [0.5] * 10 + [0.003] * 12)
    assert (last.state, last.since) == ("firing", START + timedelta(minutes=11))
    assert calls_for_selection(last, BUDGET, 0)


def test_a_burst_of_traffic_does_not_resolve_an_alert():
    seconds = [3600] * 3 + [0.001] * 2000
    assert set(initials(BUDGET, [1e-9] * 3 + [0.04] * 2000, seconds=seconds)[2:]) == {"f"}


def test_the_pace_is_that_of_the_latest_windows_in_any_order():
    rng = random.Random(0)
    times = [
        datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=n + rng.randint(0, 99))
        for n in range(1200)
    ]
    pace = Pace(times[:100])
    for count, time in enumerate(times[100:], 101):
        pace.note(time)
        latest = times[:count][-PACE_WINDOWS:]
        assert pace.per_second == len(latest) / (max(latest) - min(latest)).total_seconds()
