"""What surrounds the replicas and keeps its own books: a producer, a receiver and a target."""

import random
import threading
from contextlib import suppress

from kafka import KafkaProducer
from kafka.errors import KafkaError

from tests.support.http_stub import HttpStub
from tests.support.records import npy
from tests.support.site import images

SEGMENTS = ("dock", "gate", "yard")


class Producer:
    """`ledger` has the samples at each (partition, offset), and 0 for a bad record."""

    def __init__(self, servers, topic, seed):
        self.ledger, self.partitions = {}, 3
        self._servers, self._topic, self._rng = servers, topic, random.Random(seed)
        self._producer = None

    def send(self, shifts, records):
        """`shifts` has each segment's."""
        self._producer = self._producer or KafkaProducer(bootstrap_servers=self._servers)
        rng, sent = self._rng, []
        for _ in range(records):
            samples = 0 if rng.random() < 0.03 else rng.randint(8, 72)
            segment, seed = rng.choice(SEGMENTS), rng.randrange(2**32)
            value = npy(images(shifts[segment], samples, seed).inputs) if samples else b"junk"
            headers = [("segment", segment.encode())]
            partition = rng.randrange(self.partitions)
            future = self._producer.send(self._topic, value, headers=headers, partition=partition)
            sent.append((future, samples))
        for future, samples in sent:
            where = future.get(timeout=120)
            self.ledger[where.partition, where.offset] = samples

    def close(self):
        """The next `send` connects afresh."""
        if self._producer:
            with suppress(KafkaError):
                self._producer.close()
        self._producer = None


class Peer(HttpStub):
    """Acts on each request at once, and while it hangs does not answer."""

    def __init__(self):
        super().__init__(self._answer)
        self.answering = threading.Event()
        self.answering.set()

    def _answer(self, request):
        self.answering.wait(60)
        return (200,)

    def bodies(self):
        return [request.json() for request in self.requests]
