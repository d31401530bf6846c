"""A zoo of real, tiny classifiers of Gaussian blobs, for tests of selection."""

from dataclasses import replace
from functools import cache

import numpy as np
import safetensors.torch
import torch
import yaml
from torch import nn

from monitor.config.manifest import load_manifest
from monitor.config.stream.drift import ComputeSettings, DriftSettings
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.domain.signals import Metric
from monitor.models.zoo import Zoo
from monitor.scoring import calibration
from monitor.scoring.scorer import Scorers

FEATURES, CLASSES = 12, 4
_CENTRES = np.random.default_rng(0).normal(0, 0.9, (CLASSES, FEATURES))
SHIFTS = {
    "none": 0,
    "night": 2.0 * (_CENTRES[0] - _CENTRES[1]),
    "storm": 2.5 * (_CENTRES[2] - _CENTRES[3]),
}


def network(classes=CLASSES):
    widths = [FEATURES, 24, 24, 24]
    blocks = [
        nn.Sequential(nn.Linear(inputs, 24), nn.BatchNorm1d(24), nn.ReLU()) for inputs in widths[:3]
    ]
    return nn.Sequential(*blocks, nn.Linear(widths[-1], classes))


def draw(samples, shift="none", mix=None, seed=1):
    rng = np.random.default_rng(seed)
    labels = rng.choice(CLASSES, samples, p=mix)
    inputs = _CENTRES[labels] + rng.normal(size=(samples, FEATURES)) + SHIFTS[shift]
    return Batch(inputs.astype(np.float32), labels)


@cache
def weights(shift="none", steps=60, classes=CLASSES, seed=0, mix=None):
    """With no steps, the model knows the data's statistics and nothing of its labels."""
    torch.manual_seed(seed)
    model, data = network(classes), draw(4000, shift, mix, seed=100 + seed)
    inputs, labels = torch.from_numpy(data.inputs), torch.from_numpy(data.labels)
    optimiser = torch.optim.Adam(model.parameters(), 0.01)
    for rows in torch.randint(len(labels), (steps, 128)):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(inputs[rows]), labels[rows]).backward()
        optimiser.step()
    torch.optim.swa_utils.update_bn([inputs], model)
    return model.state_dict()


class Baselines(dict):
    """By model and segment."""

    def digests(self, model, fingerprint):
        return {segment: (name, segment) for name, segment in self if name == model}

    def load(self, digest):
        return self[digest]


def scorers_of(folder, metric=Metric.WASSERSTEIN, **models):
    """Each model is a manifest entry whose `weights` is a state dict."""
    entries = {}
    for name, entry in models.items():
        path = folder / f"{name}.safetensors"
        safetensors.torch.save_file(entry["weights"], path)
        entries[name] = {"factory": "tests.support.blobs:network", **entry, "weights": str(path)}
    (folder / "zoo.yaml").write_text(yaml.safe_dump({"models": entries}, sort_keys=False))
    compute = ComputeSettings(max_loaded_models=1)
    zoo = Zoo(load_manifest(folder / "zoo.yaml"), DriftSettings(metric=metric), compute)
    return Scorers(zoo, metric, Baselines())


def calibrate(scorers, name, reference, labelled=True, segment=NO_SEGMENT):
    reference = reference if labelled else replace(reference, labels=None)
    scorers.baselines[name, segment] = calibration.calibrate(scorers.get(name), [reference])


def accuracy(scorers, name, batch):
    log_probs = scorers.get(name).model.measure([batch]).log_probs
    return (log_probs.argmax(axis=1) == batch.labels).mean()
