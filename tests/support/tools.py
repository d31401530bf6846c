"""The programs that `.ci/tools` fetches, and servers made of them."""

import os
import signal
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx

from tests.support.processes import free_port, wait_until
from tests.support.requirements import require

TOOLS = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "drift-monitor/tools"


def tool(name):
    found = next(TOOLS.glob(f"*/bin/{name}"), None)
    require(found, f"{name} is missing; run .ci/tools")
    return found


def run(*arguments, **options):
    """Return a program's output, and fail with it unless the program succeeds."""
    done = subprocess.run(arguments, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@contextmanager
def serving(arguments, folder, ready_url, *, client=httpx, env=None):
    """Run a server in `folder`, from its first 200 at `ready_url` to the end of the block."""
    folder.mkdir(exist_ok=True)
    log = folder / f"{Path(arguments[0]).name}.log"

    def is_ready():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return client.get(ready_url).is_success

    with log.open("ab") as output:
        process = subprocess.Popen(
            arguments,
            cwd=folder,
            env=os.environ | (env or {}),
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        wait_until(is_ready, f"{arguments[0]} to start", timeout=180, interval=0.25)
        yield
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@contextmanager
def alertmanager(folder, port=None, webhook=None):
    """Yield the URL of a lone Alertmanager, which passes alerts on to `webhook` if given one."""
    address = f"127.0.0.1:{port or free_port()}"
    hooks = f"[{{url: '{webhook}'}}]" if webhook else "[]"
    folder.mkdir(exist_ok=True)
    (folder / "alertmanager.yml").write_text(
        "route: {receiver: all, group_by: ['...'], group_wait: 0s, group_interval: 1s}\n"
        f"receivers: [{{name: all, webhook_configs: {hooks}}}]\n"
    )
    arguments = [
        tool("prometheus-alertmanager"),
        "--config.file=alertmanager.yml",
        "--storage.path=data",
        "--cluster.listen-address=",
        f"--web.listen-address={address}",
    ]
    with serving(arguments, folder, f"http://{address}/-/ready"):
        yield f"http://{address}"


def active_alerts(alertmanager_url):
    return httpx.get(f"{alertmanager_url}/api/v2/alerts").raise_for_status().json()
