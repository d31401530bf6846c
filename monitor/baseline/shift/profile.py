"""Each sample's profile: the vector whose mean over a window the per-sample tests read.

It has three parts:

- **Direction**: the sample's features, shrunk by how unusual it is. Clean images are heavy-tailed,
  and without this a few odd ones would drown a small shift that all share.
- **Texture**: its log energy in bands of the early channels' principal components. Noise has no
  direction, but it fills the bands that clean images leave empty.
- **Rarity**: how far into the reference's rarest twentieth it lies, which shows a large shift in a
  few samples.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from monitor.baseline.shift.means import View
from monitor.baseline.shift.scenes import Scenes
from monitor.domain.moments import Floats, Integers

_QUIETEST = 1e-5  # a band's energy; below it lies rounding, which differs between devices
_BAND_TAILS = (176, 128, 96, 64, 48, 32, 16, 8, 4)
_RIDGE = 0.03
_RARE = (0.95, 0.995)
_CLIP = 6.0


@dataclass(frozen=True, eq=False)
class _Basis:
    """The principal components of half the reference, largest first."""

    centre: Floats
    vectors: Floats
    weights: Floats

    @classmethod
    def fit(cls, rows: Floats, frames: float) -> "_Basis":
        centre = rows.mean(axis=0)
        values, vectors = np.linalg.eigh((rows - centre).T @ (rows - centre) / len(rows))
        ridge = _RIDGE + 0.1 * len(values) * frames / len(rows)
        return cls(centre, vectors[:, ::-1].astype(np.float32), 1 / (values[::-1] + ridge))

    def energies(self, rows: Floats) -> Floats:
        """The log of each row's squared Mahalanobis length, then of its energy in each band."""
        squares = np.square((rows - self.centre) @ self.vectors)
        width = len(self.weights)
        # The bands narrow towards the quiet end, where energies fall by orders of magnitude.
        edges = [0, *(width - tail for tail in _BAND_TAILS if tail + 2 <= width)]
        bands = np.add.reduceat(squares, edges, axis=1) / np.diff(edges, append=width)
        return np.log(np.column_stack([squares @ self.weights + 4, bands + _QUIETEST]))


@dataclass(frozen=True, eq=False)
class Profiler:
    """Components flatter the rows that they were fitted on, so there is a basis for each half.

    A reference row is profiled by the other half's basis and a new sample by both, averaged. Their
    means then agree on clean data, however small the reference.
    """

    early: Integers
    bases: Mapping[str, _Basis]
    centre: Floats
    scale: Floats
    rare: Floats  # (2, measures): where rarity starts, and where it is full

    @classmethod
    def fit(cls, features: Floats, early: Integers, scenes: Scenes) -> tuple["Profiler", Floats]:
        """Also returns the reference's own profiles."""
        rows, first = features[:, early], scenes.folds(2) == 0
        bases = {"first": _Basis.fit(rows[first], scenes.frames)}
        bases["second"] = _Basis.fit(rows[~first], scenes.frames)
        energies = np.where(
            first[:, None], bases["second"].energies(rows), bases["first"].energies(rows)
        )
        scale = np.maximum(energies.std(axis=0), 0.1)
        profiler = cls(early, bases, energies.mean(axis=0), scale, np.zeros(0))
        rare = np.quantile(profiler._oddness(energies), _RARE, axis=0)
        profiler = replace(profiler, rare=rare)
        return profiler, profiler._profile(features, energies)

    def of(self, features: Floats) -> Floats:
        rows = features[:, self.early]
        profiles = [self._profile(features, basis.energies(rows)) for basis in self.bases.values()]
        average: Floats = np.mean(profiles, axis=0)
        return average

    def views(self, width: int) -> dict[str, View]:
        """The tests of the parts that follow `width` features."""
        texture = width + np.arange(len(self.centre))
        return {
            "texture": View(texture, ridge=0.01),
            "rarity": View(texture[-1] + 1 + np.arange(self.rare.shape[1]), ridge=0.1),
        }

    def _profile(self, features: Floats, energies: Floats) -> Floats:
        direction = features * np.exp((self.centre[0] - energies[:, :1]) / 2)
        texture = ((energies - self.centre) / self.scale).clip(-_CLIP, _CLIP)
        start, full = self.rare
        rarity = ((self._oddness(energies) - start) / np.maximum(full - start, 0.1)).clip(0, 1)
        return np.column_stack([direction, texture, _CLIP * rarity])

    def _oddness(self, energies: Floats) -> Floats:
        """How large a sample's energies are, and how uneven."""
        texture = (energies - self.centre) / self.scale
        return np.column_stack([texture[:, 0], texture.std(axis=1)])
