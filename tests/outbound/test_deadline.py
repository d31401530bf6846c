"""Calls that cannot be interrupted."""

from datetime import timedelta
from threading import Event, Lock
from unittest.mock import Mock

import pytest

from monitor.domain.errors import Unavailable
from monitor.outbound import deadline


def test_a_caller_that_waits_once_does_not_wait_again_for_the_same_hung_call(monkeypatch):
    turn, mounted = Mock(wraps=Lock()), Event()
    monkeypatch.setattr(deadline, "Lock", lambda: turn)
    caller = deadline.DeadlineCaller("the mount", timedelta(milliseconds=50), waits_once=True)
    for _ in range(2):
        with pytest.raises(Unavailable, match="the mount: no answer"):
            caller.call(mounted.wait)
    mounted.set()
    assert [call.kwargs["timeout"] for call in turn.acquire.call_args_list] == [0.05, 0]
