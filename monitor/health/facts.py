"""Reading what the judgement of health needs. Any machine with the database can."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Literal

from monitor.config.stream.settings import StreamSettings
from monitor.domain.health import HealthProblem, Obstacle, StreamHealth
from monitor.health import blind_rules
from monitor.health.judgement import Fleet, StreamFacts, judge
from monitor.health.stranded import stranded
from monitor.runtime.lease import CONTROLLER
from monitor.store import baselines, leases, streams
from monitor.store.database import Transaction, database_time
from monitor.store.health import coverage, replicas, vitals
from monitor.store.zoo import assignments

BaselineState = Literal["current", "stale", "missing"]


def health_of(tx: Transaction, chosen: Mapping[str, StreamSettings]) -> dict[str, StreamHealth]:
    controller = leases.holder(tx, CONTROLLER)
    ended = None if controller else leases.expiry(tx, CONTROLLER)
    live = replicas.live(tx)
    fleet = Fleet(live, controller, ended, None if live else replicas.last_vanished(tx))
    partitions, waiting = vitals.of_partitions(tx, chosen), vitals.waiting_since(tx, chosen)
    unjudged, now = coverage.unjudged(tx, chosen), database_time(tx)
    undelivered, reverting = vitals.undelivered(tx, chosen), vitals.reverting(tx, chosen)
    differing = vitals.differing_targets(tx, chosen)
    facts = [
        StreamFacts(
            name,
            partitions.get(name, ()),
            waiting.get(name),
            undelivered.get(name, ()),
            reverting.get(name, ()),
            missing_baseline(tx, name, settings),
            _stranded_samples(tx, name, settings, unjudged.get(name, ()), now if live else None),
            _missing_signal(tx, name, settings),
            differing.get(name),
        )
        for name, settings in chosen.items()
    ]
    return {each.name: judge(each, fleet, now) for each in facts}


def missing_baseline(
    tx: Transaction, stream: str, settings: StreamSettings
) -> HealthProblem | None:
    """Whether some of the stream's rules are blind for want of a baseline."""
    blind = [rule.name for rule in settings.built_rules if rule.needs_baseline]
    if not blind or (state := streams.find(tx, stream)) is None:
        return None
    for model in assignments.models_in_use(tx, state):
        fingerprint = state.fingerprint if model == state.model else None
        if (baseline := baseline_state(tx, stream, model, fingerprint)) != "current":
            text = (
                f"the baseline of {model} is {baseline}, so {', '.join(blind)} cannot fire; "
                f"run `drift-monitor calibrate FILE... --model {model}`"
            )
            return HealthProblem(Obstacle.NO_BASELINE, text, state.activated_at)
    return None


def baseline_state(
    tx: Transaction, stream: str, model: str, fingerprint: str | None
) -> BaselineState:
    """Stale means calibrated, but with other weights or settings than those last loaded."""
    catalogue = baselines.catalogue(tx, stream)
    if any(info.fingerprint == fingerprint for info in catalogue):
        return "current"
    if any(info.model == model for info in catalogue):
        return "stale" if fingerprint else "current"
    return "missing"


def _missing_signal(tx: Transaction, stream: str, settings: StreamSettings) -> HealthProblem | None:
    rules = blind_rules.expecting_every_window(settings)
    if not rules or (state := streams.find(tx, stream)) is None:
        return None
    last = vitals.last_scores(tx, stream, blind_rules.WINDOWS)
    if not (blind := blind_rules.blind(rules, last)):
        return None
    names = ", ".join(rule.name for rule in blind)
    wanted = ", ".join(dict.fromkeys(f"layer {r.layer}" if r.layer else r.signal for r in blind))
    text = (
        f"the windows of {state.model} have no value for {wanted}, so {names} cannot fire; "
        "run `drift-monitor check`"
    )
    return HealthProblem(Obstacle.NO_SIGNAL, text, state.activated_at)


def _stranded_samples(
    tx: Transaction,
    stream: str,
    settings: StreamSettings,
    unjudged: Iterable[coverage.UnjudgedSegment],
    now: datetime | None,
) -> HealthProblem | None:
    """A few stray segments are no problem in a stream whose other samples are judged."""
    min_samples = settings.window.policy.min_samples
    found = stranded(unjudged, min_samples, now)
    if not found or 2 * found.samples < coverage.samples_since(tx, stream, found.median_arrival):
        return None
    text = (
        "samples are not judged: they are spread over segments that never reach "
        f"window.min_samples ({min_samples}); if subfolders or keys are not cameras, sites or "
        "tenants, set records.segment to none"
    )
    return HealthProblem(Obstacle.NOTHING_JUDGED, text, found.since)
