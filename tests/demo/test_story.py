"""The demo must fail when the daemon does not do what it says."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from monitor.demo.stage import Round, Shot
from monitor.demo.story import Fate, fates
from monitor.domain.errors import MonitorError

HEALED = "day-adapted-20300101-abcdef"
ALERT = SimpleNamespace(segment="till", diagnosis={"changes": [{"property": "brightness"}]})
SWAP = SimpleNamespace(segments=("till",))


def shots(shift, model, accuracy):
    return {"door": Shot("clean", "day", 0, 0.9), "till": Shot(shift, model, 0, accuracy)}


STORY = [
    Round(shots("clean", "day", 0.85), [], [], []),
    Round(shots("murk", "day", 0.2), [ALERT], [], []),
    Round(shots("murk", HEALED, 0.8), [], [ALERT], [SWAP]),
]


def test_each_cameras_fate_is_read_from_its_windows():
    assert fates(STORY) == [
        Fate("door", "day", 0.9, 0.9, 0.9),
        Fate("till", HEALED, 0.85, 0.2, 0.8),
    ]


@pytest.mark.parametrize(
    ("index", "change", "complaint"),
    [
        (0, {"fired": [ALERT]}, "an alert fired on clean images"),
        (2, {"fired": [SimpleNamespace(segment="door")]}, "an alert fired on clean images"),
        (1, {"fired": []}, "no alert said"),
        (1, {"fired": [SimpleNamespace(segment="till", diagnosis=None)]}, "no alert said"),
        (2, {"swaps": []}, "exactly one swap"),
        (2, {"swaps": [SimpleNamespace(segments=None)]}, "exactly one swap"),
        (2, {"resolved": []}, "did not resolve"),
        (2, {"shots": shots("murk", HEALED, 0.25)}, "from 20% to 25%"),
    ],
)
def test_any_other_story_is_a_failure(index, change, complaint):
    rounds = [*STORY]
    rounds[index] = replace(rounds[index], **change)

    with pytest.raises(MonitorError, match=complaint):
        fates(rounds)
