"""What a detector or a segmenter found in each frame, as values that add up over a window."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from monitor.domain.moments import Floats, Integers
from monitor.domain.signals import CLASS_AMOUNTS, Signal

_UNSTATED_CLASSES = 256  # higher labels are counted together
_BOX_COLUMNS = 6  # four coordinates, a score and a class


class Found(NamedTuple):
    """The candidates in one frame."""

    scores: Floats
    labels: Integers


class Detections(NamedTuple):
    frames: Sequence[Found]
    classes: int | None  # if the output tells


def read_detections(raw: object, samples: int, classes: int | None) -> Detections | None:
    """Those of torchvision, MMDetection or Hugging Face. `classes` is the network's own count."""
    if isinstance(raw, list | tuple):
        frames = [_listed(each) for each in raw]
        found = [each for each in frames if each is not None]
        return Detections(found, None) if len(found) == len(frames) == samples else None
    logits = _field(raw, "class_queries_logits")
    if logits is None and _field(raw, "pred_boxes") is not None:
        logits = _field(raw, "logits")
    if not isinstance(logits, Tensor) or logits.ndim != 3 or len(logits) != samples:
        return None
    logits = logits.detach().cpu().double()
    # DETR adds a class for "no object". Its successors score each class by itself.
    probs = logits.sigmoid() if logits.shape[2] == classes else logits.softmax(2)[..., :-1]
    scores, labels = (each.numpy() for each in probs.max(2))
    return Detections(list(map(Found, scores, labels)), probs.shape[2])


def read_boxes(raw: object, samples: int) -> Detections | None:
    """A table for each frame, as YOLO's are after suppression. Only a manifest can say so."""
    if not isinstance(raw, list | tuple | Tensor) or len(raw) != samples:
        return None
    if not all(isinstance(x, Tensor) and x.shape[1:] == (_BOX_COLUMNS,) for x in raw):
        return None
    return Detections([_found(x[:, 4], x[:, 5]) for x in raw], None)


def detection_values(found: Detections, min_score: float, classes: int | None) -> dict[str, Floats]:
    """`classes` is the manifest's count, to which a background class may have to be added."""
    width = found.classes or (classes + 1 if classes else _UNSTATED_CLASSES)
    amounts, scores = np.zeros((len(found.frames), width)), np.full(len(found.frames), np.nan)
    for row, frame in enumerate(found.frames):
        kept = frame.scores >= min_score
        if np.isnan(frame.scores).any():
            amounts[row] = np.nan
        elif kept.any():
            amounts[row] = np.bincount(frame.labels[kept].clip(0, width - 1), minlength=width)
            scores[row] = frame.scores[kept].mean()
    return _values(amounts.sum(axis=1), scores, amounts)


def segmentation_values(probs: Tensor, min_score: float) -> dict[str, Floats]:
    """From `(samples, classes, pixels...)`. The class mix is that of the pixels.

    An object is a connected region of one class, other than 0, whose mean score is enough.
    """
    best, labels = (each.numpy() for each in probs.max(1))
    counts, scores = np.full((2, len(probs)), np.nan)
    amounts = np.full(probs.shape[:2], np.nan)
    for row in np.flatnonzero(np.isfinite(best).reshape(len(best), -1).all(axis=1)):
        amounts[row] = np.bincount(labels[row].ravel(), minlength=probs.shape[1]) / labels[row].size
        regions = _region_scores(best[row], labels[row])
        kept = regions[regions >= min_score]
        counts[row], scores[row] = len(kept), kept.mean() if len(kept) else np.nan
    return _values(counts, scores, amounts)


def _region_scores(best: Floats, labels: Integers) -> Floats:
    means = [np.empty(0)]
    for label, box in enumerate(ndimage.find_objects(labels), start=1):
        if box is not None:
            inside = labels[box] == label
            region = ndimage.label(inside)[0][inside] - 1
            means.append(np.bincount(region, best[box][inside]) / np.bincount(region))
    return np.concatenate(means)


def _values(counts: Floats, scores: Floats, amounts: Floats) -> dict[str, Floats]:
    return {Signal.OBJECTS.value: counts, Signal.OBJECT_SCORE.value: scores, CLASS_AMOUNTS: amounts}


def _listed(frame: object) -> Found | None:
    instances = _field(frame, "pred_instances")
    frame = frame if instances is None else instances
    scores, labels = _field(frame, "scores"), _field(frame, "labels")
    if not (isinstance(scores, Tensor) and isinstance(labels, Tensor)):
        return None
    return _found(scores, labels) if scores.ndim == 1 and scores.shape == labels.shape else None


def _found(scores: Tensor, labels: Tensor) -> Found:
    return Found(scores.detach().to("cpu", torch.float64).numpy(), labels.cpu().long().numpy())


def _field(value: object, name: str) -> Any:
    return value.get(name) if isinstance(value, Mapping) else getattr(value, name, None)
