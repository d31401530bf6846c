"""Running the controller's jobs, and every replica's chores, on APScheduler. Each has a pulse."""

import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, timedelta
from functools import partial
from threading import Event, Lock

import structlog
from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from monitor.controller.jobs import Job
from monitor.daemon.resources import release_compute_threads
from monitor.daemon.wakefulness import Alertness, Wakefulness
from monitor.health.pulses import Health
from monitor.runtime.clock import utc_now
from monitor.runtime.lease import Lease
from monitor.runtime.retries import Retries
from monitor.telemetry.metrics import Metrics
from monitor.telemetry.pulse import Pulse

RENEWALS_PER_LEASE = 5

_THREADS = 4096  # started only as needed; each job takes at most one, so none waits for another
_LOOK = "wake jobs"
_LOOK_SECONDS = 0.2
_IDLE_LOOK_SECONDS = 1
_HAND_OVER_SECONDS = 2

log = structlog.get_logger()


class Scheduler:
    def __init__(self, metrics: Metrics, health: Health, stopping: Event) -> None:
        self._metrics, self._health, self._stopping = metrics, health, stopping
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(_THREADS)},
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 1},
        )
        self._jobs: dict[str, Job] = {}
        self._leases: dict[str, frozenset[Lease]] = {}  # by the chore that renews them
        self._running: dict[str, Job] = {}
        self._wakefulness = Wakefulness()
        self._intervals: dict[str, float] = {}  # of the jobs whose pace has been changed
        self._hung: set[str] = set()  # the jobs that the lease has been given up for
        self._rescheduling = Lock()
        self._scheduler.start()

    def keep_renewed(self, lease: Lease, together: str | None = None) -> None:
        """Try for the lease now, and from then on keep it or keep trying.

        Leases with the same `together` share a chore of that name, and its transaction.
        """
        lease.renew()
        seconds = lease.length.total_seconds() / RENEWALS_PER_LEASE
        name = f"lease {together or lease.name}"
        group = self._leases[name] = self._leases.get(name, frozenset()) | {lease}
        self.repeat(name, partial(Lease.renew_together, group), seconds)

    def repeat(self, name: str, chore: Callable[[], None], seconds: float) -> None:
        """For what every replica does, with or without the lease."""
        pulse, retries = self._health.watch(name), Retries(name, self._metrics)

        def run() -> None:
            with pulse.turn(next_in=seconds):
                retries.attempt(chore)
                pulse.note(retries.problem)

        pulse.beat(next_in=seconds)
        self._scheduler.add_job(run, "interval", id=name, seconds=seconds, replace_existing=True)

    def hasten(self, name: str) -> None:
        """Run a chore or a job now, unless it is running."""
        with suppress(JobLookupError):  # the scheduler has shut down
            self._scheduler.modify_job(name, next_run_time=utc_now())

    def schedule(self, lease: Lease, jobs: Iterable[Job]) -> None:
        """Replace the jobs. One that is running ends before its namesake starts."""
        with self._rescheduling:
            previous, self._jobs = self._jobs, {job.name: job for job in jobs}
            for name in previous.keys() - self._jobs.keys():
                self._scheduler.remove_job(name)
                self._health.forget(name)
            for job in self._jobs.values():
                self._add(lease, job)
            self._wakefulness, self._intervals = Wakefulness(), {}
            self.repeat(_LOOK, partial(self._pace, lease), _LOOK_SECONDS)
        self.repeat("hand over", partial(self._hand_over, lease), _HAND_OVER_SECONDS)

    def has_outdated_runs(self) -> bool:
        """Whether a job from before the last `schedule` is still running."""
        return any(job is not self._jobs.get(job.name) for job in list(self._running.values()))

    def stop(self, patience: float) -> bool:
        """Returns whether every job ended in time. Any job is safe to abandon."""
        self._scheduler.shutdown(wait=False)
        deadline = time.monotonic() + patience
        while self._running and time.monotonic() < deadline:
            time.sleep(0.02)
        return not self._running

    def _add(self, lease: Lease, job: Job) -> None:
        pulse = self._health.watch(job.name, stream=job.stream)
        if job.name not in self._running:
            pulse.beat(next_in=job.delay)
        self._scheduler.add_job(
            self._run,
            "interval",
            [lease, job, pulse, Retries(job.name, self._metrics)],
            id=job.name,
            seconds=job.seconds,
            next_run_time=utc_now() + timedelta(seconds=job.delay),
            replace_existing=True,
        )

    def _pace(self, lease: Lease) -> None:
        """Slow down the jobs of streams in which nothing happens, and start the others' again."""
        found = self._wakefulness.look(lease)
        with self._rescheduling, suppress(JobLookupError):
            for name, job in self._jobs.items():
                seconds = found.get(job.stream, Alertness.ASLEEP).interval(job)
                if self._set_interval(name, job.seconds, seconds):
                    self.hasten(name)
            self._set_interval(_LOOK, _LOOK_SECONDS, _LOOK_SECONDS if found else _IDLE_LOOK_SECONDS)

    def _set_interval(self, name: str, at_first: float, seconds: float) -> bool:
        """Returns whether it is shorter than before."""
        if seconds != (before := self._intervals.get(name, at_first)):
            self._intervals[name] = seconds
            # This keeps the next run, which `reschedule_job` would put off.
            self._scheduler.modify_job(name, trigger=IntervalTrigger(seconds=seconds, timezone=UTC))
        return seconds < before

    def _hand_over(self, lease: Lease) -> None:
        """Let another replica try a job that hangs here. Once is enough: it may hang there too."""
        hung = self._jobs.keys() & self._health.hung()
        self._hung &= hung
        if hung - self._hung and self._health.peers and lease.leadership():
            log.warning("giving up the controller's lease", hung=sorted(hung))
            self._hung = hung
            lease.release(rest=lease.length.total_seconds() / 2)

    def _run(self, lease: Lease, job: Job, pulse: Pulse, retries: Retries) -> None:
        self._running[job.name] = job
        try:
            with pulse.turn(next_in=Alertness.ASLEEP.interval(job)):
                while self._may_run(job) and self._step(lease, job, pulse, retries):
                    pulse.beat()
        finally:
            del self._running[job.name]
            release_compute_threads()

    def _step(self, lease: Lease, job: Job, pulse: Pulse, retries: Retries) -> bool:
        """Returns whether to go on. A job that failed does, or a rare one would stay failing."""
        if (leadership := lease.leadership()) is None and not job.shared:
            pulse.note(None)
            return False
        if retries.wait:
            self._stopping.wait(min(retries.wait, _LOOK_SECONDS))
            return True
        if worked := retries.attempt(partial(job.run, leadership)):
            self._wakefulness.wake(job.stream)
        pulse.note(retries.problem)
        return worked or bool(retries.wait)

    def _may_run(self, job: Job) -> bool:
        return self._jobs.get(job.name) is job and not self._stopping.is_set()
