"""Turning signals into requests that the main loop acts on."""

import signal
from threading import Event, Thread
from types import FrameType


class Signals:
    """Create it first, so that a signal during a slow start is not fatal."""

    def __init__(self) -> None:
        self.stop, self.reload = Event(), Event()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._handle)

    def _handle(self, number: int, _: FrameType | None) -> None:
        if number == signal.SIGINT and self.stop.is_set():
            raise KeyboardInterrupt  # a second Ctrl-C does not wait
        # `set` takes a lock that the interrupted main thread may be holding.
        Thread(target=(self.reload if number == signal.SIGHUP else self.stop).set).start()
