from datetime import UTC, datetime, timedelta

import pytest

from monitor.domain.windows import Arrival
from monitor.swaps.traffic import current_traffic

START, MAX_LAG = datetime(2030, 1, 1, tzinfo=UTC), timedelta(minutes=15)


def traffic(order, slow="", drifts=None):
    """A letter is a window of that segment, a second after the last; a space is an hour."""
    windows, now = [], START
    for number, segment in enumerate(order):
        now += timedelta(seconds=3600 if segment == " " else 1)
        if segment != " ":
            clock = now - timedelta(hours=2 * (segment in slow))
            windows.append(Arrival(number, segment, 64, clock, now, 0, (drifts or {}).get(segment)))
    return current_traffic(windows, MAX_LAG)


@pytest.mark.parametrize(
    ("order", "sending"),
    [
        ("abababab", "ab"),
        ("aaabbb", "ab"),
        ("abababbbbbbbb", "b"),
        ("abab bb", "b"),
        ("aa b", "b"),
        ("abbbbbbbbbabbbbbbbbb", "ab"),  # it has always been the slower one
        ("ab ab b", "ab"),  # and this one has always paused
    ],
)
@pytest.mark.parametrize("slow", ["", "a"])
def test_a_segment_has_stopped_once_it_is_overdue_by_its_own_habit(order, sending, slow):
    assert "".join(sorted(traffic(order, slow).by_segment)) == sending


@pytest.mark.parametrize(
    ("order", "wins"), [("a", True), ("abab", False), ("ababa", False), ("aabaa", True)]
)
def test_a_tie_is_no_majority(order, wins):
    assert traffic(order).is_majority({"a"}) is wins


def test_samples_are_taken_by_traffic_and_not_by_what_is_at_hand():
    quotas = traffic("aaab" * 4).quotas({"a": 192, "b": 192}, fewest=32, most=1024)
    assert quotas == {"a": 192, "b": 64}


def test_segments_are_split_only_where_their_drifts_are_far_apart():
    near, far = {"a": 1, "b": 2, "c": 5}, {"a": 1, "b": 2, "c": 50}
    assert traffic("abc", drifts=near).alike("abc", "") == [["a", "b", "c"]]
    assert traffic("abc", drifts=far).alike("abc", "") == [["a", "b"], ["c"]]
