"""Storing baselines, and learning those that a manifest's `reference` provides for."""

from collections.abc import Iterable
from datetime import datetime

import structlog

from monitor.baseline.baseline import Baseline
from monitor.controller.alerting.evaluator import stored_pace
from monitor.domain.alerts import Alert
from monitor.domain.errors import UsageError
from monitor.domain.records import NO_SEGMENT, Batch
from monitor.drift.quality import chance_warnings
from monitor.runtime.stream import Stream
from monitor.scoring.calibration import ShowProgress, calibrate
from monitor.scoring.scorer import Scorer
from monitor.scoring.stored_baselines import StoredBaselines
from monitor.store import alerts, streams
from monitor.store.database import Database

log = structlog.get_logger()


def store_baseline(
    database: Database,
    stream: Stream,
    scorer: Scorer,
    batches: Iterable[Batch],
    now: datetime,
    segment: str = NO_SEGMENT,
    shown: ShowProgress = iter,
) -> Baseline:
    baseline, model = calibrate(scorer, batches, shown), scorer.model
    StoredBaselines(database, stream.name).save(
        model.name, scorer.fingerprint, segment, baseline, now
    )
    with database.write() as tx:
        state = streams.find(tx, stream.name)
        if state and (state.model, state.version) == (model.name, model.version):
            streams.update(tx, stream.name, fingerprint=scorer.fingerprint)
    return baseline


def alerts_during(
    database: Database,
    stream: Stream,
    segment: str,
    since: datetime | None,
    until: datetime | None,
) -> list[Alert]:
    """The alerts that say that records of this time range are not known to be good."""
    on_windows = {rule.name for rule in stream.settings.built_rules if not rule.watches_health}
    with database.read() as tx:
        found = alerts.lasting_past(tx, stream.name, since)

    def is_concerned(alert: Alert) -> bool:
        began = alert.explanation.get("began")
        start = datetime.fromisoformat(began) if began else alert.time
        return (
            alert.rule in on_windows
            and segment in (NO_SEGMENT, alert.segment)
            and (until is None or start < until)
        )

    return list(filter(is_concerned, found))


def advise(database: Database, stream: Stream, baseline: Baseline) -> list[str]:
    """Where the reference is too small for the windows or the strictest budget, or mislabelled."""
    budgets = [rule.budget.per_second for rule in stream.settings.built_rules if rule.budget]
    with database.read() as tx:
        pace = stored_pace(tx, stream)
    probability = min(min(budgets) / pace.per_second, 1.0) if budgets else None
    advice = baseline.advice(stream.settings.window.samples, probability)
    if baseline.accuracy is not None and baseline.mix is not None:
        advice += chance_warnings(baseline.accuracy, len(baseline.mix), baseline.samples)
    return advice


def calibrate_from_reference(database: Database, stream: Stream, name: str, now: datetime) -> None:
    """Give a model that lacks a baseline one, if its entry names a reference."""
    entry = stream.scorers.zoo.entries.get(name)
    if entry is None or not entry.reference:
        return
    try:
        scorer = stream.scorers.candidate(name)
        if scorer.baseline() is None:
            log.info("calibrating", stream=stream.name, model=name)
            batches = stream.read_reference(entry.reference, scorer)
            baseline = store_baseline(database, stream, scorer, batches, now)
            for advice in advise(database, stream, baseline):
                log.warning(advice, stream=stream.name, model=name)
    except UsageError as error:
        log.error("calibration failed", stream=stream.name, model=name, error=str(error))
