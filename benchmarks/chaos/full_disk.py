"""A daemon on SQLite whose disk fills up under it."""

import errno
import resource
import subprocess
from contextlib import contextmanager

from tests.support.site import WINDOW, Site


def violations(folder, report=lambda how: None):
    volume = folder / "volume"
    volume.mkdir(parents=True)
    top = {"database": f"sqlite:///{volume}/monitor.db"}
    with _small_volume(volume) as mounted, Site(folder, top, swap={"mode": "off"}) as site:
        report(
            "a full tmpfs" if mounted else "a file size limit of 0, for want of the right to mount"
        )
        daemon = site.start()
        site.feed("clean", 2)
        daemon.wait_for(lambda: site.status["samples"] == 2 * WINDOW, "the first windows")
        with _filled(volume) if mounted else _limited(daemon.popen.pid):
            site.feed("night", 60)
            daemon.wait_for(lambda: daemon.probe("/readyz") == 503, "the disk to be missed")
            if daemon.probe("/healthz") != 200:
                yield "a full disk failed the liveness probe"
        daemon.wait_for(lambda: site.status["records"] >= 62, "the backlog")
        daemon.wait_for(lambda: site.status["firing_alerts"], "the alert")
        sizes = [window["samples"] for window in site.json("history")]
        if (
            sizes != [WINDOW] * 62
            or site.status["rejected_records"]
            or len(site.json("alerts")) != 1
        ):
            yield f"a full disk changed the result: {site.status}"


@contextmanager
def _small_volume(path):
    command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", path]
    mounted = subprocess.run(command, capture_output=True, check=False).returncode == 0
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", path], check=True)


@contextmanager
def _filled(volume):
    ballast = volume / "ballast"
    try:
        ballast.write_bytes(bytes(32 << 20))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
    yield
    ballast.unlink()


@contextmanager
def _limited(pid):
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    yield
    resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
