from datetime import UTC, datetime, timedelta

import numpy as np

from monitor.alerts.rhythm import Sighting, has_stopped, heard
from monitor.domain.alerts import Rhythm

START, LIMIT, HOUR = datetime(2030, 1, 1, tzinfo=UTC), 600, 3600


def every(step, stop, start=0):
    return list(range(start, stop, step))


def stops(behind=(0, 0), **times):
    """When each segment first counts as stopped, once for each of its silences."""
    events = sorted((time, name) for name, own in times.items() for time in own)
    rhythms, found, stopped = {}, [], set()
    for time, name in events:
        arrival = Sighting(name, START + timedelta(seconds=float(time)))
        rhythms |= heard(rhythms, [arrival], LIMIT, behind[0] <= time < behind[1])
        now = {n for n, r in rhythms.items() if n and has_stopped(r, rhythms[""].last, LIMIT)}
        found += [(name, time) for name in sorted(now - stopped)]
        stopped = now
    return found


def test_a_camera_that_stops_is_noticed_after_the_limit():
    assert stops(gate=every(10, HOUR), yard=every(10, 2 * HOUR)) == [("gate", HOUR + LIMIT)]


def test_a_slow_segment_is_given_four_of_its_pauses():
    found = stops(slow=every(HOUR, 10 * HOUR), yard=every(60, 20 * HOUR))
    assert found == [("slow", 13 * HOUR + 60)]


def test_uploads_are_not_missed_when_they_end():
    twice = every(1, 30) + every(1, HOUR + 30, HOUR)
    assert stops(once=every(1, 300), twice=twice, yard=every(60, 24 * HOUR)) == []


def test_an_outage_of_the_whole_stream_stops_nobody_and_hides_nothing_later():
    gate = every(10, HOUR) + every(10, 10 * HOUR, 9 * HOUR + 60)
    yard = every(10, HOUR) + every(10, 11 * HOUR, 9 * HOUR)
    ((name, time),) = stops(gate=gate, yard=yard)
    assert name == "gate"
    assert 10 * HOUR + LIMIT <= time <= 10 * HOUR + 1.5 * LIMIT


def test_a_backlog_stops_nobody():
    gate = every(10, HOUR) + every(10, 4 * HOUR, 3 * HOUR)
    assert stops((HOUR, 3 * HOUR), gate=gate, yard=every(10, 4 * HOUR)) == []


def test_one_long_outage_does_not_hide_the_next():
    gate = every(60, HOUR) + every(60, 26 * HOUR, 25 * HOUR)
    (_, _), (_, second) = stops(gate=gate, yard=every(60, 30 * HOUR))
    assert second - 26 * HOUR < HOUR


def test_a_camera_that_is_off_each_night_is_learned():
    days = [every(120, (24 * day + 14) * HOUR, 24 * day * HOUR) for day in range(10)]
    assert len(stops(gate=np.concatenate(days), yard=every(120, 240 * HOUR))) == 4


def test_segments_that_send_at_random_rarely_seem_to_stop():
    rng, noisy = np.random.default_rng(0), 0
    for _ in range(500):
        rhythms, times = {}, np.cumsum(rng.exponential(HOUR, 60))
        for time in times:
            clock = {"": Rhythm(START, 0, time, 0)}
            if "s" in rhythms and has_stopped(rhythms["s"], time, LIMIT):
                noisy += 1
                break
            rhythms |= heard(rhythms | clock, [Sighting("s", START)], LIMIT, is_behind=False)
    assert noisy < 5
