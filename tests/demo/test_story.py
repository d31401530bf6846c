"""The demo must fail when the daemon does not do what it says."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from monitor.demo.stage import Round
from monitor.demo.story import Act, acts
from monitor.domain.errors import MonitorError
from tests.support.history import window

ALERT, HEALED = object(), "day-adapted-20300101-abcdef"


def played(shift, model, drift, accuracy, fired=(), resolved=(), swaps=()):
    windows = [window(0, drift, model=model, accuracy=accuracy)]
    return Round(shift, windows, fired, resolved, [SimpleNamespace(to_model=to) for to in swaps])


STORY = [
    played("clean", "day", 0.001, 0.9),
    played("fog", "day", 0.7, 0.2, fired=[ALERT]),
    played("fog", HEALED, 0.002, 0.8, resolved=[ALERT], swaps=[HEALED]),
]


def test_the_acts_are_read_from_the_windows():
    assert acts(STORY) == [
        Act("clean", "day", 256, 0.001, 0.9),
        Act("fog", "day", 256, 0.7, 0.2),
        Act("fog", HEALED, 256, 0.002, 0.8),
    ]


@pytest.mark.parametrize(
    ("index", "change", "complaint"),
    [
        (0, {"fired": [ALERT]}, "an alert fired on clean images"),
        (1, {"fired": []}, "no alert fired"),
        (2, {"swaps": []}, "exactly one swap"),
        (2, {"swaps": [SimpleNamespace(to_model="night")]}, "exactly one swap"),
        (2, {"resolved": []}, "did not resolve"),
        (2, {"windows": [window(0, model=HEALED, accuracy=0.3)]}, "from 20% to 30%"),
        (2, {"windows": [window(0, model=HEALED)]}, "no scores were stored"),
    ],
)
def test_any_other_story_is_a_failure(index, change, complaint):
    rounds = [*STORY]
    rounds[index] = replace(rounds[index], **change)

    with pytest.raises(MonitorError, match=complaint):
        acts(rounds)
