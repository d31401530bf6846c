"""A user's folder, with a config, the example zoo and a spool, and the commands run in it."""

import io
import json
import os
import shutil
import signal
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from threading import Event
from unittest import mock

import httpx
import numpy as np
import yaml

from monitor.cli import main
from monitor.cli.commands.start import STARTER
from monitor.config.root import load_config
from monitor.daemon.once import run_until_idle
from monitor.demo import data
from tests.support.forking import Forked
from tests.support.processes import free_port, wait_until
from tests.support.records import npy

WINDOW = 64
RULE = {"name": "high-drift", "above": 0.05, "for_windows": 2, "select_model": True}
# The daemon speaks plain HTTP, and loading the authorities would cost more than a request.
_PLAIN = {"trust_env": False, "verify": False}


def images(shift="clean", count=WINDOW, seed=0):
    """Held-out Fashion-MNIST. The zoo's `day` fits `clean`, and its `night` fits `night`."""
    return data.held_out().draw(count, np.random.default_rng(seed)).shifted(shift, seed)


@dataclass
class Result:
    code: int
    out: str
    err: str


class Site:
    """Keyword arguments are keys of its one stream, `cameras`; `top` are the config's own."""

    def __init__(self, folder, top=None, **stream):
        self.folder, self.port = folder, free_port()
        self.config, self.spool = folder / "config.yaml", folder / "spool"
        self.manifest = folder / "zoo" / "zoo.yaml"
        shutil.copytree(STARTER / "zoo", self.manifest.parent, dirs_exist_ok=True)
        self.spool.mkdir(exist_ok=True)
        self.top = {"http": {"listen": f"127.0.0.1:{self.port}"}, "log": {"format": "json"}}
        self.stream = {
            "source": {"type": "directory", "path": "spool"},
            "zoo": "zoo/zoo.yaml",
            "model": "day",
            "window": {"samples": WINDOW},
            "rules": [RULE],
            "swap": {"mode": "auto", "cooldown": "0s"},
        }
        self.processes = []
        self._files, self._last_time = 0, 0
        self.configure(top, **stream)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()

    def configure(self, top=None, **stream):
        self.top |= top or {}
        self.stream |= stream
        self.config.write_text(yaml.safe_dump({**self.top, "streams": {"cameras": self.stream}}))

    def edit_model(self, name, **keys):
        manifest = yaml.safe_load(self.manifest.read_text())
        manifest["models"][name] = {**manifest["models"].get(name, {}), **keys}
        self.manifest.write_text(yaml.safe_dump(manifest))

    def put(self, content, *, name=None, segment="", at=None):
        """Spool bytes or an array. Each file is later than the last, unless `at` says when."""
        self._files += 1
        self._last_time = at or max(self._last_time + 0.001, time.time())
        path = self.spool / segment / (name or f"{self._files:05}.npy")
        path.parent.mkdir(exist_ok=True)
        hidden = path.with_name(".writing")
        hidden.write_bytes(content if isinstance(content, bytes) else npy(content))
        os.utime(hidden, (self._last_time, self._last_time))
        return hidden.rename(path)

    def feed(self, shift, windows, **options):
        """Spool a file for each window."""
        return [self.put(images(shift, seed=self._files).inputs, **options) for _ in range(windows)]

    def calibrate(self, **shifts):
        """Give each named model a labelled baseline on a shift."""
        for model, shift in shifts.items():
            path = data.reference().shifted(shift).save(self.folder / f"{model}-reference.npz")
            self.cli("calibrate", path, "--model", model)

    def run(self):
        """`run --until-idle`, in this process."""
        run_until_idle(load_config(self.config), Event())

    def cli(self, *arguments, code=0):
        """Any other command, in this process, so that torch is imported once."""
        out, err = io.StringIO(), io.StringIO()
        argv = ["drift-monitor", *map(str, arguments), "--config", str(self.config)]
        with mock.patch("sys.argv", argv), redirect_stdout(out), redirect_stderr(err):
            try:
                main()
            except SystemExit as stop:
                result = Result(stop.code or 0, out.getvalue(), err.getvalue())
        assert result.code == code, result
        return result

    def json(self, *arguments):
        return [json.loads(line) for line in self.cli(*arguments, "--json").out.splitlines()]

    @property
    def status(self):
        return self.json("status")[0]

    def decisions(self):
        return [(s["from_model"], s["to_model"], s["state"]) for s in self.json("swaps")]

    def start(self, *arguments, env=None, ready=True, prepare=None):
        """The real process. With `ready`, wait until it says that it is."""
        process = Process(self, arguments, env or {}, prepare)
        self.processes.append(process)
        if ready:
            process.wait_for(lambda: process.probe("/readyz") == 200, "readiness")
        return process


class Process:
    def __init__(self, site, arguments, env, prepare):
        self.url = f"http://127.0.0.1:{site.port}"
        self._log = site.folder / f"daemon-{len(site.processes)}.log"
        self._log.touch()
        command = ["run", "--config", str(site.config), *arguments]
        self.popen = Forked(command, self._log, {**os.environ, **env}, prepare)

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path, **options):
        return httpx.get(self.url + path, **_PLAIN, timeout=30, **options)

    def post(self, path):
        return httpx.post(self.url + path, **_PLAIN, timeout=60)

    def probe(self, path):
        try:
            return self.get(path).status_code
        except httpx.TransportError:
            return None

    def wait_for(self, condition, what, timeout=90, interval=0.1):
        def check():
            assert self.popen.poll() is None, f"the daemon exited:\n{self.log}"
            return condition()

        try:
            return wait_until(check, what, timeout, interval)
        except TimeoutError as error:
            raise TimeoutError(f"{error}:\n{self.log}") from None

    def signal(self, number):
        self.popen.send_signal(number)

    def wait(self):
        return self.popen.wait(120)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.wait()

    def kill(self):
        self.popen.kill()
        self.popen.wait()
