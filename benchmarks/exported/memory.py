"""The real daemon's peak memory on an ONNX model, as its backlog grows tenfold."""

import argparse
import re
import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.alarms.rig import print_table
from benchmarks.exported.networks import FULL_SIDE, Network
from tests.support.records import npy
from tests.support.site import Site

BATCH = 16
BACKLOG = 4  # records


def run(network: Network, options: argparse.Namespace) -> None:
    short, long = (_peak(network, times * BACKLOG) for times in (1, 10))
    header = [f"{BACKLOG} records", f"{10 * BACKLOG} records", "Ratio"]
    print_table(header, [[f"{short >> 10} MiB", f"{long >> 10} MiB", f"{long / short:.2f}×"]])


def _peak(network: Network, records: int) -> int:
    """In KiB. The graph keeps its BatchNorm, so that no calibration shares the peak."""
    shape = (BATCH, 3, FULL_SIDE, FULL_SIDE)
    record = npy(np.random.default_rng(0).standard_normal(shape, dtype=np.float32))
    with (
        tempfile.TemporaryDirectory() as folder,
        Site(Path(folder), {"threads": 1}, rules=[], swap={"mode": "off"}) as site,
    ):
        site.manifest.write_text(yaml.safe_dump({"models": {"day": network.entry("unfolded")}}))
        for _ in range(records):
            site.put(record)
        daemon = site.start()
        daemon.wait_for(lambda: site.status["samples"] == records * BATCH, "the backlog", 1200, 2)
        status = Path(f"/proc/{daemon.popen.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1])
