"""Idle threads of one library must not slow down a forward pass."""

import psutil
import pytest
import torch
from threadpoolctl import ThreadpoolController

from monitor.daemon.resources import release_compute_threads
from monitor.models.threads import set_threads
from tests.support.processes import wait_until


@pytest.fixture
def blas():
    """numpy's OpenBLAS, with two threads. All counts are put back afterwards."""
    before, blas = torch.get_num_threads(), ThreadpoolController().select(internal_api="openblas")
    with blas.limit(limits=2):
        yield blas
    torch.set_num_threads(before)


def threads():
    return {thread.id for thread in psutil.Process().threads()}


def test_torch_gets_the_threads_and_numpy_one(blas):
    set_threads(3)

    assert torch.get_num_threads() == 3
    assert {library["num_threads"] for library in blas.info()} == {1}


def test_a_released_team_ends_and_the_next_pass_still_works(blas):
    set_threads(3)
    release_compute_threads()
    before = threads()
    total = torch.ones(1 << 20).sum()
    team = threads() - before

    release_compute_threads()

    assert len(team) == 2
    wait_until(lambda: not team & threads(), "the team to end")
    assert torch.ones(1 << 20).sum() == total
