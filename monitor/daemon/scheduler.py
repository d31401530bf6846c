"""Running the controller's jobs, and the renewal of leases, on APScheduler."""

import time
from collections.abc import Callable, Iterable
from datetime import UTC, timedelta
from functools import partial
from threading import Event

from apscheduler.executors.pool import ThreadPoolExecutor
from apscheduler.schedulers.background import BackgroundScheduler

from monitor.controller.jobs import Job
from monitor.daemon.resources import release_compute_threads
from monitor.runtime.clock import utc_now
from monitor.runtime.lease import Lease
from monitor.runtime.retries import Retries
from monitor.telemetry.metrics import Metrics

_THREADS = 256  # started only as needed; each job takes at most one, so none waits for another
_RENEWALS_PER_LENGTH = 5


class Scheduler:
    def __init__(self, metrics: Metrics, stopping: Event) -> None:
        self._metrics, self._stopping = metrics, stopping
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": ThreadPoolExecutor(_THREADS)},
            job_defaults={"misfire_grace_time": None, "coalesce": True, "max_instances": 1},
        )
        self._jobs: dict[str, Job] = {}
        self._running: dict[str, Job] = {}
        self._scheduler.start()

    def keep_renewed(self, lease: Lease) -> None:
        """Try for the lease now, and from then on keep it or keep trying."""
        lease.renew()
        retries = Retries(f"lease {lease.name}", self._metrics)
        seconds = lease.length.total_seconds() / _RENEWALS_PER_LENGTH
        self._scheduler.add_job(
            retries.attempt,
            "interval",
            [lease.renew],
            id=f"lease {lease.name}",
            seconds=seconds,
            replace_existing=True,
        )

    def repeat(self, chore: Callable[[], None], seconds: float) -> None:
        """For what every replica does, with or without the lease."""
        self._scheduler.add_job(chore, "interval", seconds=seconds)

    def schedule(self, lease: Lease, jobs: Iterable[Job]) -> None:
        """Replace the jobs. One that is running ends before its namesake starts."""
        previous, self._jobs = self._jobs, {job.name: job for job in jobs}
        for name in previous.keys() - self._jobs.keys():
            self._scheduler.remove_job(name)
        for job in self._jobs.values():
            self._scheduler.add_job(
                self._run,
                "interval",
                [lease, job, Retries(job.name, self._metrics)],
                id=job.name,
                seconds=job.seconds,
                next_run_time=utc_now() + timedelta(seconds=job.delay),
                replace_existing=True,
            )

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

    def _run(self, lease: Lease, job: Job, retries: Retries) -> None:
        self._running[job.name] = job
        try:
            while self._may_run(job) and not retries.wait and (leadership := lease.leadership()):
                if not retries.attempt(partial(job.run, leadership)):
                    break
        finally:
            del self._running[job.name]
            release_compute_threads()

    def _may_run(self, job: Job) -> bool:
        return self._jobs.get(job.name) is job and not self._stopping.is_set()
