"""Short ways to load a test network and to make inputs for it."""

import numpy as np
from PIL import Image

from monitor.config.manifest import Manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.records import Batch
from monitor.domain.signals import Metric
from monitor.drift.scores import score
from monitor.models.zoo import Zoo


def load(factory="cnn", drift=None, compute=None, **entry):
    factory = factory if ":" in factory else f"tests.models.nets:{factory}"
    manifest = Manifest(models={"net": {"factory": factory, **entry}})
    zoo = Zoo(manifest, DriftSettings(**drift or {}), ComputeSettings(**compute or {}))
    return zoo.load("net")


def odd(quirk, **options):
    return load("Odd", args={"quirk": quirk}, **options)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).normal(0.2, 1, shape).astype(np.float32)


def picture(height, width, seed=0):
    """A smooth RGB image, channels first."""
    coarse = np.random.default_rng(seed).integers(0, 256, (9, 9, 3), dtype=np.uint8)
    image = Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC)
    return np.array(image).transpose(2, 0, 1)


def layer_scores(model, *records, metric="wasserstein"):
    return scores_of(tally_of(model, *records).moments, metric)


def tally_of(model, *records):
    first, *rest = (model.measure([Batch(record)]).tally() for record in records)
    return sum(rest, first)


def scores_of(moments, metric="wasserstein"):
    return dict(score(moments, Metric(metric)).layers)
