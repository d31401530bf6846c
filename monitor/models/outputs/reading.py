"""What a forward pass returned, read as a prediction.

Drift needs no outputs, so under the default, `logits`, whatever is not plainly logits is passed
over. The other kinds are claims that the operator made, and a false one is an error.
"""

from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import structlog
import torch
from torch import Tensor

from monitor.config.manifest import MIN_SCORE
from monitor.domain.errors import ModelError
from monitor.domain.moments import Floats
from monitor.domain.signals import Signal
from monitor.models.outputs.finding import find_scores, has_rows, named_part
from monitor.models.outputs.objects import segmentation_values
from monitor.uncertainty.decomposition import Uncertainty, decompose_classes, entropy
from monitor.uncertainty.gaussian_process import draw_log_probs

log = structlog.get_logger()

_ROUNDING = 0.02  # the most that a sum of bfloat16 probabilities strays from 1, with room


@dataclass(frozen=True, eq=False)
class Outputs:
    """A row per sample, NaN where the model's output was not finite."""

    log_probs: Floats | None = None  # (samples, classes); None unless the model is a classifier
    values: dict[str, Floats] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Classes:
    log_probs: Tensor  # (samples, classes), then any axes of pixels

    def __getitem__(self, rows: slice) -> "Classes":
        return Classes(self.log_probs[rows])

    @property
    def mean(self) -> Tensor:
        return self.log_probs.exp()


@dataclass(frozen=True, eq=False)
class Regression:
    mean: Tensor  # (samples, ...)
    variance: Tensor | None = None

    def __getitem__(self, rows: slice) -> "Regression":
        return Regression(self.mean[rows], None if self.variance is None else self.variance[rows])


def read_outputs(
    raw: object, kind: str, model: str, samples: int, min_score: float = MIN_SCORE
) -> Outputs:
    """The signals of a pass that gave no detections. `kind` is the manifest's `outputs`.

    Raises `ModelError`.
    """
    if kind == "detections":
        fix = "give it an adapter that returns a dict of `scores` and `labels` for each frame"
        raise _contradiction(model, kind, f"it returns {_describe(raw)}", fix)
    match read_prediction(raw, kind, model, samples):
        case Classes(log_probs):
            probs = log_probs.exp()
            values = {
                Signal.CONFIDENCE.value: per_sample(probs.amax(1)),
                Signal.ENTROPY.value: per_sample(entropy(probs)),
                **_gaussian_process_values(raw),
                **(segmentation_values(probs, min_score) if probs.ndim > 3 else {}),
            }
            return Outputs(_floats(log_probs) if log_probs.ndim == 2 else None, values)
        case Regression(_, Tensor() as variance):
            return Outputs(values={Signal.ALEATORIC.value: per_sample(variance)})
    return Outputs()


def read_prediction(
    raw: object, kind: str, model: str, samples: int
) -> Classes | Regression | None:
    """The prediction in `raw`, or None if it holds none that can be read. Raises `ModelError`."""
    if kind in ("none", "detections"):
        return None
    if kind == "mean_variance":
        return _read_mean_variance(raw, model, samples)
    scores = find_scores(raw, samples)
    if kind == "probabilities":
        if scores is None:
            cause = f"it returns {_describe(raw)}, not a row for each of {samples} samples"
            raise _contradiction(model, kind, cause, "set `outputs: none`")
        return _read_probabilities(scores, model)
    if scores is None:
        return None
    if scores.shape[1] == 1:
        return Regression(_finite(scores))
    if _is_softmax(scores):
        _warn_of_softmax(model)
        return _read_probabilities(scores, model)
    return Classes(_finite(scores).log_softmax(1))


def uncertainty_values(uncertainty: Uncertainty) -> dict[str, Floats]:
    return {
        Signal.EPISTEMIC.value: per_sample(uncertainty.epistemic),
        Signal.ALEATORIC.value: per_sample(uncertainty.aleatoric),
        Signal.DISAGREEMENT.value: per_sample(uncertainty.disagreement),
    }


def per_sample(values: Tensor) -> Floats:
    """Average over pixels or targets, which are all the axes but the first."""
    means = _floats(values if values.ndim == 1 else values.flatten(1).mean(1))
    return np.where(np.isfinite(means), means, np.nan)


def _is_softmax(scores: Tensor) -> bool:
    if (scores < 0).any():
        return False
    sums = _finite(scores).sum(1)
    gaps = (sums[~sums.isnan()] - 1).abs()
    # Autocast may have rounded a float32 result. A few logits can be that near by chance.
    tolerance = _ROUNDING if scores.numel() >= 16 else 8 * torch.finfo(scores.dtype).eps
    return len(gaps) > 0 and bool(gaps.max() <= min(tolerance, _ROUNDING))


@lru_cache(maxsize=1024)
def _warn_of_softmax(model: str) -> None:
    log.warning(
        f"model {model} returns probabilities, not logits: its rows sum to 1. They are read as"
        " probabilities; set `outputs: probabilities` in the manifest"
    )


def _read_probabilities(scores: Tensor, model: str) -> Classes:
    probs = _finite(scores)
    stray = probs[(probs < -_ROUNDING) | (probs > 1 + _ROUNDING)]
    if len(stray):
        cause = f"it returned {stray[0]:.3g}, which is outside 0 to 1"
        raise _contradiction(model, "probabilities", cause, "set `outputs: logits`")
    if probs.shape[1] == 1:  # a sigmoid
        probs = torch.cat([1 - probs, probs], dim=1)
    sums = probs.sum(1, keepdim=True)
    stray = sums[(sums - 1).abs() > _ROUNDING]
    if len(stray):
        cause = f"a row sums to {stray[0]:.3g}, not 1"
        fix = "set `outputs: logits`, or `outputs: none` if a sample can have several classes"
        raise _contradiction(model, "probabilities", cause, fix)
    # The floor keeps the NLL finite where a probability has underflowed.
    return Classes((probs / sums).clamp(min=torch.finfo(torch.float32).tiny).log())


def _read_mean_variance(raw: object, model: str, samples: int) -> Regression:
    mean, variance = named_part(raw, "mean"), named_part(raw, "variance", "var")
    if variance is None and isinstance(raw, tuple | list) and len(raw) == 2:
        mean, variance = raw
    elif isinstance(raw, Tensor) and raw.shape[1:2] == (2,):
        mean, variance = raw.unbind(1)
    if not (has_rows(mean, samples) and has_rows(variance, samples)) or (
        mean.numel() != variance.numel()
    ):
        fix = "return (mean, variance) of one shape, or one tensor with the two on its second axis"
        raise _contradiction(model, "mean_variance", f"it returns {_describe(raw)}", fix)
    pair = torch.stack([mean.reshape(samples, -1), variance.reshape(samples, -1)], dim=1)
    mean, variance = _finite(pair).unbind(1)
    if (variance < 0).any():
        cause = f"it returned a negative variance, {variance[variance < 0][0]:.3g}"
        raise _contradiction(model, "mean_variance", cause, "if that is its log, return the exp")
    return Regression(mean, variance)


def _gaussian_process_values(raw: object) -> dict[str, Floats]:
    mean, variance = named_part(raw, "logit_mean"), named_part(raw, "logit_variance")
    if mean is None or variance is None or mean.ndim != 2:
        return {}
    draws = draw_log_probs(_finite(mean).float(), _finite(variance).float())
    return uncertainty_values(decompose_classes(draws.exp()))


def _finite(scores: Tensor) -> Tensor:
    """On the CPU at working precision, with NaN throughout a row that is not finite."""
    wide = torch.float64 if scores.shape[2:].numel() == 1 else torch.float32  # pixels are many
    scores = scores.detach().cpu().to(wide)
    return scores.where(scores.isfinite().all(1, keepdim=True), torch.nan)


def _floats(values: Tensor) -> Floats:
    return values.numpy().astype(np.float64, copy=False)


def _describe(raw: object) -> str:
    if isinstance(raw, Tensor):
        return f"a {str(raw.dtype).removeprefix('torch.')} tensor of shape {tuple(raw.shape)}"
    if isinstance(raw, tuple | list) and 0 < len(raw) <= 3:
        return " and ".join(map(_describe, raw))
    return f"a {type(raw).__name__}"


def _contradiction(model: str, kind: str, cause: str, fix: str) -> ModelError:
    return ModelError(f"model {model}: the manifest says `outputs: {kind}`, but {cause}; {fix}")
