"""Trying each part of a config for real, and storing nothing."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from monitor.config.loading import suggest
from monitor.config.root import Config
from monitor.controller.upkeep.calibration import advise
from monitor.daemon.assembly import assemble
from monitor.domain.errors import BadRecord, ConfigError, MonitorError
from monitor.domain.moments import Measurement
from monitor.domain.records import Batch
from monitor.domain.signals import SIGNALS, Metric, Need, Signal
from monitor.drift.scores import MAX_COSINE
from monitor.health.facts import baseline_state
from monitor.runtime.stream import Stream
from monitor.scoring.scorer import Scorer
from monitor.sources.files import read_files
from monitor.sources.opening import check_source
from monitor.store.database import Database
from monitor.store.upkeep.migrate import open_database

_SAMPLES = 8
_RECORDS_TRIED = 20


@dataclass(frozen=True)
class CheckResult:
    state: str  # ok, warning or failed
    subject: str
    detail: str
    error: MonitorError | None = None


def run_checks(
    config: Config, names: Sequence[str], files: Sequence[Path]
) -> Iterator[CheckResult]:
    url = config.database.get_secret_value()
    try:
        database = open_database(url, create=False)
        yield CheckResult("ok", "database", str(Database(url)))
    except MonitorError as error:
        database = open_database("sqlite://")
        yield CheckResult("failed", "database", str(error), error)
    with closing(database), closing(assemble(config, database)) as setup:
        for name in names:
            yield from _check_stream(database, setup.streams[name], files)


def _check_stream(
    database: Database, stream: Stream, files: Sequence[Path]
) -> Iterator[CheckResult]:
    settings, at = stream.settings, f"streams.{stream.name}"
    source = _tried(f"{at}.source", partial(check_source, settings.source))
    yield source
    if settings.labels and settings.labels.source:
        yield _tried(f"{at}.labels.source", partial(check_source, settings.labels.source))
    if files:
        sample = next((batch for _, batch in read_files(files, stream.decoding) if batch), None)
    else:
        sample = None if source.error else _from_source(stream)
    for name in stream.scorers.zoo.entries:
        subject = f"{at}, model {name}"
        try:
            scorer = stream.scorers.get(name)
            yield _run_model(subject, stream, scorer, sample, is_given=bool(files))
            for warning in _baseline_warnings(database, stream, scorer):
                yield CheckResult("warning", subject, warning)
        except MonitorError as error:
            yield CheckResult("failed", subject, str(error).removeprefix(f"model {name}: "), error)
    if doubt := settings.swap.routing_doubt:
        yield CheckResult("warning", f"{at}.swap.target", doubt)
    if not settings.rules:
        yield CheckResult("warning", f"{at}.rules", "there are none, so nothing will alert")
    for rule in settings.rules if settings.drift.metric is Metric.COSINE else ():
        if rule.signal is Signal.DRIFT and (rule.above or 0) >= MAX_COSINE:
            problem = f"{rule.name} cannot fire, as cosine drift stays under {MAX_COSINE}"
            yield CheckResult("warning", f"{at}.rules", problem)


def _tried(subject: str, attempt: Callable[[], str]) -> CheckResult:
    try:
        return CheckResult("ok", subject, attempt())
    except MonitorError as error:
        return CheckResult("failed", subject, str(error), error)


def _from_source(stream: Stream) -> Batch | None:
    with closing(stream.open_archive()) as archive:
        for record in islice(archive.between(None, None), _RECORDS_TRIED):
            with suppress(BadRecord):
                if batch := stream.decoder.decode(record):
                    return batch
    return None


def _run_model(
    subject: str, stream: Stream, scorer: Scorer, sample: Batch | None, is_given: bool
) -> CheckResult:
    version = f"version {scorer.model.version[:12]}"
    scorer.estimator  # noqa: B018 - a model that cannot have one is refused
    tries = [replace(sample[:_SAMPLES], probed=None)] if sample else made_up_inputs(stream, scorer)
    refusal = None
    for batch in tries:
        try:
            measurement = next(scorer.observe([batch])).measurement
        except BadRecord as error:
            if is_given:
                raise
            refusal = f"it refuses a record of the source: {error}" if sample else None
            continue
        if scorer.model.name == stream.settings.model:
            _check_rules(stream, measurement)
        layers, origin = len(measurement.layout.layers), "a sample" if sample else "noise"
        if not stream.scorers.zoo.entries[scorer.model.name].reference:
            scorer.tally(measurement)  # refuses layers that need a baseline and have none
        return CheckResult("ok", subject, f"{version}; {layers} layers scored on {origin}")
    untried = "no sample was at hand to run; name a FILE, or give its entry an input_shape"
    return CheckResult("warning", subject, f"{version} loads, but {refusal or untried}")


def made_up_inputs(stream: Stream, scorer: Scorer, samples: int = 2) -> list[Batch]:
    """Inputs of the shape that the settings imply, or else of the usual shapes."""
    features, rng = len(stream.settings.records.features), np.random.default_rng(0)
    if shape := (features,) if features else scorer.model.input_shape:
        return [Batch(rng.standard_normal((samples, *shape), dtype=np.float32), layout="NCHW")]
    images = [
        rng.integers(0, 256, (samples, 3, side, side), dtype=np.uint8) for side in (224, 32, 28)
    ]
    return [Batch(each, layout="NCHW") for each in images]


def _check_rules(stream: Stream, measurement: Measurement) -> None:
    """Refuse the rules that this model's layers and outputs can never fire."""
    layers = [layer.name for layer in measurement.layout.layers]
    for rule in stream.settings.rules:
        if rule.layer and rule.layer not in layers:
            fix = suggest(rule.layer, layers)
            raise ConfigError(f"rule {rule.name} watches {rule.layer}, which is not scored; {fix}")
        if (
            Need.OUTPUTS in SIGNALS[rule.signal].needs
            and Signal.CONFIDENCE not in measurement.values
        ):
            raise ConfigError(
                f"rule {rule.name} watches {rule.signal}, which needs a classifier; remove the "
                f"rule, or set `outputs` in the manifest's entry for {stream.settings.model}"
            )


def _baseline_warnings(database: Database, stream: Stream, scorer: Scorer) -> list[str]:
    if baseline := scorer.baseline():
        return advise(database, stream, baseline)
    name = scorer.model.name
    with database.read() as tx:
        state = baseline_state(tx, stream.name, name, scorer.fingerprint)
    is_needed = any(rule.needs_baseline for rule in stream.settings.built_rules)
    if stream.scorers.zoo.entries[name].reference or not (is_needed or state == "stale"):
        return []
    return [f"its baseline is {state}; run `drift-monitor calibrate FILE... --model {name}`"]
