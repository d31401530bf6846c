"""The example zoo's `day`, and the steps of adapting it."""

from datetime import timedelta
from functools import cache

import numpy as np

from monitor.cli.commands.start import STARTER
from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.demo import data
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.models.zoo import Zoo
from monitor.scoring.adapting.derive import adapt, choose
from monitor.scoring.calibration import calibrate
from monitor.scoring.scorer import Scorers
from tests.support.blobs import Baselines

DAY = {"factory": "monitor.demo.nets:build", "weights": STARTER / "zoo" / "day.safetensors"}
PREPROCESS = {"mean": [0.29], "std": [0.35]}
LONG = timedelta(hours=1)


def labelled(images):
    return Batch(images.inputs, images.labels)


def scorers_of(entry=None, calibrated=False):
    manifest = Manifest(models={"day": {"preprocess": PREPROCESS, **(entry or DAY)}})
    scorers = Scorers(Zoo(manifest, DriftSettings(), ComputeSettings()), baselines=Baselines())
    if calibrated:
        baseline = calibrate(scorers.get("day"), [labelled(data.reference())])
        scorers.baselines["day", NO_SEGMENT] = baseline
    return scorers


@cache
def calibrated_day():
    return scorers_of(calibrated=True)


def window(shift, count=192, classes=range(10)):
    """Disjoint from `fresh`."""
    images = data.held_out()[:700]
    return images[np.flatnonzero(np.isin(images.labels, classes))[:count]].shifted(shift)


def fresh(shift, classes=range(10)):
    images = data.held_out()[700:]
    return images[np.flatnonzero(np.isin(images.labels, classes))].shifted(shift, 1)


def accuracy(model, images):
    return (model.measure([Batch(images.inputs)]).log_probs.argmax(axis=1) == images.labels).mean()


def adapted(scorers, inputs, reference=None, budget=LONG):
    return adapt(scorers, "day", [Batch(inputs)], reference, budget, 0.02)


def chosen(scorers, batches, test, reference=None, min_gain=0.02):
    """The verdict, and the true gain on `test`. It saves the time of calibrating the model."""
    episode, verdict = choose(scorers, "day", batches, reference, LONG, min_gain)
    before, after = (
        (episode.classify(changes, [Batch(test.inputs)]).argmax(axis=1) == test.labels).mean()
        for changes in ({}, verdict.attempt.changes)
    )
    return verdict, after - before
