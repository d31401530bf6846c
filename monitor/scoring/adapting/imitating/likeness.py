"""Choosing among imitations by how the model itself sees them.

Two shifts can have one texture and mean different things to a network, as fog and a covered lens
do. Its early layers tell them apart, and know little of classes.
"""

from typing import NamedTuple

import numpy as np

from monitor.domain.moments import Moments
from monitor.domain.records import Batch
from monitor.scoring.adapting.episode import Episode
from monitor.scoring.adapting.imitating.imitation import Chain, imitate, likely_chains
from monitor.scoring.adapting.imitating.operations import Pixels

_IMAGES = 64


class Likeness(NamedTuple):
    chain: Chain
    explained: float  # the share of the shift in the early layers; under 0 if it adds to it


def closest_chain(episode: Episode, reference: Pixels, inputs: Pixels) -> Likeness:
    some, pulse = reference[:_IMAGES], episode.budget.pulse
    clean = _moments(episode, some)

    def likeness(chain: Chain) -> Likeness:
        imitated = _moments(episode, imitate(some, inputs, chain, pulse))
        return Likeness(chain, explained(episode.moments, imitated, clean))

    return max(map(likeness, likely_chains(reference, inputs, pulse)), key=lambda x: x.explained)


def explained(seen: Moments, imitated: Moments, clean: Moments) -> float:
    """1 less the squared distance from `seen` to `imitated`, as a share of that to `clean`."""
    layers = np.flatnonzero(seen.count)
    early, spread = layers[: (len(layers) + 1) // 2], seen.var + clean.var + 1e-12

    def distance(other: Moments) -> float:
        gaps = np.square(seen.mean - other.mean) + np.square(seen.var**0.5 - other.var**0.5)
        return float(seen.layout.per_layer(gaps / spread)[early].sum())

    return 1 - distance(imitated) / max(distance(clean), 1e-12)


def as_batch(images: Pixels) -> Batch:
    return Batch(images, layout="NCHW")


def _moments(episode: Episode, images: Pixels) -> Moments:
    moments = episode.draft.moments([as_batch(images)])
    return episode.baseline.anchor(moments) if episode.baseline else moments
