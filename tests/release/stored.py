"""What a release leaves on a user's disk, and what the commands made of it then.

`python -m tests.release.stored` writes the folder for the current schema.
"""

import gzip
import json
import tempfile
import time
from pathlib import Path

import torch

from monitor.config.manifest import load_manifest
from monitor.demo import nets
from monitor.models.weights import load_weights
from monitor.probe import attach
from monitor.store.upkeep.migrate import known_revisions
from tests.support.processes import free_port
from tests.support.site import RULE, Site, images

HERE = Path(__file__).parent
LISTINGS = ("history", "alerts", "swaps", "rejections")
SETTINGS = {
    "labels": {"wait": "36500d"},
    "window": {"samples": 64, "max_age": "36500d"},
    "rules": [RULE, {"name": "shift", "above": 100}],
}
FOREVER = dict.fromkeys(("windows", "events", "rejections", "undelivered"), "36500d")


def open_site(folder, hook):
    notifiers = {"hook": {"type": "webhook", "url": hook}}
    return Site(folder, {"retention": FOREVER, "notifiers": notifiers}, **SETTINGS)


def scored(site):
    return site.json("score", images("night").save(site.folder / "new.npz"), "--model", "day")[0]


def _write(site, destination):
    """Leave something of every kind: also an open window, a carry and undelivered messages."""
    reference = images(count=128).save(site.folder / "reference.npz")
    site.cli("calibrate", reference)
    site.put(b"junk", at=time.time() - 60)
    for shift in ("clean", "night", "night"):
        site.feed(shift, 1, segment="gate")
    site.put(images(count=3).inputs, segment="slow")
    site.run()
    site.cli("silence", "shift", "--until", "36000d")
    daemon = site.start()
    site.put(images("night", 40).inputs, name="open.npy", segment="gate")
    daemon.wait_for(lambda: site.status["samples"] == 235, "the open window")
    daemon.stop()

    destination.mkdir()
    site.cli("backup", site.folder / "copy.db")
    data = (site.folder / "copy.db").read_bytes()
    (destination / "database.sqlite.gz").write_bytes(gzip.compress(data, mtime=0))
    expected = {name: site.json(name) for name in LISTINGS} | {"score": scored(site)}
    (destination / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    _write_probe_record(site, destination / "probe.safetensors")


def _write_probe_record(site, path):
    network = nets.build().eval()
    load_weights(network, load_manifest(site.manifest).models["day"].weights, None)
    with attach(network, lambda record, _: path.write_bytes(record)) as probe, torch.no_grad():
        network((torch.from_numpy(images("night").inputs) / 255 - 0.29) / 0.35)
        probe.flush()


if __name__ == "__main__":
    nowhere = f"http://127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as folder, open_site(Path(folder), nowhere) as site:
        _write(site, HERE / f"schema-{known_revisions()[0]}")
