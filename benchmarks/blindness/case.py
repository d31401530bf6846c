"""One way to go wrong, tried on real daemon processes with default timings."""

import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass

from monitor.config.root import load_config
from monitor.domain.errors import Unavailable
from monitor.health.facts import health_of
from monitor.store.database import Database
from tests.support.processes import wait_until
from tests.support.site import Site

LIMIT_SECONDS = 60
GREEN, HEALS = "stays green", "heals"
NO_DATABASE = "no database"


@dataclass(frozen=True)
class Way:
    """`steps` causes the fault, yields, and mends it. If the way heals, it yields the proof."""

    title: str
    expected: str  # GREEN, HEALS, or the cause that health must give
    steps: Callable
    later: tuple[str, ...] = ()  # causes that the expected one may turn into


WAYS = []


def way(title, expected, later=()):
    def register(steps):
        WAYS.append(Way(title, expected, steps, later))
        return steps

    return register


@dataclass(frozen=True)
class Outcome:
    result: str
    seconds: float | None = None
    text: str = ""
    recovery: float | None = None


class Case(ExitStack):
    """What a way works with. All that it starts ends with it."""

    def __init__(self, folder, kafka, postgres):
        super().__init__()
        self.kafka, self.postgres, self._folder = kafka, postgres, folder
        self.sites, self._database = [], None

    def site(self, top=None, **stream):
        folder = self._folder / str(len(self.sites))
        self.sites.append(self.enter_context(Site(folder, top, **stream)))
        return self.sites[-1]

    def start(self, site, **options):
        """Start a daemon, and wait until the stream is green."""
        daemon = site.start(**options)
        daemon.wait_for(lambda: self.verdict()[0] == "ok", "a green stream", interval=0.5)
        return daemon

    def repeat(self, action, seconds):
        """Call `action` in the background, until the function that is returned is called."""
        stopped = threading.Event()

        def loop():
            while not stopped.wait(seconds):
                action()

        def stop():
            stopped.set()
            thread.join()

        (thread := threading.Thread(target=loop)).start()
        self.callback(stop)
        return stop

    def get(self, route):
        return self.sites[-1].processes[-1].get(f"/api/v1/{route}").json()["items"]

    def samples(self):
        return self.get("status")[0]["samples"]

    def active_model(self):
        return self.get("status")[0]["active_model"]

    def verdict(self):
        """The state and the lasting problems by cause, read as `status` reads them."""
        config = load_config(self.sites[0].config)
        url = config.database.get_secret_value()
        self._database = self._database or self.enter_context(closing(Database(url)))
        try:
            with self._database.read() as tx:
                (health,) = health_of(tx, config.streams).values()
        except Unavailable as error:
            return "failing", {NO_DATABASE: str(error)}
        return health.state, {p.cause.value: p.text for p in health.problems if p.has_lasted}


def attempt(way, case):
    with case:
        steps = way.steps(case)
        has_healed = next(steps)
        outcome = _watch(case, has_healed)
        if outcome.result != way.expected or way.expected in (GREEN, HEALS):
            return outcome
        if complaint := _check_daemon(case, outcome.result, way.later):
            return Outcome(complaint)
        next(steps, None)
        mended = time.monotonic()
        try:
            wait_until(lambda: case.verdict()[0] == "ok", "green", 2 * LIMIT_SECONDS, 0.5)
        except TimeoutError:
            return Outcome("stays red once mended", text=str(case.verdict()))
        return Outcome(outcome.result, outcome.seconds, outcome.text, time.monotonic() - mended)


def _watch(case, has_healed):
    began, states = time.monotonic(), set()
    while (seconds := time.monotonic() - began) < LIMIT_SECONDS:
        state, problems = case.verdict()
        states.add(state)
        if problems:
            return Outcome(next(iter(problems)), seconds, next(iter(problems.values())))
        if has_healed and state == "ok" and has_healed():
            return Outcome(HEALS, seconds)
        time.sleep(1)
    return Outcome(GREEN if states == {"ok"} else "never red", text=str(case.verdict()))


def _check_daemon(case, cause, later):
    """Returns what is wrong with the daemon's own account of a failing stream, if anything."""
    if cause == "no_daemon":
        return None
    daemon = case.sites[-1].processes[-1]
    checks = {
        "/readyz passes": lambda: daemon.probe("/readyz") == 503,
        "would be restarted": lambda: daemon.probe("/healthz") == 200,
        "would leave the service": lambda: daemon.probe("/readyz?scope=replica") == 200,
    }
    if cause != NO_DATABASE:
        rules = {"stream-unhealthy", "baseline-missing", "target-differs"}
        checks["no metric"] = lambda: any(
            f'cause="{each}"' in daemon.get("/metrics").text for each in (cause, *later)
        )
        checks["no alert"] = lambda: rules & {a["rule"] for a in case.get("alerts?state=firing")}
    for complaint, check in checks.items():
        with suppress(TimeoutError):
            wait_until(check, complaint, timeout=15, interval=0.5)
            continue
        return complaint
    return None
