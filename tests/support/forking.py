"""Real `drift-monitor` processes that start at once, forked from one that has imported torch."""

import multiprocessing
import os
import signal
import sys

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload(
    [
        "monitor.cli",
        "monitor.daemon.once",
        "monitor.daemon.process",
        "monitor.demo.nets",
        "monitor.models.estimators",
        "monitor.models.zoo",
        "monitor.sources.kafka.source",
        "psycopg",
    ]
)


class Forked:
    """The part of `subprocess.Popen` that tests use. `prepare` runs in the child first."""

    def __init__(self, arguments, log, env, prepare=None):
        self._process = _CONTEXT.Process(target=_main, args=(arguments, log, env, prepare))
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise TimeoutError(f"process {self.pid} still runs after {timeout} s")
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def _main(arguments, log, env, prepare):
    from monitor.cli import main

    descriptor = os.open(log, os.O_WRONLY | os.O_APPEND)
    os.dup2(descriptor, 1)
    os.dup2(descriptor, 2)
    os.environ.update(env)
    sys.argv = ["drift-monitor", *arguments]
    if prepare:
        prepare()
    main()
