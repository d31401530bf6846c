"""Taking layers out of moments, and putting the rows of several passes together."""

from collections.abc import Sequence

import numpy as np

from monitor.domain.errors import BadRecord, Cause
from monitor.domain.moments import Layout, Measurement, Moments


def select_layers(moments: Moments, layout: Layout) -> Moments:
    """The part of `moments` that lies in the layers of `layout`. Raises `BadRecord`."""
    if moments.layout == layout:
        return moments
    found = {
        (layer.name, layer.channels, layer.anchored): index
        for index, layer in enumerate(moments.layout.layers)
    }
    indices = []
    for layer in layout.layers:
        if (index := found.get((layer.name, layer.channels, layer.anchored))) is None:
            detail = f"the moments have no layer {layer.name} of {layer.channels} channels"
            raise BadRecord(Cause.WRONG_SHAPE, detail)
        indices.append(index)
    offsets = np.repeat(moments.layout.starts[indices] - layout.starts, layout.widths)
    columns = offsets + np.arange(len(offsets))
    return Moments(layout, moments.count[indices], moments.mean[columns], moments.var[columns])


def concatenate(parts: Sequence[Measurement]) -> Measurement:
    if len(parts) == 1:
        return parts[0]
    log_probs = [part.log_probs for part in parts if part.log_probs is not None]
    alike = len(log_probs) == len(parts) and len({each.shape[1] for each in log_probs}) == 1
    shared = [name for name in parts[0].values if all(name in part.values for part in parts)]
    return Measurement(
        parts[0].layout,
        np.concatenate([part.count for part in parts]),
        np.concatenate([part.mean for part in parts]),
        np.concatenate([part.var for part in parts]),
        np.concatenate(log_probs) if alike else None,
        {name: np.concatenate([part.values[name] for part in parts]) for name in shared},
    )
