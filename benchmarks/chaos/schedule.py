"""The faults, and the traffic between them."""

import random
import signal
import time
from collections import Counter

from benchmarks.chaos.cluster import HOSTS, LEASE_SECONDS, SESSION_SECONDS
from benchmarks.chaos.outside import SEGMENTS
from tests.support.processes import wait_until

FULL = {
    "kill": 50,
    "freeze_controller": 2,
    "freeze_worker": 2,
    "failover": 3,
    "restart_broker": 1,
    "restart_database": 2,
    "add_partition": 1,
    "hang_receiver": 2,
    "hang_target": 2,
}
SHORT = dict.fromkeys(FULL, 1) | {"kill": 3}

_BURST = 40
_FITS = {"clean": "day", "night": "night"}


class Schedule:
    def __init__(self, cluster, kafka, postgres, topic, producer, receiver, target, seed):
        self._cluster, self._kafka, self._postgres, self._topic = cluster, kafka, postgres, topic
        self._producer, self._receiver, self._target = producer, receiver, target
        self._rng, self._shifts = random.Random(seed), dict.fromkeys(SEGMENTS, "night")
        self.made, self.failovers = Counter(), []

    def run(self, counts, report=lambda fault: None):
        faults = [name for name, count in counts.items() for _ in range(count)]
        self._rng.shuffle(faults)
        self._cluster.revive()
        for fault in faults:
            self._get_busy()
            getattr(self, fault)()
            self._cluster.revive()
            self.made[fault] += 1
            report(fault)

    def kill(self):
        """The controller is the likeliest victim."""
        cluster = self._cluster
        victim = cluster.controller() if self._rng.random() < 0.5 else self._rng.choice(HOSTS)
        time.sleep(self._rng.uniform(0, 0.3))
        while True:
            self._producer.send(self._shifts, 5)
            cluster.replicas[victim].kill()
            if self._backlog():
                return
            cluster.revive()  # that kill does not count
            self._get_busy()

    def freeze_controller(self):
        time.sleep(self._rng.uniform(0, 0.3))
        self._freeze(self._cluster.controller())

    def freeze_worker(self):
        """In the middle of a record, so that it wakes with work that another has done since."""
        zoos = {host: site.manifest.parent for host, site in self._cluster.sites.items()}

        def holding():
            self._producer.send(self._shifts, 2)
            return [host for host, zoo in zoos.items() if (zoo / "holding").exists()]

        def let_go():
            for zoo in zoos.values():
                (zoo / "hold").unlink()

        for zoo in zoos.values():
            (zoo / "holding").unlink(missing_ok=True)
            (zoo / "hold").touch()
        self._freeze(self._rng.choice(wait_until(holding, "a busy worker", 180, 0.3)), let_go)

    def _freeze(self, host, then=lambda: None):
        """Past the consumer's and the lease's time-outs, and until the others have read on."""
        replica = self._cluster.replicas[host]
        replica.signal(signal.SIGSTOP)
        then()
        time.sleep(max(LEASE_SECONDS, SESSION_SECONDS) + 1)
        wait_until(lambda: self._backlog() <= 0, "the others to take over", 180, 0.2)
        replica.signal(signal.SIGCONT)
        time.sleep(1)

    def failover(self):
        """Time from the controller's death to the next decision, with nobody restarting it."""
        cluster = self._cluster
        self._calm_down()
        cluster.replicas[cluster.controller()].kill()
        died = time.monotonic()
        last = cluster.ask("SELECT coalesce(max(id), 0) FROM swaps")
        cluster.ask("UPDATE streams SET selection_requested = true RETURNING 1")
        cluster.wait(f"SELECT 1 FROM swaps WHERE id > {last}", "a decision")
        self.failovers.append(time.monotonic() - died)

    def restart_broker(self):
        self._producer.close()
        self._kafka.stop()
        time.sleep(2)
        self._kafka.start()

    def restart_database(self):
        self._postgres.stop()
        time.sleep(2)
        self._postgres.start()

    def add_partition(self):
        self._producer.close()
        self._producer.partitions += 1
        with self._kafka.admin() as admin:
            admin.create_partitions({self._topic: self._producer.partitions})

    def hang_receiver(self):
        self._hang(self._receiver)

    def hang_target(self):
        self._hang(self._target)

    def _hang(self, peer):
        """Shift the inputs, so that the peer is called, and leave that call unanswered."""
        calls = len(peer.requests)
        peer.answering.clear()
        while len(peer.requests) == calls:
            self._get_busy()
        time.sleep(4)
        peer.answering.set()

    def _get_busy(self):
        """Shift the segments that have adapted, and return once a backlog is being read."""
        cluster = self._cluster
        wait_until(lambda: self._backlog() < _BURST, "the backlog to shrink", 180, 0.1)
        models = cluster.calm_models
        adapted = [name for name in SEGMENTS if models.get(name) == _FITS[self._shifts[name]]]
        for name in adapted:
            if self._rng.random() < 0.5 if cluster.per_segment else len(adapted) == len(SEGMENTS):
                self._shifts[name] = "clean" if self._shifts[name] == "night" else "night"
        self._producer.send(self._shifts, _BURST)
        before = cluster.records
        wait_until(lambda: cluster.records > before or not self._backlog(), "progress", 180, 0.05)
        self._producer.send(self._shifts, _BURST // 2)

    def _calm_down(self):
        wait_until(lambda: self._backlog() <= 0, "the backlog to clear", 180, 0.2)
        for replica in self._cluster.replicas.values():
            replica.wait_for(lambda r=replica: r.probe("/readyz") == 200, "readiness")
        busy = "SELECT FROM swaps WHERE phase = 'applying'"
        self._cluster.wait(f"SELECT NOT EXISTS ({busy})", "the swap to be applied")

    def _backlog(self):
        return len(self._producer.ledger) - self._cluster.records
