"""The demo as a user runs it."""

import os
import pty
import re
import signal
import socket
import subprocess
import sys

import httpx
import psutil
import pytest

from monitor.demo.daemon import ChildDaemon, free_port
from monitor.demo.show import run_demo
from monitor.domain.errors import MonitorError, UsageError


def read_until(terminal, pattern):
    """What the terminal showed, without its escape sequences."""
    raw, text = b"", ""
    while not re.search(pattern, text):
        try:
            raw += os.read(terminal, 4096)
        except OSError:
            pytest.fail(f"the demo ended early:\n{text}")
        text = re.sub(r"\x1b(\[[0-9;?]*[A-Za-z]|\].*?\x1b\\)", "", raw.decode(errors="replace"))
    return text


@pytest.mark.slow
def test_on_a_terminal_it_tells_the_story_and_serves_until_interrupted(tmp_path):
    terminal, device = pty.openpty()
    demo = psutil.Popen(
        [sys.executable, "-m", "monitor", "demo"],
        stdin=device,
        stdout=device,
        stderr=subprocess.STDOUT,
        env={**os.environ, "TMPDIR": str(tmp_path), "COLUMNS": "100"},
        start_new_session=True,
    )
    os.close(device)
    try:
        shown = read_until(terminal, "Now:")
        url = re.search(r"Dashboard: (http://\S+)", shown)[1]
        status = httpx.get(f"{url}api/v1/status", trust_env=False).json()["items"][0]
        children = demo.children()
        os.killpg(demo.pid, signal.SIGINT)
        assert demo.wait(60) == 0
    finally:
        if demo.poll() is None:
            os.killpg(demo.pid, signal.SIGKILL)
        os.close(terminal)

    story = r"ALERT +high-drift on till.*darker.*SWAP +day → day-adapted\S+ for till.*RESOLVED"
    assert re.search(story, shown, re.DOTALL)
    _, before, after = map(int, re.findall(r"(\d+)%", re.search(r"│ till .*", shown)[0]))
    assert before < 65
    assert after > 70
    assert (status["active_model"], list(status["segment_models"])) == ("day", ["till"])
    assert [child.is_running() for child in children] == [False]
    assert not list(tmp_path.glob("drift-monitor-demo-*"))


@pytest.mark.parametrize("named", [".", "config.yaml"])
def test_a_users_files_are_left_alone(tmp_path, named):
    (tmp_path / "config.yaml").write_text("mine")

    with pytest.raises(UsageError, match=r"not empty|cannot hold"):
        run_demo(tmp_path / named, serve=False)

    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


def test_a_daemon_that_cannot_start_is_reported_with_its_own_words(tmp_path):
    with (
        pytest.raises(MonitorError, match=r"(?s)status 2.*zoo"),
        ChildDaemon(tmp_path, free_port()),
    ):
        pass


def test_a_port_in_use_is_passed_over():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        port = busy.getsockname()[1]
        assert free_port(port) != port
    assert free_port(port) == port
