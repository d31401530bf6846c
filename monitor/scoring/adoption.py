"""Fitting the rows that a probe sent to the channels that a baseline tests."""

from functools import lru_cache

import numpy as np
import structlog

from monitor.baseline.baseline import Baseline
from monitor.baseline.reference import layers_of
from monitor.domain.moments import Floats, Layout
from monitor.domain.records import Probed

log = structlog.get_logger()


def sample_values(probed: Probed, layout: Layout, baseline: Baseline) -> dict[str, Floats]:
    """What the per-sample tests read, or nothing if the probe did not send all of it.

    `layout` is the model's, and the probe's must have all its layers.
    """
    if (watched := probed.watched) is None:
        return {}
    wanted, theirs = baseline.channels, probed.tally.moments.layout
    if theirs != layout:
        starts = dict(zip((layer.name for layer in theirs.layers), theirs.starts, strict=True))
        shifts = np.array([starts[layer.name] for layer in layout.layers]) - layout.starts
        wanted = wanted + shifts[layers_of(layout, wanted)]
    if not np.isin(wanted, watched.channels).all():
        _warn_of_other_layers(probed.version)
        return {}
    at = np.searchsorted(watched.channels, wanted)
    return baseline.sample_values(watched.count[:, at], watched.mean[:, at], watched.var[:, at])


@lru_cache(maxsize=256)
def _warn_of_other_layers(version: str) -> None:
    log.warning(
        "a probe watches other channels than the baseline, so its windows catch fewer mild shifts;"
        " give it exactly the layers that the stream scores, and give none of them a weight of 0",
        version=version[:12],
    )
