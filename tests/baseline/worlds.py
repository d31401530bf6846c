"""A made-up classifier's measurements, with known classes and shifts, and no torch."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import log_softmax

from monitor.baseline.calibration import Calibration
from monitor.domain.moments import Layer, Layout, Measurement
from monitor.domain.signals import Metric


@dataclass(frozen=True)
class World:
    """A spatial layer, then a flat one that holds the classes. Classes differ in spread too."""

    classes: int = 5
    width: int = 12
    anchored: bool = True

    @cached_property
    def layout(self):
        return Layout((Layer("conv", self.width), Layer("head", self.width, 1.0, self.anchored)))

    @cached_property
    def centres(self):
        centres = np.random.default_rng(0).normal(size=(self.classes, 2 * self.width))
        return centres * np.repeat([0.2, 0.8], self.width)

    def labels(self, rng, size, skewed=False):
        mix = rng.dirichlet(np.full(self.classes, 0.2)) if skewed else None
        return rng.choice(self.classes, size, p=mix)

    def measure(self, rng, labels, shift=0.0, noise=None):
        """`shift`, a number or a column, moves each `conv` channel by that many deviations."""
        shape = (len(labels), 3 * self.width)
        noise = rng.normal(size=shape) if noise is None else noise
        noise = noise * np.linspace(0.85, 1.15, self.classes)[labels, None]
        mean = self.centres[labels] + noise[:, : 2 * self.width]
        log_probs = log_softmax(mean @ self.centres.T - (self.centres**2).sum(axis=1) / 2, axis=1)
        mean[:, : self.width] += shift
        var = np.exp(0.3 * noise[:, self.width :])
        var[:, : self.width] = np.exp(0.3 * noise[:, -self.width :])
        var[:, self.width :] = 1e-5
        if not self.anchored:
            mean[:, self.width :] = 100 + 0.1 * mean[:, self.width :]
        count = np.tile([16.0, 1.0], (len(labels), 1))
        values = {"confidence": np.exp(log_probs.max(axis=1))}
        return Measurement(self.layout, count, mean, var, log_probs, values)

    def window(self, rng, size, shift=0.0, skewed=False):
        return self.measure(rng, self.labels(rng, size, skewed), shift)

    def video(self, rng, size, run, shift=0.0):
        """Runs of near-identical frames, of random lengths around `run`, and their labels."""
        scene = np.cumsum(rng.random(size) < 1 / run)
        noise = rng.normal(size=(scene[-1] + 1, 3 * self.width))[scene]
        labels = self.labels(rng, scene[-1] + 1)[scene]
        return self.measure(rng, labels, shift, noise + 0.1 * rng.normal(size=noise.shape)), labels

    def baseline(self, samples=2000, seed=1):
        rng = np.random.default_rng(seed)
        labels = self.labels(rng, samples)
        return calibrate(self.measure(rng, labels), labels)


def calibrate(measurement, labels=None, chunk=500, metric=Metric.WASSERSTEIN):
    calibration = Calibration(metric)
    for start in range(0, len(measurement), chunk):
        rows = slice(start, start + chunk)
        calibration.add(measurement[rows], None if labels is None else labels[rows])
    return calibration.finish()


def assess(baseline, window):
    return baseline.assess(baseline.prepare(window).tally())


def without_outputs(measurement):
    return replace(measurement, log_probs=None, values={})
