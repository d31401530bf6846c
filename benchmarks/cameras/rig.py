"""One model with its fine-tuned specialists, and daemons that watch cameras with them."""

import socket
import time
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import psycopg
import safetensors.torch
import yaml
from kafka import KafkaProducer

from benchmarks.common import networks, training, zoo
from benchmarks.common.corruptions import corrupt
from benchmarks.pipeline import cpu_seconds
from tests.support.http_stub import HttpStub
from tests.support.records import npy
from tests.support.site import Site

WINDOW = 64
HOME = "resnet"
RECIPES = {HOME: zoo.RECIPES[HOME]} | {
    f"resnet-{kind}": zoo.Recipe("resnet", 2, HOME, (kind,))
    for kind in ("dark", "fog", "blur", "noise")
}
CLEAN = ("dark", 0)  # a condition is a corruption, and the strengths that it has equally often

# Tasks are removed once they are done, so the database keeps a list of them.
_WITNESS = """
CREATE TABLE seen_tasks (purpose text, urgent bool);
CREATE FUNCTION see_task() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO seen_tasks VALUES (NEW.purpose, NEW.urgent);
    RETURN NULL;
END $$;
CREATE TRIGGER see AFTER INSERT ON tasks FOR EACH ROW EXECUTE FUNCTION see_task();
"""
_JUDGED = """SELECT (SELECT sum(records) FROM partitions) = %s
    AND NOT EXISTS (SELECT FROM windows WHERE NOT evaluated)"""
_BUSY = """SELECT EXISTS (SELECT FROM tasks WHERE purpose != 'estimate')
    OR EXISTS (SELECT FROM swaps WHERE phase = 'applying')"""


class Catalogue:
    """The test images under each condition, and which of them each model gets right."""

    def __init__(self, data):
        self.data, self.labels = data, data.test.labels
        self.entries = {name: zoo.entry(data, name, recipe) for name, recipe in RECIPES.items()}
        self._inputs, self._right = {}, {}

    def inputs(self, condition):
        if condition not in self._inputs:
            kind, *strengths = condition
            parts = zip(
                np.array_split(self.data.test.inputs, len(strengths)), strengths, strict=True
            )
            self._inputs[condition] = np.concatenate([corrupt(x, kind, each) for x, each in parts])
        return self._inputs[condition]

    def right(self, weights, condition):
        if (key := (str(weights), condition)) not in self._right:
            network = networks.resnet(self.data.train.classes).eval()
            network.load_state_dict(safetensors.torch.load_file(weights))
            predicted = training.predict(network, self.inputs(condition)).argmax(axis=1)
            self._right[key] = predicted == self.labels
        return self._right[key]


class Cameras(ExitStack):
    """Running daemons. `swap` is what differs from the defaults, besides the mode."""

    def __init__(self, folder, kafka, postgres, catalogue, *, models=RECIPES, replicas=1, **swap):
        super().__init__()
        self.catalogue, self.sent, self._postgres = catalogue, 0, postgres
        self._topic, url = kafka.create_topic(partitions=replicas), postgres.create_database()
        self.receiver = self.enter_context(HttpStub())
        top = {
            "database": url,
            "notifiers": {"hook": {"type": "webhook", "url": self.receiver.url}},
        }
        stream = {
            "source": {"type": "kafka", "bootstrap_servers": kafka.servers, "topic": self._topic},
            "model": HOME,
            "window": {"samples": WINDOW},
            "rules": [{"name": "shift", "false_alarms": "1/30d", "select_model": True}],
            "swap": {"mode": "auto", "per_segment": True, **swap},
        }
        sites = [Site(folder / f"{self._topic}-{n}", top, **stream) for n in range(replicas)]
        self.site, entries = sites[0], {name: self._entry(folder, name) for name in models}
        for site in map(self.enter_context, sites):
            site.manifest.write_text(yaml.safe_dump({"models": entries}))
        for name, entry in entries.items():
            self.site.cli("calibrate", entry["reference"], "--model", name)
        self._database = self.enter_context(psycopg.connect(url, autocommit=True))
        self._database.execute(_WITNESS)
        self._daemons = [site.start(prepare=partial(_become, n)) for n, site in enumerate(sites)]
        self._producer = self.enter_context(closing(KafkaProducer(bootstrap_servers=kafka.servers)))

    def _entry(self, folder, name):
        reference = zoo.reference(self.catalogue.data, RECIPES[name], 2_000)
        path = reference.save(folder / f"{name}.npz")
        return {**self.catalogue.entries[name], "reference": str(path)}

    def send(self, records):
        """Each is a camera's name, a condition and rows of the test images."""
        for camera, condition, rows in records:
            value, name = npy(self.catalogue.inputs(condition)[rows]), camera.encode()
            self._producer.send(self._topic, value, name, [("segment", name)])
            self.sent += 1
        self._producer.flush()

    def rows(self, query, *values):
        return self._database.execute(query, values).fetchall()

    def wait(self, condition, what):
        self._daemons[0].wait_for(condition, what, timeout=900, interval=0.2)

    def wait_until_judged(self):
        self.wait(lambda: self.rows(_JUDGED, self.sent)[0][0], "the windows")

    def wait_until_calm(self, seconds):
        """Until no comparison or swap has been under way for so long."""
        self.wait_until_judged()
        busy_at = time.monotonic()

        def is_calm():
            nonlocal busy_at
            busy_at = time.monotonic() if self.rows(_BUSY)[0][0] else busy_at
            return time.monotonic() - busy_at > seconds

        self.wait(is_calm, "the decisions")

    @property
    def cpu_seconds(self):
        return cpu_seconds(self._postgres.pid, *(daemon.popen.pid for daemon in self._daemons))

    def report_work(self):
        kinds = "CASE WHEN purpose = 'selection' AND NOT urgent THEN 'home' ELSE purpose END"
        tasks = self.rows(f"SELECT {kinds}, count(*) FROM seen_tasks GROUP BY 1 ORDER BY 1")
        swaps = self.rows("SELECT state, joins IS NOT NULL, count(*) FROM swaps GROUP BY 1, 2")
        told = [request.json()["type"] for request in self.receiver.requests]
        print("Tasks:", dict(tasks))
        print("Decisions:", {f"{state}{', joined' * joins}": n for state, joins, n in swaps})
        print("Messages:", {kind: told.count(kind) for kind in sorted(set(told))}, flush=True)


def _become(number):
    """A replica takes over at once from another of its own host, so each has its own."""
    socket.gethostname = lambda: f"replica-{number}"
