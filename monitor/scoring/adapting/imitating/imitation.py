"""Fitting a chain of image operations that makes the reference look like some shifted inputs.

The search needs no forward pass. It compares the texture of the images, and each chain ends in
the tone curves that give it the inputs' own histograms.
"""

from collections.abc import Callable, Mapping

import numpy as np

from monitor.domain.moments import Floats
from monitor.scoring.adapting.imitating.operations import (
    AFTER_TONE,
    BEFORE_TONE,
    OPERATIONS,
    Pixels,
)

Chain = Mapping[str, int]
"""Some operations, each with the index of its amount."""

_IMAGES, _SIDE = 64, 48  # the search looks at the middle of so many images
_MOST_OPERATIONS = 3
_TUNED = 3  # operations in each round
_WORTH_A_SHARE, _WORTH_AT_LEAST = 0.25, 0.6  # of the distance, for one more operation
_QUANTILES = np.linspace(0, 1, 65)
_STEPS = 1024
_AT_A_TIME = 32


def describe(chain: Chain) -> str:
    return ", ".join([*(name for name in OPERATIONS if name in chain), "tone"])


def likely_chains(reference: Pixels, inputs: Pixels, pulse: Callable[[], None]) -> list[Chain]:
    """From tone alone to the longest that pays. The images are as the network takes them."""
    low, span = _range(reference, inputs)
    some, seen = ((_middles(each) - low) / span for each in (reference, inputs))
    wanted, texture = _quantiles(seen), _texture(seen)
    precision = np.linalg.inv(np.cov(texture.T) + 0.002 * np.eye(texture.shape[1]))

    def distance(chain: Chain) -> float:
        pulse()
        rng = np.random.default_rng(0)
        changed = _before_tone(some, chain, rng)
        changed = _from_tone(changed, _quantiles(changed), wanted, chain, rng)
        gap = _texture(changed).mean(axis=0) - texture.mean(axis=0)
        return float(gap @ precision @ gap)

    return _search(distance)


def imitate(reference: Pixels, inputs: Pixels, chain: Chain, pulse: Callable[[], None]) -> Pixels:
    """The reference after the chain, in the tones of the inputs."""
    low, span = _range(reference, inputs)
    rng, images = np.random.default_rng(1), np.empty_like(reference)
    parts = [slice(start, start + _AT_A_TIME) for start in range(0, len(images), _AT_A_TIME)]
    for part in parts:
        images[part] = _before_tone((reference[part] - low) / span, chain, rng)
    found, wanted = _quantiles(images), (_quantiles(inputs) - low[:, 0]) / span[:, 0]
    for part in parts:
        pulse()
        images[part] = low + span * _from_tone(images[part], found, wanted, chain, rng)
    return images


def _range(reference: Pixels, inputs: Pixels) -> tuple[Pixels, Pixels]:
    """Each channel's lowest value in either, and its span."""
    low = np.minimum(reference.min(axis=(0, 2, 3)), inputs.min(axis=(0, 2, 3)))[:, None, None]
    high = np.maximum(reference.max(axis=(0, 2, 3)), inputs.max(axis=(0, 2, 3)))[:, None, None]
    return low, np.maximum(high - low, 1e-12)


def _search(distance: Callable[[Chain], float]) -> list[Chain]:
    """Add the operation that helps most, for as long as one is worth it."""
    known: dict[frozenset[tuple[str, int]], float] = {}

    def cost(chain: Chain) -> float:
        if (key := frozenset(chain.items())) not in known:
            known[key] = distance(chain)
        return known[key]

    def tuned(chain: Chain, name: str) -> Chain:
        """Walk downhill among one operation's amounts."""
        count = len(OPERATIONS[name].amounts)
        while True:
            near = (chain[name] + step for step in (0, -1, 1))
            best = min(({**chain, name: at} for at in near if 0 <= at < count), key=cost)
            if best == chain:
                return chain
            chain = best

    chains: list[Chain] = [{}]
    while len(chain := chains[-1]) < _MOST_OPERATIONS and cost(chain) > 2 * _WORTH_AT_LEAST:
        mild = {
            name: {**chain, name: len(operation.amounts) // 4}
            for name, operation in OPERATIONS.items()
            if name not in chain
        }
        promising = sorted(mild, key=lambda name: cost(mild[name]))[:_TUNED]
        longer = min((tuned(mild[name], name) for name in promising), key=cost)
        for name in chain:
            longer = tuned(longer, name)
        if cost(chain) - cost(longer) < max(_WORTH_A_SHARE * cost(chain), _WORTH_AT_LEAST):
            break
        chains.append(longer)
    return chains


def _before_tone(x: Pixels, chain: Chain, rng: np.random.Generator) -> Pixels:
    for name, operation in BEFORE_TONE.items():
        if name in chain:
            x = operation.apply(x, operation.amounts[chain[name]], rng)
    return x


def _from_tone(
    x: Pixels, found: Floats, wanted: Floats, chain: Chain, rng: np.random.Generator
) -> Pixels:
    """Move each channel's quantiles from `found` to `wanted`, and apply the rest of the chain."""
    toned = np.empty_like(x)
    for channel, (source, target) in enumerate(zip(found, wanted, strict=True)):
        # A value that fills several quantiles, as a black background does, goes to their middle.
        levels, groups = np.unique(source, return_inverse=True)
        middles = np.bincount(groups, target) / np.bincount(groups)
        curve = np.interp(np.linspace(levels[0], levels[-1], _STEPS), levels, middles)
        scale = np.float32((_STEPS - 1) / max(levels[-1] - levels[0], 1e-12))
        steps = ((x[:, channel] - np.float32(levels[0])) * scale + 0.5).astype(np.intp)
        toned[:, channel] = curve.astype(np.float32).take(steps, mode="clip")
    for name, operation in AFTER_TONE.items():
        if name in chain:
            toned = operation.apply(toned, operation.amounts[chain[name]], rng)
    return toned


def _quantiles(x: Pixels) -> Floats:
    step = max(round(np.sqrt(x[:, 0].size / 20_000)), 1)
    values = np.sort(x[:, :, ::step, ::step].swapaxes(0, 1).reshape(x.shape[1], -1), axis=1)
    return values[:, np.round(_QUANTILES * (values.shape[1] - 1)).astype(int)].astype(np.float64)


def _middles(x: Pixels) -> Pixels:
    """Cut on JPEG's grid."""
    top, left = (max(size - _SIDE, 0) // 32 * 16 for size in x.shape[2:])
    rows = np.linspace(0, len(x) - 1, min(len(x), _IMAGES)).astype(int)
    return x[rows, :, top : top + _SIDE, left : left + _SIDE]


def _texture(x: Pixels) -> Floats:
    """Each image's detail at several scales, how peaked and blocky that is, and its layout."""

    def size(values: Pixels) -> Pixels:
        logs: Pixels = np.log(np.abs(values).reshape(len(x), -1).mean(axis=1) + 1e-3)
        return logs

    grey = x.mean(axis=1)
    colour = x[:, 0] - x[:, -1]
    level = grey.mean(axis=(1, 2), keepdims=True)
    columns = [size(grey - level), size(colour), size(np.diff(colour)), size(level - level.mean())]
    for plane in (grey, grey.swapaxes(1, 2)):
        slope = plane[:, 1:] - plane[:, :-1]
        columns += [size(slope), size(slope[:, 1:] - slope[:, :-1]), size(slope[:, 7::8])]
        columns += [size(np.square(10 * slope)) / np.float32(2)]
        columns += [size(plane[:, lag:] - plane[:, :-lag]) for lag in (3, plane.shape[1] // 3)]
    height, width = grey.shape[1] // 4, grey.shape[2] // 4
    relative = (grey - level) / (grey.std(axis=(1, 2), keepdims=True) + 1e-3)
    columns.append(relative[:, height:-height, width:-width].mean(axis=(1, 2)))
    return np.column_stack(columns).astype(np.float64)
