"""The loop of one worker's thread."""

import time
from contextlib import closing

from monitor.daemon.replica import Reader, Replica
from monitor.domain.errors import ModelError
from monitor.runtime.retries import Retries
from monitor.telemetry.pulse import Pulse

_TICK_SECONDS = 0.2
_PROOF_SECONDS = 10
"""After a failure a worker claims and seeks, which succeeds even if the next record fails again.

So it has recovered only once it says so itself or, if it has nothing to read, after this long.
"""


def keep_reading(replica: Replica, reader: Reader, pulse: Pulse) -> None:
    retries = Retries(f"worker {pulse.name}", replica.metrics)
    lease_seconds = replica.lease.length.total_seconds()
    patience, able_at, unproven_until = 2 * lease_seconds, time.monotonic(), 0.0
    with closing(reader), pulse.turn():
        while not replica.stopping.wait(min(retries.wait, _TICK_SECONDS)):
            pulse.beat()
            if not retries.wait:
                retries.attempt(reader.step)
                if retries.problem:
                    unproven_until = time.monotonic() + retries.wait + _PROOF_SECONDS
                if retries.problem or time.monotonic() > unproven_until:
                    pulse.note(retries.problem)
            if not isinstance(retries.error, ModelError):
                patience, able_at = 2 * lease_seconds, time.monotonic()
            elif time.monotonic() - able_at > patience:
                # By now the controller would have taken up new weights. The others may lack
                # the model too, so each further try comes later.
                replica.step_aside(pulse.name)
                patience, able_at = 2 * patience, time.monotonic()
