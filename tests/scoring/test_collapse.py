"""Inverted images make the example classifier answer one class, whatever it is shown."""

from pathlib import Path

import numpy as np

import monitor
from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.demo import data
from monitor.domain.records import Batch
from monitor.models.zoo import Zoo
from monitor.scoring.comparing.estimation import estimate_accuracy
from monitor.scoring.scorer import Scorers
from tests.support.blobs import Baselines, accuracy, calibrate

MANIFEST = Path(monitor.__file__).parent / "cli" / "starter" / "zoo" / "zoo.yaml"


def test_a_collapse_is_not_taken_for_a_window_of_one_class():
    zoo = Zoo(load_manifest(MANIFEST), DriftSettings(), ComputeSettings())
    scorers, reference = Scorers(zoo, baselines=Baselines()), data.reference()
    calibrate(scorers, "day", Batch(reference.inputs, reference.labels))
    images = data.held_out()
    collapsed, bags = images[:128].shifted("negative"), images[np.flatnonzero(images.labels == 8)]
    for window in (Batch(each.inputs, each.labels) for each in (collapsed, bags)):
        value, low, high = estimate_accuracy(scorers.get("day"), [window])
        truth = accuracy(scorers, "day", window)
        assert low <= truth <= high
        assert abs(value - truth) < 0.12
