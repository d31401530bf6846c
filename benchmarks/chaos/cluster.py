"""The replicas, and the questions that the schedule asks their database."""

import socket
from functools import partial

import psycopg

from tests.support.processes import wait_until
from tests.support.site import RULE, WINDOW, Site

LEASE_SECONDS = 5
SESSION_SECONDS = 2
HOSTS = ("first", "second", "third")

# A model that takes its time without using the CPU, so that faults meet work in progress.
# A `hold` file keeps the worker inside a forward pass.
SLOW_NET = """
import pathlib, threading, time
from monitor.demo import nets

def dawdle(*_):
    hold = pathlib.Path(__file__).with_name("hold")
    time.sleep(0.03)
    while hold.exists() and threading.current_thread().name == "cameras":
        hold.with_name("holding").touch()
        time.sleep(0.01)

def build():
    network = nets.build()
    network.register_forward_pre_hook(dawdle)
    return network
"""

# The checker needs the order in which windows were evaluated, and each generation's assignment.
WITNESS = """
CREATE TABLE seen_evaluations (turn bigint, window_id bigint, generation int);
CREATE TABLE seen_generations (turn bigserial, generation int, model text, own json);
CREATE FUNCTION see_evaluation() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO seen_evaluations
    SELECT nextval('seen_generations_turn_seq'), id, coalesce(
        (SELECT generation FROM segment_models WHERE segment = ordered.segment),
        (SELECT default_generation FROM streams))
    FROM (SELECT id, segment FROM changed WHERE evaluated ORDER BY time, id) AS ordered;
    RETURN NULL;
END $$;
CREATE FUNCTION see_generation() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO seen_generations (generation, model, own)
    SELECT NEW.generation, NEW.model, json_object_agg(segment, model) FROM segment_models;
    RETURN NULL;
END $$;
CREATE TRIGGER see AFTER UPDATE ON windows REFERENCING NEW TABLE AS changed
    FOR EACH STATEMENT EXECUTE FUNCTION see_evaluation();
CREATE CONSTRAINT TRIGGER see AFTER UPDATE OF generation ON streams INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION see_generation();
"""


class Cluster:
    def __init__(self, folder, url, servers, topic, receiver, target, *, per_segment, broken_fence):
        from monitor.store.upkeep.migrate import open_database

        self.url, self.per_segment, self._broken_fence = url, per_segment, broken_fence
        kafka = {"type": "kafka", "bootstrap_servers": servers}
        hook = {"type": "webhook", "url": receiver.url, "timeout": "1s"}
        top = {"database": url, "lease": f"{LEASE_SECONDS}s", "notifiers": {"hook": hook}}
        stream = {
            "source": {**kafka, "topic": topic, "session_timeout": f"{SESSION_SECONDS}s"},
            "window": {"samples": WINDOW, "max_age": "1d"},
            "rules": [RULE],
            "swap": {
                "mode": "auto",
                "cooldown": "0s",
                "per_segment": per_segment,
                "max_per_day": 10_000,
                "max_total_per_day": 10_000,
                "quarantine": "1s",
                "publish": {**kafka, "topic": f"{topic}-active"},
                "target": {"type": "http", "url": target.url, "timeout": "3s"},
            },
        }
        self.sites = {host: Site(folder / host, top, **stream) for host in HOSTS}
        for site in self.sites.values():
            site.manifest.with_name("slow.py").write_text(SLOW_NET)
            for model in ("day", "night"):
                site.edit_model(model, factory="slow:build")
        open_database(url).close()
        with psycopg.connect(url) as connection:
            connection.execute(WITNESS)
        self.replicas = {}

    def start(self, host, *arguments):
        prepare = partial(_become, host, self._broken_fence)
        self.replicas[host] = self.sites[host].start(*arguments, ready=False, prepare=prepare)
        return self.replicas[host]

    def revive(self):
        """Do what a supervisor does for a replica that has exited."""
        for host in HOSTS:
            if host not in self.replicas or self.replicas[host].popen.poll() is not None:
                self.start(host)

    def close(self):
        for replica in self.replicas.values():
            replica.kill()

    def ask(self, query):
        with psycopg.connect(self.url) as connection:
            row = connection.execute(query).fetchone()
        return row and row[0]

    def wait(self, query, what):
        return wait_until(lambda: self.ask(query), what, timeout=180, interval=0.1)

    @property
    def records(self):
        return int(self.ask("SELECT coalesce(sum(records), 0) FROM partitions"))

    @property
    def calm_models(self):
        """The model of each segment, unless it fires."""
        query = """
            SELECT json_object_agg(segment, coalesce(model, (SELECT model FROM streams)))
            FROM segments LEFT JOIN segment_models USING (segment)
            WHERE segment NOT IN (SELECT segment FROM alerts WHERE state = 'firing')
        """
        return self.ask(query) or {}

    def controller(self):
        query = "SELECT host FROM leases WHERE name = 'controller' AND expires > now()"
        return self.wait(query, "a controller")


def _become(host, broken_fence):
    """Replicas on one host take over from the dead at once, which would flatter the failover."""
    socket.gethostname = lambda: host
    if broken_fence:
        from monitor.store import partitions

        advance = partitions._advance

        def trusting(tx, stream, partition, _, *rest):
            query = partitions.partitions.select().filter_by(partition=partition).with_for_update()
            advance(tx, stream, partition, tx.execute(query).one().revision, *rest)

        partitions._advance = trusting
