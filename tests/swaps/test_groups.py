"""Segments are grouped by the way in which they shifted, as a real model sees it."""

import numpy as np
import pytest

from monitor.drift.signatures import ShiftSignature, pooled
from monitor.store import windows
from monitor.store.upkeep.migrate import open_database
from monitor.swaps.groups import alike
from tests.support.site import Site

SHIFTS = ("night", "fog", "noise", "negative")


def test_cameras_are_grouped_by_their_shift(tmp_path):
    site = Site(tmp_path, swap={"mode": "off", "per_segment": True})
    names = {shift: [f"{shift}-{number}" for number in range(4)] for shift in SHIFTS}
    for shift, cameras in names.items():
        for camera in cameras:
            site.feed(shift, 1, segment=camera)
    site.run()
    database = open_database(f"sqlite:///{tmp_path}/monitor.db")
    with database.read() as tx:
        signatures = {each.segment: pooled([each]) for each in windows.arrivals(tx, "cameras", 99)}
    database.close()
    assert sorted(group for group, _ in alike(signatures)) == sorted(names.values())


@pytest.mark.parametrize("seed", range(20))
def test_every_segment_is_in_one_group(seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(30, 3)) * rng.choice([0, 0.01, 1], (30, 1))
    signatures = {str(n): ShiftSignature(row, rng.integers(1, 999)) for n, row in enumerate(rows)}
    assert sorted(name for group, _ in alike(signatures) for name in group) == sorted(signatures)
