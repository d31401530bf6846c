from dataclasses import replace

import pytest

from monitor.selection.choice import SelectionPolicy
from monitor.selection.eligibility import Profile, objection

ACTIVE = Profile("day", accuracy=0.9, classes=("cat", "dog"), class_count=2, preprocess="a")


def object_to(changes, policy=None, **situation):
    candidate = replace(ACTIVE, name="night", **changes)
    return objection(candidate, ACTIVE, policy or SelectionPolicy(), **situation)


@pytest.mark.parametrize(
    ("changes", "situation", "words"),
    [
        ({"accuracy": 0.71}, {}, "71.0%, is under the floor of 72.0%"),
        ({"class_count": 3}, {}, "it has 3 classes, and day has 2"),
        ({"classes": ("dog", "cat")}, {}, "in another order"),
        ({"classes": ("cat", "fox")}, {}, "classes differ"),
        ({"preprocess": "b"}, {"preprocessed": True}, "preprocess differs"),
        ({"frozen": True}, {}, "frozen BatchNorm"),
        ({}, {"needs_baseline": True}, "rules need a baseline"),
    ],
)
def test_objections(changes, situation, words):
    assert words in object_to(changes, **situation)


@pytest.mark.parametrize(
    "changes",
    [
        {"accuracy": 0.72},
        {"accuracy": None},
        {"classes": None, "class_count": None},
        {"preprocess": "b"},
        {"frozen": True, "calibrated": True},
    ],
)
def test_no_objection(changes):
    assert object_to(changes) is None


def test_the_operator_may_allow_other_classes():
    assert object_to({"class_count": 3}, SelectionPolicy(same_classes=False)) is None
