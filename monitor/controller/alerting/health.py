"""The controller's job of keeping each stream's health, and the built-in alert on it, current."""

from collections.abc import Mapping

from monitor.controller.alerting.alerts import Alerting
from monitor.domain.alerts import Builtin
from monitor.domain.health import Obstacle, StreamHealth
from monitor.health.facts import health_of
from monitor.health.judgement import describe
from monitor.runtime.clock import Clock
from monitor.runtime.lease import Leadership
from monitor.runtime.stream import Stream
from monitor.store import streams

_WITH_OWN_ALERT = (Obstacle.NO_BASELINE, Obstacle.TARGET_DIFFERS)


class HealthWatch:
    def __init__(self, watched: Mapping[str, Stream], clock: Clock) -> None:
        self._streams, self._clock = watched, clock
        self.verdicts: Mapping[str, StreamHealth] = {}
        self._leadership: Leadership | None = None
        self._stored: dict[str, str] = {}  # each alert's summary; empty if it does not fire

    def run(self, leadership: Leadership) -> None:
        if leadership != self._leadership:
            self._leadership, self._stored = leadership, {}
        with leadership.database.read() as tx:
            found = health_of(tx, {name: each.settings for name, each in self._streams.items()})
        # This daemon runs, so a verdict that none does only means that its own report is late.
        self.verdicts = {
            name: health
            for name, health in found.items()
            if all(problem.cause is not Obstacle.NO_DAEMON for problem in health.problems)
        }
        for name, health in self.verdicts.items():
            summary = alert_summary(health)
            if summary is not None and summary != self._stored.get(name):
                self._store(leadership, self._streams[name], summary)

    def _store(self, leadership: Leadership, stream: Stream, summary: str) -> None:
        with leadership.write() as tx:
            streams.lock(tx, stream.name)
            alerting = Alerting(tx, stream, self._clock())
            if summary:
                alerting.raise_builtin(Builtin.STREAM_UNHEALTHY, summary)
            else:
                alerting.clear_builtin(Builtin.STREAM_UNHEALTHY)
        self._stored[stream.name] = summary


def alert_summary(health: StreamHealth) -> str | None:
    """What the alert should say: nothing if it should not fire, None if it should stay as it is.

    A young problem neither fires nor resolves it, so that a restart does not pass for a cure.
    """
    problems = [each for each in health.problems if each.cause not in _WITH_OWN_ALERT]
    if not problems:
        return ""
    return describe(problems) if any(problem.has_lasted for problem in problems) else None
