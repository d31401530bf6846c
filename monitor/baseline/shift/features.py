"""What the shift tests read of the watched channels."""

from dataclasses import dataclass

import numpy as np

from monitor.domain.moments import Floats

_CLIP = 6.0
_SMALLEST_SPREAD = 1e-3  # of a channel's own deviation: below it lie dead channels and rounding


@dataclass(frozen=True, eq=False)
class PooledFeatures:
    """Each channel's mean and mean square. They average over samples, so moments suffice."""

    mean: Floats
    var: Floats
    scale: Floats

    @classmethod
    def fit(cls, count: Floats, mean: Floats, var: Floats) -> "PooledFeatures":
        share = count / np.maximum(count.sum(axis=0, dtype=np.float64), 1)
        centre = (share * mean).sum(axis=0)
        spread = (share * (var + (mean - centre) ** 2)).sum(axis=0)
        unscaled = cls(centre, np.where(spread > 0, spread, 1), np.ones(2 * len(centre)))
        scale = unscaled.of_samples(count, mean, var).std(axis=0)
        return cls(centre, unscaled.var, np.maximum(scale, _SMALLEST_SPREAD))

    def of(self, count: Floats, mean: Floats, var: Floats) -> Floats:
        gap = (mean - self.mean) / np.sqrt(self.var)
        features = np.concatenate([gap, var / self.var + gap**2 - 1], axis=-1) / self.scale
        return np.where(np.tile(count > 0, 2), features, 0)

    def of_samples(self, count: Floats, mean: Floats, var: Floats) -> Floats:
        """Rows weighted as pooling weights them: a larger image counts for more."""
        weights: Floats = np.tile(count / np.maximum(count.mean(axis=0), 1e-9), 2)
        return weights * self.of(count, mean, var)


@dataclass(frozen=True, eq=False)
class SampleFeatures:
    """Each channel's mean and log variance within one sample, clipped.

    Contrast multiplies every variance, so the logarithm lets whitening cancel it and leaves the
    ratios between channels, which noise and blur change. Clipping bounds what one frame can do.
    """

    mean: Floats
    var: Floats
    spatial: Floats  # 1 where a sample has several values, and so a variance of its own
    centre: Floats
    scale: Floats

    @classmethod
    def fit(
        cls, pooled: PooledFeatures, count: Floats, mean: Floats, var: Floats
    ) -> "SampleFeatures":
        spatial = np.where(count.max(axis=0) > 1, 1.0, 0.0)
        raw = _raw(mean - pooled.mean, var, pooled.var, spatial)
        fired = np.tile(count > 0, 2)
        seen = np.maximum(fired.sum(axis=0), 1)
        centre = (raw * fired).sum(axis=0) / seen
        scale = np.sqrt(((raw - centre) ** 2 * fired).sum(axis=0) / seen)
        return cls(pooled.mean, pooled.var, spatial, centre, np.maximum(scale, _SMALLEST_SPREAD))

    def of(self, count: Floats, mean: Floats, var: Floats) -> Floats:
        features = (_raw(mean - self.mean, var, self.var, self.spatial) - self.centre) / self.scale
        return np.where(np.tile(count > 0, 2), features.clip(-_CLIP, _CLIP), 0)


def _raw(gap: Floats, var: Floats, pooled_var: Floats, spatial: Floats) -> Floats:
    gap = gap / np.sqrt(pooled_var)
    spread = np.where(spatial, np.log(var / pooled_var + 1e-4), np.abs(gap))
    return np.concatenate([gap, spread], axis=-1)
