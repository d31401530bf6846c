"""What calibration learned from a reference, and what it says of a window."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import NamedTuple, TypeVar

import numpy as np
import safetensors.numpy

from monitor.baseline.advice import NO_PROPERTIES, advise, what_calibrating_adds
from monitor.baseline.labelled import Skill
from monitor.baseline.mixture import MixFit, MixSolver, Mixture
from monitor.baseline.precision import single
from monitor.baseline.reference import layers_of
from monitor.baseline.serialising import flatten, rebuild
from monitor.baseline.shift.features import PooledFeatures, SampleFeatures
from monitor.baseline.shift.means import Finding, ShiftTest, combine
from monitor.baseline.shift.profile import Profiler
from monitor.baseline.shift.responses import ResponseTests, responses
from monitor.baseline.shift.signals import SignalTest
from monitor.baseline.tabular import Spread
from monitor.diagnosis.usual import Usual
from monitor.domain.errors import MonitorError
from monitor.domain.moments import Floats, Integers, Layout, Measurement, Moments, Tally
from monitor.domain.signals import CLASS_AMOUNTS, Metric, Scores, Signal
from monitor.drift.scores import known, score

TABULAR = "_features"
"""The per-sample value that holds a tabular model's inputs."""

EFFECT_SIZE = "effect_size"

# The names of the fields, here and in the dataclasses within, are part of the stored format.
_FORMAT = "baseline-1"
_ONE_SCENE_P = 0.05
_MOST_REPEATS = 7

_Measured = TypeVar("_Measured", Measurement, Moments)


class Adjustment(NamedTuple):
    """The class mix that explains a window, and its scores against clean data of that mix."""

    mix: Floats
    scores: Scores


@dataclass(frozen=True, eq=False)
class Baseline:
    """Statistics of a reference, never its inputs. Methods take moments prepared or not."""

    metric: Metric
    samples: int
    frames: float  # how many consecutive samples say as much as one independent sample
    channels: Integers
    mixture: Mixture
    mix_fit: MixFit
    pooled_features: PooledFeatures
    pooled_tests: Mapping[str, ShiftTest]
    sample_features: SampleFeatures
    profiler: Profiler
    profile_tests: Mapping[str, ShiftTest]
    signal_tests: Mapping[str, SignalTest]
    skill: Skill | None
    tabular: Spread | None
    class_amounts: Spread | None = None  # of a detector or a segmenter
    response_tests: ResponseTests | None = None  # of a classifier
    usual: Usual | None = None  # the plain properties of its inputs

    def to_bytes(self) -> bytes:
        return safetensors.numpy.save(dict(flatten(self, _FORMAT)))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Baseline":
        try:
            baseline: Baseline = rebuild(cls, safetensors.numpy.load(data), _FORMAT)
        except (safetensors.SafetensorError, KeyError) as error:
            raise MonitorError(
                "the stored baseline is damaged or from a newer release; calibrate again"
            ) from error
        return baseline

    @property
    def labelled(self) -> bool:
        return self.skill is not None

    @property
    def outdated(self) -> bool:
        """Whether the last release learned it. Selection then ignores labels and narrowness."""
        return self.mix_fit.luck is None

    @property
    def mix(self) -> Floats | None:
        return self.mixture.mix if len(self.mixture.mix) > 1 else None

    @property
    def evenness(self) -> float:
        """How much of the mix's unevenness is luck: the James-Stein weight of equal shares.

        It is 1 for a reference with fewer samples than classes, unless some class recurs often.
        """
        mix = self.mixture.mix
        luck = (1 - mix @ mix) / (self.samples - 1)
        return float(luck / max(np.square(mix - mix.mean()).sum(), luck, 1e-12))

    @property
    def accuracy(self) -> float | None:
        return self.skill.accuracy if self.skill else None

    @property
    def class_accuracy(self) -> Floats | None:
        return self.skill.class_accuracy if self.skill else None

    @property
    def temperature(self) -> float:
        return self.skill.temperature if self.skill else 1.0

    @property
    def class_offsets(self) -> Floats:
        """Added to `log_probs / temperature`, they match the outputs to the reference's mix."""
        return self.skill.class_offsets if self.skill else np.zeros_like(self.mixture.mix)

    @property
    def confidence(self) -> float | None:
        """The reference's mean calibrated probability of the model's own prediction."""
        return self.skill.confidence if self.skill else None

    def prepare(self, measurement: Measurement) -> Measurement:
        """Anchor every layer, and add the per-sample values that `assess` does best with."""
        with np.errstate(all="ignore"):
            values = self.sample_values(*self._watched(measurement))
            # Responses are in the units that the model measures in, which anchoring changes.
            if measurement.layout.anchored == self.mixture.reference.layout.anchored:
                values |= self.response_values(responses(measurement))
        return self.anchor(measurement).with_values(values)

    def sample_values(self, count: Floats, mean: Floats, var: Floats) -> dict[str, Floats]:
        """What the per-sample tests read, from each sample's moments in `channels`."""
        with np.errstate(all="ignore"):
            # Rounded as the reference was, or a channel that never varies would seem to move.
            profiles = self.profiler.of(self.sample_features.of(*map(single, (count, mean, var))))
            return {key: test.residuals(profiles) for key, test in self._keyed_tests.items()}

    def departures(self, measurement: Measurement) -> Floats:
        """A whitened row for each sample, about 0 on average for clean ones of any class."""
        return np.hstack([*self.sample_values(*self._watched(measurement)).values()])

    def response_values(self, rows: Floats) -> dict[str, Floats]:
        """What the test of responses reads, from all their columns or those of the outputs."""
        residuals = self.response_tests.residuals(rows) if self.response_tests else {}
        return {self._key(name): values for name, values in residuals.items()}

    def anchor(self, measured: _Measured) -> _Measured:
        """Standardise, by the reference, the layers that have no running statistics."""
        if measured.layout.anchored:
            return measured
        mean, var = self._anchors
        return replace(
            measured,
            layout=self._anchored_layout,
            mean=(measured.mean - mean) / np.sqrt(var),
            var=measured.var / var,
        )

    def assess(self, tally: Tally, adjustment: Adjustment | None = None) -> dict[str, float | None]:
        """The signals that need a baseline. All are unknown if the moments are not finite.

        `adjustment` is the tally's, if the caller has it already.
        """
        names = [Signal.ADJUSTED_DRIFT, Signal.P_VALUE, Signal.CLASS_MIX_CHANGE, EFFECT_SIZE]
        signals: dict[str, float | None] = dict.fromkeys(map(str, names))
        signals |= {f"{name}_p_value": None for name in self.signal_tests}
        if not _usable(tally):
            return signals
        (mix, adjusted), finding = adjustment or self.adjust(tally.moments), self._finding(tally)
        signals[Signal.ADJUSTED_DRIFT] = adjusted.drift
        signals[Signal.P_VALUE] = known(finding.p_value)
        signals[EFFECT_SIZE] = known(finding.effect)
        if self.mix is not None:
            signals[Signal.CLASS_MIX_CHANGE] = known(self._mix_change(tally, mix))
        elif self.class_amounts and (found := tally.totals.get(CLASS_AMOUNTS)):
            signals[Signal.CLASS_MIX_CHANGE] = _share_change(found.mean, self.class_amounts.mean)
        for name in self.signal_tests.keys() & tally.totals.keys():
            p_value = self.signal_tests[name].p_value(tally.totals[name], mix)
            signals[f"{name}_p_value"] = known(p_value)
        return signals

    def effect(self, tally: Tally) -> float:
        """The size of the shift in deviations of single samples, less what clean data explains."""
        return self._finding(tally).effect if _usable(tally) else 0.0

    def fit_mix(self, moments: Moments) -> Floats:
        """The class mix that best explains the moments. A strong shift misleads it."""
        if self.mix is None or not _finite(moments):
            return self.mixture.mix
        return self._mix_solver.nearest(self._mix_target(moments))

    def expected(self, mix: Floats) -> Moments:
        """The moments of clean data with this class mix, in the units the model measures in."""
        return self.mixture.expected(mix)

    def adjust(self, moments: Moments) -> Adjustment:
        mix = self.fit_mix(moments)
        return Adjustment(mix, self._adjusted(moments, mix))

    def moved_features(self, tally: Tally) -> Floats | None:
        """How far each tabular feature's mean has moved, in its reference deviations."""
        total = tally.totals.get(TABULAR)
        if self.tabular is None or total is None or total.sum.shape != self.tabular.mean.shape:
            return None
        return self.tabular.shift(total.mean)

    def advice(self, window_samples: int, false_alarm_probability: float | None) -> list[str]:
        """Say where the reference is too small, and what calibrating again would add."""
        advice = advise(self.samples, self.frames, window_samples, false_alarm_probability)
        if self.outdated and self.mix is not None:
            advice.append(what_calibrating_adds(self.labelled))
        if self.usual is None:
            advice.append(NO_PROPERTIES)
        return advice

    def _mix_target(self, moments: Moments) -> Floats:
        return self.mix_fit.target(self.pooled_features.of(*self._watched(moments)))

    def _mix_change(self, tally: Tally, mix: Floats) -> float:
        """Total variation, shrunk by what the luck of the window and the reference explains."""
        noise = min(self.frames / tally.samples, 1) + self.frames / self.samples
        real = self.mix_fit.beyond_luck(self._mix_target(tally.moments), noise)
        return real * float(np.abs(mix - self.mixture.mix).sum() / 2)

    def _adjusted(self, moments: Moments, mix: Floats) -> Scores:
        seen, expected = self.anchor(moments), self.anchor(self.expected(mix))
        mean, var = (seen.mean - expected.mean) / np.sqrt(expected.var), seen.var / expected.var
        return score(Moments(seen.layout, seen.count, mean, var), self.metric)

    def _finding(self, tally: Tally) -> Finding:
        keyed, totals = self._keyed_tests, tally.totals
        whole = {key for key, total in totals.items() if total.count == tally.samples}
        if whole.issuperset(keyed):
            means = [(test, totals[key].mean) for key, test in keyed.items()]
        else:
            pooled = self.pooled_features.of(*self._watched(tally.moments))
            means = [(test, test.residuals(pooled)) for test in self.pooled_tests.values()]
        for name, test in self.response_tests.by_name.items() if self.response_tests else ():
            if self._key(name) in whole:
                means.append((test, totals[self._key(name)].mean))
                break
        finding = combine([test.judge(mean, tally.samples) for test, mean in means])
        # A scene that fills several windows repeats its p-value, which is then no new evidence.
        repeats = min(1 + (self.frames - 1) / tally.samples, _MOST_REPEATS)
        if repeats > 1.5 and finding.p_value > _ONE_SCENE_P**repeats:
            return finding._replace(effect=0.0)
        return finding

    def _watched(self, measured: Measurement | Moments) -> tuple[Floats, Floats, Floats]:
        """The watched channels' counts, means and variances, in the units the model measures in."""
        count = measured.count[..., self._watched_layers]
        mean, var = measured.mean[..., self.channels], measured.var[..., self.channels]
        if measured.layout.anchored:
            origin, unit = self._watched_anchors
            return count, origin + mean * np.sqrt(unit), var * unit
        return count, mean, var

    @cached_property
    def _mix_solver(self) -> MixSolver:
        return self.mix_fit.solver(self.mixture)

    @cached_property
    def _watched_layers(self) -> Integers:
        return layers_of(self.mixture.reference.layout, self.channels)

    @cached_property
    def _watched_anchors(self) -> list[Floats]:
        return [each[self.channels] for each in self._anchors]

    @cached_property
    def _anchors(self) -> tuple[Floats, Floats]:
        reference = self.mixture.reference
        layout = reference.layout
        anchored = layout.per_channel(np.array([layer.anchored for layer in layout.layers]))
        return np.where(anchored, 0, reference.mean), np.where(anchored, 1, reference.var)

    @cached_property
    def _anchored_layout(self) -> Layout:
        layers = self.mixture.reference.layout.layers
        return Layout(tuple(replace(layer, anchored=True) for layer in layers))

    @cached_property
    def _keyed_tests(self) -> dict[str, ShiftTest]:
        return {self._key(name): test for name, test in self.profile_tests.items()}

    def _key(self, test: str) -> str:
        """Its per-sample value. Another baseline has other names, so no tally is misread."""
        return f"_{test}_{self._digest}"

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(self.sample_features.centre.tobytes()).hexdigest()[:8]


def _share_change(seen: Floats, usual: Floats) -> float | None:
    """Total variation between the shares of two lists of amounts. Unknown if either is empty."""
    if not seen.any() or not usual.any():
        return None
    gaps = zip_longest(seen / seen.sum(), usual / usual.sum(), fillvalue=0.0)
    return min(1.0, float(sum(abs(one - other) for one, other in gaps)) / 2)


def _usable(tally: Tally) -> bool:
    return tally.samples > 0 and _finite(tally.moments)


def _finite(moments: Moments) -> bool:
    return bool(np.isfinite(moments.mean).all() and np.isfinite(moments.var).all())
