"""The real daemon, run as a child process in a folder of its own."""

import socket
import subprocess
import sys
import time
from pathlib import Path
from string import Template
from typing import Self

import httpx

from monitor.domain.errors import MonitorError
from monitor.swaps.policy import Mode

STREAM = "cameras"
USUAL_PORT = 8650

_START_SECONDS = 300
_STOP_SECONDS = 30


class ChildDaemon:
    """Ready on entering the `with` block, and gone on leaving it. `folder` holds `zoo/`."""

    def __init__(self, folder: Path, port: int, mode: Mode = "auto") -> None:
        self.url = f"http://127.0.0.1:{port}/"
        self.folder = folder
        self.config = folder / "config.yaml"
        self.spool = folder / "spool"
        self._log = folder / "daemon.log"
        template = Template(Path(__file__).with_name("config.yaml").read_text())
        self.config.write_text(template.substitute(port=port, mode=mode))
        self.spool.mkdir(exist_ok=True)

    def __enter__(self) -> Self:
        command = [sys.executable, "-m", "monitor", "run", "--config", str(self.config)]
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )
        try:
            self._await_ready()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._process.terminate()
        try:
            self._process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def require_running(self) -> None:
        if (code := self._process.poll()) is not None:
            raise self.failure(f"the daemon exited with status {code}")

    def failure(self, what: str) -> MonitorError:
        """An error that quotes the log, since a temporary folder is about to be removed."""
        last_lines = self._log.read_text(errors="replace").splitlines()[-10:]
        return MonitorError("\n".join([f"{what}; its log ends with:", *last_lines]))

    def _await_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        with httpx.Client(base_url=self.url, trust_env=False) as client:
            while not _is_ready(client):
                self.require_running()
                if time.monotonic() > deadline:
                    raise self.failure(f"the daemon was not ready after {_START_SECONDS} s")
                time.sleep(0.2)


def free_port(preferred: int = 0) -> int:
    """`preferred` if nothing listens there, or else any free port."""
    try:
        listener = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return int(listener.getsockname()[1])


def _is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("readyz").is_success
    except httpx.TransportError:
        return False
