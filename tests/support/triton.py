"""A real Triton server on a loopback port, from the `nvidia-pytriton` wheel.

Its one backend is `python`, whose models run in the wheel's own environment and have NumPy.
"""

import os
import sysconfig
from contextlib import ExitStack
from pathlib import Path

import httpx

from tests.support.processes import free_port
from tests.support.tools import serving, tool


class Triton:
    """`with Triton(folder) as server: server.add("net", 1, source); server.load("net")`"""

    def __init__(self, folder, *options):
        """`options` are more arguments for `tritonserver`, such as `--load-model=net`."""
        self.repository = folder / "models"
        self.repository.mkdir(parents=True)
        self.backends = folder / "backends"
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self._regions = f"triton-{self._port}-"
        self._options = options
        self._running = ExitStack()

    def __enter__(self):
        program = tool("tritonserver")
        if not self.backends.exists():
            self.backends.mkdir()
            (self.backends / "python").symlink_to(program.resolve().parents[1] / "backends/python")
        arguments = [
            program.resolve(),
            f"--model-repository={self.repository}",
            f"--backend-directory={self.backends}",
            "--backend-config=python,shm-default-byte-size=1048576",
            f"--backend-config=python,shm-region-prefix-name={self._regions}",
            "--model-control-mode=explicit",
            "--http-address=127.0.0.1",
            f"--http-port={self._port}",
            "--allow-grpc=false",
            "--allow-metrics=false",
            *self._options,
        ]
        env = {
            # The backend takes its packages from the first Python on the PATH.
            "PATH": f"{program.parent}:{os.environ['PATH']}",
            "LD_LIBRARY_PATH": sysconfig.get_config_var("LIBDIR"),
        }
        live = f"{self.url}/v2/health/live"
        self._running.enter_context(serving(arguments, self.repository.parent, live, env=env))
        return self

    def __exit__(self, *error):
        self._running.close()
        for region in Path("/dev/shm").glob(f"{self._regions}*"):  # a killed server leaves them
            region.unlink()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def add(self, model, version, source, config=None):
        """Write a version's `model.py` and, if given, the model's `config.pbtxt`."""
        folder = self.repository / model / str(version)
        folder.mkdir(parents=True)
        (folder / "model.py").write_text(source)
        if config:
            (folder.parent / "config.pbtxt").write_text(config)
        return folder

    def load(self, model):
        self._call("POST", f"repository/models/{model}/load")

    def config(self, model):
        return self._call("GET", f"models/{model}/config").json()

    def infer(self, model, **inputs):
        """Send NumPy arrays as FP32, naming no version. Return the answer's JSON."""
        tensors = [
            {"name": name, "datatype": "FP32", "shape": array.shape, "data": array.tolist()}
            for name, array in inputs.items()
        ]
        return self._call("POST", f"models/{model}/infer", json={"inputs": tensors}).json()

    def _call(self, method, path, **options):
        response = httpx.request(method, f"{self.url}/v2/{path}", timeout=120, **options)
        assert response.is_success, response.text
        return response
