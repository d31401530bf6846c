"""Reading what the judgement of health needs. Any machine with the database can."""

from collections.abc import Mapping
from typing import Literal

from monitor.config.stream.settings import StreamSettings
from monitor.domain.health import HealthProblem, Obstacle, StreamHealth
from monitor.health.judgement import Fleet, StreamFacts, judge
from monitor.runtime.lease import CONTROLLER
from monitor.store import baselines, leases, replicas, streams
from monitor.store.database import Transaction, database_time
from monitor.store.health import vitals

BaselineState = Literal["current", "stale", "missing"]


def health_of(tx: Transaction, chosen: Mapping[str, StreamSettings]) -> dict[str, StreamHealth]:
    controller = leases.holder(tx, CONTROLLER)
    ended = None if controller else leases.expiry(tx, CONTROLLER)
    live = replicas.live(tx)
    fleet = Fleet(live, controller, ended, None if live else replicas.last_vanished(tx))
    partitions, windows = vitals.of_partitions(tx, chosen), vitals.of_windows(tx, chosen)
    undelivered, reverting = vitals.undelivered(tx, chosen), vitals.reverting(tx, chosen)
    facts = [
        StreamFacts(
            name,
            settings.window.max_age,
            partitions.get(name, ()),
            windows.get(name, vitals.WindowVitals()),
            undelivered.get(name, ()),
            reverting.get(name, ()),
            missing_baseline(tx, name, settings),
        )
        for name, settings in chosen.items()
    ]
    now = database_time(tx)
    return {each.name: judge(each, fleet, now) for each in facts}


def missing_baseline(
    tx: Transaction, stream: str, settings: StreamSettings
) -> HealthProblem | None:
    """Whether some of the stream's rules are blind for want of a baseline."""
    blind = [rule.name for rule in settings.built_rules if rule.needs_baseline]
    if not blind or (state := streams.find(tx, stream)) is None:
        return None
    if (baseline := baseline_state(tx, stream, state.model, state.fingerprint)) == "current":
        return None
    text = (
        f"the baseline of {state.model} is {baseline}, so {', '.join(blind)} cannot fire; "
        f"run `drift-monitor calibrate FILE... --model {state.model}`"
    )
    return HealthProblem(Obstacle.NO_BASELINE, text, state.activated_at)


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
