"""The sentences of a diagnosis, and what an incident's surroundings add to them."""

from dataclasses import replace

import numpy as np
import pytest

from monitor.diagnosis import history
from monitor.diagnosis.changes import Change, Property, Trend
from monitor.diagnosis.classes import ClassShares, class_change
from monitor.diagnosis.history import Onset
from monitor.diagnosis.summary import AccuracyNow, Diagnosis, OtherSegments, headline
from monitor.diagnosis.usual import CONTENT
from monitor.domain.alerts import Alert, AlertState
from tests.support.history import at

DARK = Change(Property.BRIGHTNESS, Trend.DOWN, "images are much darker (brightness 0.45 to 0.14)")
BLURRY = Change(Property.SHARPNESS, Trend.DOWN, "images are blurrier (sharpness 0.40 to 0.30)")
MIX = Change(Property.CLASS_MIX, Trend.UP, "the model finds more bag (10% to 60%)")


def test_the_summary_says_what_happened_how_much_it_hurts_and_where():
    accuracy = AccuracyNow(0.55, 0.45, 0.65, "estimate", 0.81)
    told = Diagnosis([DARK, BLURRY, MIX], [], accuracy, Onset.SUDDEN, OtherSegments(0, 2, 0))
    row = told.as_json("till", "02:10 UTC")
    assert row["summary"] == (
        "till changed suddenly at 02:10 UTC: images are much darker (brightness 0.45 to 0.14) and "
        "blurrier (sharpness 0.40 to 0.30). Accuracy is about 55% (45 to 65), down from 81%. "
        "The other 2 segments are normal."
    )
    assert headline(row) == "images are much darker"


@pytest.mark.parametrize("what", Property)
def test_every_property_has_advice(what):
    assert Diagnosis([Change(what, Trend.UP, "it moved")]).as_json("till")["advice"]


def test_an_accuracy_whose_interval_holds_the_usual_one_is_not_said_to_be_down():
    counted = replace(AccuracyNow.counted(40, 50), usual=0.85)
    assert str(counted) == "Accuracy is about 80% (69 to 88), against the usual 85%."


def test_segments_without_a_verdict_are_not_called_normal():
    assert str(OtherSegments(0, 0, 1)) == "The other segment has no verdict yet."
    assert str(OtherSegments(3, 1, 0)) == (
        "Of the other segments, 3 are affected too and 1 is normal."
    )


@pytest.mark.parametrize(
    ("drifts", "expected"),
    [
        ([0.01, 0.012, 0.009, 0.1, 0.4, 0.41], Onset.SUDDEN),
        ([0.01 + (step / 20) ** 2 for step in range(20)], Onset.GRADUAL),
        ([0.4, 0.42, 0.39], None),
        ([0.4], None),
        ([], None),
        ([0.0, 0.0], None),
    ],
)
def test_onset(drifts, expected):
    assert history.onset(drifts) is expected


def test_only_ended_alerts_with_the_same_known_cause_look_alike():
    def alert(id, change, segment="till", ended=True):
        diagnosis = Diagnosis([change]).as_json(segment)
        fields = {"resolved_at": at(id + 0.5) if ended else None, "id": id, "diagnosis": diagnosis}
        return Alert("cameras", "rule", segment, AlertState.RESOLVED, "", at(id), "", **fields)

    earlier = [alert(1, DARK), alert(2, BLURRY), alert(3, DARK, "door"), alert(4, CONTENT)]
    earlier.append(alert(5, DARK, "yard", ended=False))
    now = alert(9, DARK, ended=False)
    assert [each.id for each in history.lookalikes(now, [DARK], earlier)] == [1, 3]
    assert history.lookalikes(now, [CONTENT], earlier) == []


def test_classes_are_named_only_beyond_luck():
    usual, rng = ClassShares(np.full(10, 0.1), 1000), np.random.default_rng(0)
    draws = (ClassShares(rng.multinomial(64, usual.shares) / 64, 64) for _ in range(300))
    assert sum(class_change(usual, each, ()) is not None for each in draws) <= 1
    skewed = ClassShares(np.array([0.0, 0.6, *[0.05] * 8]), 256)
    assert class_change(usual, skewed, ("hat", "bag")).text == (
        "the model finds more bag (10% to 60%) and less hat (10% to 0%)"
    )
