"""Epistemic and aleatoric uncertainty, from further passes or from an SNGP model's only one."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import groupby
from typing import Protocol

import numpy as np
import structlog
import torch
from torch import nn

from monitor.config.stream.uncertainty import (
    EnsembleSettings,
    McDropoutSettings,
    SngpSettings,
    UncertaintySettings,
)
from monitor.domain.errors import BadRecord, ConfigError, ModelError
from monitor.domain.moments import Floats, Measurement
from monitor.domain.records import Batch, Samples, as_text, is_text
from monitor.domain.signals import Signal
from monitor.models.inputs.feed import Feed
from monitor.models.model import LoadedModel
from monitor.models.outputs.reading import (
    Classes,
    Regression,
    per_sample,
    read_prediction,
    uncertainty_values,
)
from monitor.models.zoo import Zoo
from monitor.uncertainty import GaussianProcessHead, decompose_classes, decompose_regression
from monitor.uncertainty.dropout import DropoutOn, has_dropout

log = structlog.get_logger()

_SIGNALS = (Signal.EPISTEMIC.value, Signal.ALEATORIC.value, Signal.DISAGREEMENT.value)
_HEAD_WIDTH = 8192  # values per sample, up to which a copy for each pass costs little memory

Prediction = Classes | Regression


class UncertaintyEstimator(Protocol):
    """Safe to use from several threads."""

    def estimate(self, batches: Sequence[Batch], measurement: Measurement) -> dict[str, Floats]:
        """Values for the samples just measured, NaN where not sampled. Raises `ModelError`."""


def open_estimator(
    settings: UncertaintySettings, zoo: Zoo, model: LoadedModel
) -> UncertaintyEstimator:
    """The estimator for one active model. Raises `ConfigError`, or a member's `ModelError`."""
    match settings:
        case McDropoutSettings():
            return _McDropout(settings, model)
        case EnsembleSettings():
            return _Ensemble(settings, zoo)
        case SngpSettings():
            return _Sngp(model)


class _Sngp:
    def __init__(self, model: LoadedModel) -> None:
        self._name = model.name
        heads = [each for each in _module(model).modules() if isinstance(each, GaussianProcessHead)]
        if not heads:
            fix = "end it in monitor.uncertainty.GaussianProcessHead, or choose another type"
            raise ConfigError(f"uncertainty: model {model.name} is not an SNGP model; {fix}")
        if not all(head.fitted_samples for head in heads):
            fix = "call monitor.uncertainty.fit_covariance before saving its weights"
            raise ConfigError(f"uncertainty: model {model.name} has no fitted covariance; {fix}")
        _require_outputs(model)

    def estimate(self, batches: Sequence[Batch], measurement: Measurement) -> dict[str, Floats]:
        if Signal.EPISTEMIC not in measurement.values:
            fix = "have it return its head's output whole, and leave compute.outputs on"
            raise ModelError(f"model {self._name} gave no variance of its logits; {fix}")
        return {name: measurement.values[name] for name in _SIGNALS}


class _Pooling(ABC):
    """Pools several predictions, on a share of the samples."""

    def __init__(self, models: Sequence[LoadedModel], predictions: int, share: float) -> None:
        for model in models:
            _require_outputs(model)
        self._models = models
        self._predictions = predictions
        self._share = share

    def estimate(self, batches: Sequence[Batch], measurement: Measurement) -> dict[str, Floats]:
        # All the predictions of a chunk are held at once, which for pixels takes much memory.
        divisor = self._predictions if measurement.log_probs is None else 1
        values = {name: np.full(len(measurement), np.nan) for name in _SIGNALS}
        for rows, chunk in self._chunks(batches, divisor):
            self._fill(values, rows, chunk)
        return values

    @abstractmethod
    def _predict(self, feeds: Sequence[Feed]) -> list[Prediction]:
        """`feeds` holds the same samples as each of the models takes them."""

    def _fill(self, values: dict[str, Floats], rows: list[int], chunk: Batch) -> None:
        try:
            feeds = [model.feeds([chunk]) for model in self._models]
            # Long texts, or images cut to their masks, may turn out to need several passes.
            whole = all(len(each) == 1 for each in feeds)
            predictions = self._predict([each[0] for each in feeds]) if whole else []
        except BadRecord as refusal:
            # The active model took these samples, so their drift must still count.
            _warn_of_refusal(str(refusal))
            return
        if whole:
            for name, value in _pool(predictions).items():
                values[name][rows] = value
            return
        for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
            self._fill(values, rows[half], chunk[half])

    def _chunks(self, batches: Sequence[Batch], divisor: int) -> Iterator[tuple[list[int], Batch]]:
        """The sampled rows, in batches of a size that suits each of the models."""
        samples = [batch[row : row + 1] for batch in batches for row in range(len(batch))]
        chosen = [row for row, sample in enumerate(samples) if _is_sampled(sample, self._share)]
        for _, group in groupby(chosen, lambda row: _kind(samples[row])):
            alike = list(group)
            size = min(model.batch_size(samples[alike[0]]) for model in self._models)
            size = max(1, size // divisor)
            for start in range(0, len(alike), size):
                rows = alike[start : start + size]
                yield rows, _stacked([samples[row] for row in rows])


class _McDropout(_Pooling):
    def __init__(self, settings: McDropoutSettings, model: LoadedModel) -> None:
        super().__init__([model], settings.passes, settings.share)
        if not has_dropout(_module(model)):
            raise _no_dropout(model)
        self._model = model
        self._seeds = range(settings.passes)
        self._may_fork: bool | None = None  # unknown until both ways have been compared

    def _predict(self, feeds: Sequence[Feed]) -> list[Prediction]:
        (chunk,) = feeds
        if self._may_fork:
            if forked := self._forked(chunk):
                return forked
            self._may_fork = False
        predictions = []
        for seed in self._seeds:
            with DropoutOn(seed) as dropout:
                raw = self._model.forward(chunk)
            if not dropout.widths:
                raise _no_dropout(self._model)
            predictions.append(_read(self._model, raw, len(chunk)))
        if self._may_fork is None:
            in_head = max(dropout.widths) <= _HEAD_WIDTH
            self._may_fork = in_head and _agree(self._forked(chunk), predictions)
        return predictions

    def _forked(self, chunk: Feed) -> list[Prediction]:
        """All passes in one, sharing the layers before the dropout. Empty if that fails."""
        try:
            with DropoutOn(*self._seeds):
                raw = self._model.forward(chunk)
            whole = _read(self._model, raw, len(chunk) * len(self._seeds))
        except (BadRecord, ModelError):
            return []
        return [whole[at * len(chunk) : (at + 1) * len(chunk)] for at in self._seeds]


class _Ensemble(_Pooling):
    def __init__(self, settings: EnsembleSettings, zoo: Zoo) -> None:
        for name in settings.members:
            if name not in zoo.entries:
                known = ", ".join(zoo.entries)
                raise ConfigError(f"uncertainty.members: the zoo has no {name}; it has {known}")
        members = [zoo.load(name) for name in settings.members]
        if len({member.version for member in members}) == 1:
            problem = "they all have the same weights, so they would never disagree"
            raise ConfigError(f"uncertainty.members: {problem}; name separately trained models")
        super().__init__(members, len(members), settings.share)

    def _predict(self, feeds: Sequence[Feed]) -> list[Prediction]:
        predictions = []
        for member, feed in zip(self._models, feeds, strict=True):
            predictions.append(_read(member, member.forward(feed), len(feed)))
            first, last = _describe(predictions[0]), _describe(predictions[-1])
            if first != last:
                problem = f"{self._models[0].name} predicts {first}, but {member.name} {last}"
                raise ModelError(f"uncertainty.members: {problem}; name models of one task")
        return predictions


def _is_sampled(sample: Batch, share: float) -> bool:
    """Decided by content, so neither chunking nor a restart changes which samples are used."""
    parts = (x[0].encode(errors="replace") if is_text(x) else x.tobytes() for x in sample.arrays)
    return share == 1 or zlib.crc32(b"".join(parts)) < share * 2**32


def _kind(sample: Batch) -> tuple[object, ...]:
    forms = [is_text(x) or (x[0].shape, x[0].dtype) for x in sample.named.values()]
    return list(sample.named), forms, sample.layout


def _stacked(samples: Sequence[Batch]) -> Batch:
    inputs: dict[str, Samples] = {}
    for name, first in samples[0].named.items():
        rows = [sample.named[name][0] for sample in samples]
        inputs[name] = as_text(list(map(str, rows))) if is_text(first) else np.stack(rows)
    return Batch(inputs, layout=samples[0].layout)


def _module(model: LoadedModel) -> nn.Module:
    if model.module is None:
        fix = "build it from a factory, or use an ensemble"
        raise ConfigError(f"uncertainty: model {model.name} is not a torch module; {fix}")
    return model.module


def _read(model: LoadedModel, raw: object, samples: int) -> Prediction:
    prediction = read_prediction(raw, model.entry.outputs, model.name, samples)
    if prediction is None:
        fix = "give it an adapter that returns logits, or remove `uncertainty` from the stream"
        raise ModelError(f"model {model.name} returns no logits or regression to pool; {fix}")
    return prediction


def _pool(predictions: Sequence[Prediction]) -> dict[str, Floats]:
    means = torch.stack([each.mean for each in predictions])
    if isinstance(predictions[0], Classes):
        return uncertainty_values(decompose_classes(means))
    variances = [
        each.variance
        for each in predictions
        if isinstance(each, Regression) and each.variance is not None
    ]
    if len(variances) < len(predictions):
        return {Signal.EPISTEMIC.value: per_sample(means.var(0, correction=0))}
    return uncertainty_values(decompose_regression(means, torch.stack(variances)))


def _agree(some: Sequence[Prediction], others: Sequence[Prediction]) -> bool:
    """Whether they are equal but for the rounding of bfloat16."""
    return len(some) == len(others) and all(
        one.mean.shape == other.mean.shape
        and torch.allclose(one.mean, other.mean, 0.02, 1e-3, equal_nan=True)
        for one, other in zip(some, others, strict=True)
    )


def _describe(prediction: Prediction) -> str:
    shape = list(prediction.mean.shape[1:])
    if isinstance(prediction, Regression):
        return f"values of shape {shape}"
    return f"{shape[0]} classes" + (f" for {shape[1:]} pixels" if shape[1:] else "")


def _require_outputs(model: LoadedModel) -> None:
    if model.entry.outputs == "none":
        fix = "say in the manifest what it returns"
        raise ConfigError(f"uncertainty: model {model.name} has `outputs: none`; {fix}")


def _no_dropout(model: LoadedModel) -> ConfigError:
    return ConfigError(
        f"uncertainty: model {model.name} has no active dropout, so MC dropout would always give"
        " zero; give its factory the rate that it was trained with, or use an ensemble"
    )


@lru_cache(maxsize=64)
def _warn_of_refusal(detail: str) -> None:
    log.warning("uncertainty is unknown for samples that a model refuses", cause=detail)
