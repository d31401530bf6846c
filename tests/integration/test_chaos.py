"""The short form of `make chaos`."""

import pytest

from benchmarks.chaos import full_disk, schedule
from benchmarks.chaos.run import run

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("per_segment", [False, True])
def test_every_kind_of_fault_breaks_no_promise(tmp_path, kafka, postgres, per_segment):
    result = run(tmp_path, kafka, postgres, schedule.SHORT, seed=1, per_segment=per_segment)
    assert result.violations == []
    assert min(result.alerts, result.swaps) >= 1


def test_the_checker_notices_a_broken_fence(tmp_path, kafka, postgres):
    result = run(
        tmp_path,
        kafka,
        postgres,
        {"freeze_worker": 1},
        seed=1,
        per_segment=False,
        broken_fence=True,
    )
    assert any("counted twice" in violation for violation in result.violations)


def test_a_full_disk_loses_nothing(tmp_path):
    assert list(full_disk.violations(tmp_path)) == []
