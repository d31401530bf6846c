"""The controller's jobs, which the replica that holds the lease runs, and those for tasks."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from threading import Event
from typing import Any, NamedTuple

from monitor.config.root import Config
from monitor.controller.alerting.diagnoses import Diagnoses
from monitor.controller.alerting.estimates import Estimates
from monitor.controller.alerting.evaluator import evaluate_health, evaluate_windows
from monitor.controller.alerting.health import HealthWatch
from monitor.controller.alerting.labels import join_labels
from monitor.controller.alerting.segments import watch_segments
from monitor.controller.choosing.lapses import Lapses
from monitor.controller.choosing.selector import Selector
from monitor.controller.choosing.trials import advance_trials
from monitor.controller.notifying.dispatcher import Dispatcher, remind
from monitor.controller.notifying.groups import Grouper
from monitor.controller.swapping.edits import take_up_edits
from monitor.controller.swapping.servers import ServerWatch
from monitor.controller.swapping.strays import release_strays
from monitor.controller.swapping.swapper import Swapper
from monitor.controller.tasks.runner import Claims, TaskRunner
from monitor.controller.upkeep.calibration import calibrate_from_reference
from monitor.controller.upkeep.retention import apply_retention
from monitor.domain.messages import notifier_destination, publish_destination
from monitor.domain.tasks import COMPARISONS, Purpose
from monitor.examples.kept import keep_examples
from monitor.runtime.clock import Clock, utc_now
from monitor.runtime.lease import Leadership
from monitor.runtime.ports import Publisher, Receiver
from monitor.runtime.stream import Stream
from monitor.telemetry.metrics import Metrics
from monitor.telemetry.pulse import waiting_for

_TARGET_POLL_SECONDS = 0.2
_SERVERS_SECONDS = 15
_REST = 9  # times the processor time that was spent in vain

Step = Callable[[Any], bool | None]
"""Some of a job's work, given the `Leadership`. It returns True to be called again at once."""


@dataclass(frozen=True)
class Setup:
    """All that one reading of the config gives."""

    config: Config
    streams: Mapping[str, Stream]
    receivers: Mapping[str, Receiver]
    publishers: Mapping[str, Publisher]  # by stream

    @property
    def destinations(self) -> list[str]:
        notifiers = map(notifier_destination, self.receivers)
        return [*notifiers, *map(publish_destination, self.publishers)]

    def close(self) -> None:
        targets = [stream.target for stream in self.streams.values() if stream.target]
        for adapters in (self.receivers.values(), self.publishers.values(), targets):
            for adapter in adapters:
                adapter.close()


class Job(NamedTuple):
    name: str
    seconds: float
    run: Step
    delay: float = 0
    stream: str | None = None  # whose health depends on it; None for every stream's
    rests: bool = False  # whether it slows down while nothing happens in that stream
    shared: bool = False  # whether every replica runs it; all but the controller are given None


class StreamController:
    def __init__(
        self,
        stream: Stream,
        publisher: Publisher | None,
        claims: Claims,
        metrics: Metrics,
        clock: Clock,
    ) -> None:
        self._stream, self._clock = stream, clock
        self.diagnose = Diagnoses(stream).run
        self._stage = partial(metrics.stage.labels, stream.name)
        self.servers = ServerWatch(stream, publisher, clock)
        self._swapper = Swapper(stream, self.servers.published_generation, clock)
        self._selector, self._lapses = Selector(stream, clock), Lapses(stream, clock)
        self._estimates = Estimates(clock)
        # Estimates have a runner of their own, since rules wait for them and adaptation is slow.
        self._comparer, self._estimator = (
            TaskRunner(f"{work} {stream.name}", stream, purposes, claims, metrics, clock)
            for work, purposes in (("compare", COMPARISONS), ("estimate", [Purpose.ESTIMATE]))
        )
        self._decide_at = 0.0
        self._uncalibrated = list(stream.scorers.zoo.entries)

    def jobs(self) -> Iterator[Job]:
        name = self._stream.name
        job = partial(Job, stream=name, rests=True)
        yield job(f"diagnose {name}", 0.25, self.diagnose)
        yield job(f"evaluate {name}", 0.25, self.evaluate)
        yield job(f"decide {name}", 0.25, self._decide_sparingly)
        # A job of its own, so that an operator's swap never waits for a model to be calibrated.
        yield job(f"swap {name}", 0.25, self.apply)
        if self._stream.settings.swap.publish or self._stream.target:
            yield Job(f"servers {name}", _SERVERS_SECONDS, self.servers.run, stream=name)
        yield job(f"sample {name}", 0.5, self.estimate)
        for runner in (self._comparer, self._estimator):
            yield job(runner.name, 0.25, runner.run, shared=True)
        yield job(f"strays {name}", 10, self._release_strays)
        if self._stream.settings.keep_examples:
            yield job(f"examples {name}", 2, self.keep_examples)
        # Rules on the stream as a whole count their readings, so those keep their pace.
        counted = any(rule.watches_health for rule in self._stream.settings.built_rules)
        # Workers get time to read first, or a restart would look like a stream without data.
        yield job(f"health {name}", 5, self.watch_health, delay=10, rests=not counted)

    def evaluate(self, leadership: Leadership) -> bool:
        if self._timed(
            "evaluate", lambda: evaluate_windows(leadership, self._stream, self._clock())
        ):
            return True
        return self._timed("labels", lambda: join_labels(leadership, self._stream, self._clock()))

    def estimate(self, leadership: Leadership, *, until_idle: bool = False) -> bool:
        return self._estimates.run(leadership, self._stream, until_idle=until_idle)

    def keep_examples(self, leadership: Leadership) -> bool:
        return keep_examples(leadership, self._stream, self._clock())

    def watch_health(self, leadership: Leadership) -> None:
        evaluate_health(leadership, self._stream, self._clock())

    def decide(self, leadership: Leadership) -> bool:
        """Returns whether there may be more to decide."""
        stream = self._stream
        take_up_edits(leadership, stream, self._clock())
        if self._uncalibrated:
            calibrate_from_reference(
                leadership.database, stream, self._uncalibrated[-1], self._clock()
            )
            self._uncalibrated.pop()
            return True
        return (
            self._lapses.run(leadership)
            or advance_trials(leadership, stream, self._clock())
            or self._selector.run(leadership)
        )

    def apply(self, leadership: Leadership) -> bool:
        target = self._stream.settings.swap.target
        with waiting_for("a swap", target.timeout if target else timedelta(0)):
            applying = self._swapper.run(leadership)
        if applying and self._stream.target:
            time.sleep(_TARGET_POLL_SECONDS)
        return applying

    def last_steps(self) -> list[Step]:
        """Repeated in turn, these make every decision that the stored windows lead to."""
        estimating = (partial(self.estimate, until_idle=True), self._estimator.run)
        swapping = (self.apply, self.decide, self.apply, self._comparer.run)
        return [
            self.evaluate,
            partial(_first_with_work, estimating),
            self.diagnose,
            self._release_strays,
            partial(_first_with_work, swapping),
            self.keep_examples,
            self.watch_health,
        ]

    def _decide_sparingly(self, leadership: Leadership) -> bool:
        """Finding nothing to do is dear while thousands of segments fire, so a rest follows it."""
        if time.monotonic() < self._decide_at:
            return False
        started = time.thread_time()
        if not (worked := self.decide(leadership)):
            self._decide_at = time.monotonic() + _REST * (time.thread_time() - started)
        return worked

    def _release_strays(self, leadership: Leadership) -> None:
        release_strays(leadership, self._stream, self._clock())

    def _timed(self, stage: str, work: Callable[[], bool]) -> bool:
        """Idle turns are not timed, or they would drown the others."""
        started = time.monotonic()
        if worked := work():
            self._stage(stage).observe(time.monotonic() - started)
        return worked


def _first_with_work(steps: Iterable[Step], leadership: Leadership) -> bool:
    return any(step(leadership) for step in steps)


class Controller:
    def __init__(
        self, setup: Setup, claims: Claims, metrics: Metrics, clock: Clock = utc_now
    ) -> None:
        self._setup, self._clock = setup, clock
        self.streams = {
            name: StreamController(stream, setup.publishers.get(name), claims, metrics, clock)
            for name, stream in setup.streams.items()
        }
        self.health = HealthWatch(setup.streams, clock)
        self._dispatchers = [
            *(
                Dispatcher(publish_destination(stream), publisher.publish, metrics, clock)
                for stream, publisher in setup.publishers.items()
            ),
            *(self._notifying(name, metrics) for name in setup.receivers),
        ]

    def jobs(self) -> Iterator[Job]:
        for stream in self.streams.values():
            yield from stream.jobs()
        for dispatcher in self._dispatchers:
            yield Job(dispatcher.destination, 0.5, dispatcher.run, rests=True)
        yield Job("judge health", 2, self.health.run)
        for name, settings in self._setup.config.notifiers.items():
            if settings.type == "alertmanager":  # no other receiver forgets an alert
                yield Job(f"remind {name}", 60, partial(self._remind, name))
        yield Job("segments", 2, self._watch_segments)
        yield Job("retention", 300, self._retain, delay=5)

    def settle(self, leadership: Leadership, stopping: Event) -> None:
        """Decide, and try each delivery. What cannot be delivered stays in the outbox."""
        steps = [step for stream in self.streams.values() for step in stream.last_steps()]
        steps.append(self._watch_segments)
        for step in (*steps, *(dispatcher.run for dispatcher in self._dispatchers), self._retain):
            while not stopping.is_set() and step(leadership):
                pass

    def _notifying(self, name: str, metrics: Metrics) -> Dispatcher:
        destination, setup = notifier_destination(name), self._setup
        grouper = Grouper(destination, setup.config.notifiers[name].grouping)
        return Dispatcher(destination, setup.receivers[name].send, metrics, self._clock, grouper)

    def _watch_segments(self, leadership: Leadership) -> bool:
        max_age = self._setup.config.retention.segments
        return watch_segments(leadership, self._setup.streams, max_age, self._clock())

    def _retain(self, leadership: Leadership) -> bool:
        return apply_retention(leadership, self._setup.config, self._clock())

    def _remind(self, name: str, leadership: Leadership) -> None:
        setup = self._setup
        settings = setup.config.notifiers[name]
        remind(leadership, setup.receivers[name], settings, setup.streams.values(), self._clock())
