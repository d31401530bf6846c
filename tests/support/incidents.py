"""A site whose camera went dark, the API in front of it, and a person who knows the true labels."""

from contextlib import closing, contextmanager
from datetime import timedelta

import numpy as np
from prometheus_client import CollectorRegistry

from monitor.api.context import ApiContext
from monitor.config.root import load_config
from monitor.daemon.assembly import open_stream
from monitor.domain.windows import SampleAddress
from monitor.health.pulses import Health
from monitor.store.upkeep.migrate import open_database
from tests.support.history import client_of
from tests.support.records import npy
from tests.support.site import images

ADVISED = {"mode": "recommend", "cooldown": "0s"}


class Cameras:
    """Sends records without ids or labels, and remembers what was in them."""

    def __init__(self, site):
        self.site, self.sent = site, []

    def send(self, shift, records=1, segment="till", *, share=1.0):
        """A record fills a window. Its first samples, `share` of them, are shifted."""
        for _ in range(records):
            seed = len(self.sent)
            clean, shifted = images(seed=seed), images(shift, seed=seed)
            kinds = np.where(np.arange(len(clean)) < share * len(clean), shift, "clean")
            inputs = np.where((kinds == shift)[:, None, None, None], shifted.inputs, clean.inputs)
            path = self.site.put(npy(inputs), segment=segment)
            self.sent.append((path, inputs, clean.labels, kinds))

    def _of(self, id, column):
        address = SampleAddress.of(id)
        return self.sent[address.offset][column][address.row]

    def pixels(self, id):
        return self._of(id, 1)

    def label(self, id):
        return int(self._of(id, 2))

    def shift(self, id):
        return self._of(id, 3)


@contextmanager
def context_of_site(site):
    """What the daemon would give the API, without its threads."""
    config = load_config(site.config)
    with closing(open_database(config.database.get_secret_value())) as database:
        stream = open_stream(config, database, "cameras")
        health, entries = Health(timedelta(minutes=5)), stream.scorers.zoo.entries
        yield ApiContext(
            database,
            lambda: config,
            lambda _: entries,
            health,
            CollectorRegistry(),
            lambda _: stream,
        )


class Api:
    def __init__(self, client):
        self.client = client

    def get(self, path, **query):
        answer = self.client.get(f"/api/v1/{path}", params=query)
        assert answer.status_code == 200, answer.text
        return answer.json()

    def label(self, labels):
        body = {"labels": {id: [label] for id, label in labels.items()}}
        return self.client.post("/api/v1/labels", json=body)


@contextmanager
def api_of(site):
    with context_of_site(site) as context, client_of(context) as client:
        yield Api(client)


def alert_id(site, rule="high-drift"):
    return next(each["id"] for each in reversed(site.json("alerts")) if each["rule"] == rule)
