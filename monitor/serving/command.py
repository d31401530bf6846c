"""A serving target that is a program. No shell stands between: an argument stays one argument."""

import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import timedelta
from tempfile import TemporaryFile
from typing import IO, Any

from monitor.config.manifest import ModelEntry
from monitor.config.stream.targets import PLACEHOLDER, CommandSettings
from monitor.domain.decisions import Activation
from monitor.domain.errors import Refused, Unavailable
from monitor.domain.time import format_duration
from monitor.outbound.http import MAX_RESPONSE_BYTES
from monitor.outbound.secrets import quote_safely
from monitor.serving.base import BaseTarget, dig
from monitor.serving.routing import require_routing, routes_as_told

_TAIL_BYTES = 1 << 16
_SHORTEST_INHERITED = 12  # shorter values are mostly words, such as the user's name


class CommandTarget(BaseTarget):
    def __init__(self, settings: CommandSettings, entries: Mapping[str, ModelEntry]) -> None:
        super().__init__(settings, entries)
        self._settings = settings
        self._env = {name: value.get_secret_value() for name, value in settings.env.items()}
        self._running: subprocess.Popen[bytes] | None = None

    def apply(self, activation: Activation) -> None:
        command = self._settings.command
        status, last_line = self._run(command, activation, self._settings.timeout)
        detail = f": {last_line}" if last_line else ""
        if status < 0:
            raise Unavailable(f"{command[0]} was ended by signal {-status}{detail}")
        if status:
            failure = Unavailable if status == os.EX_TEMPFAIL else Refused
            raise failure(f"{command[0]} exited with status {status}{detail}")
        if activation.exceptions and (confirm := self._settings.confirm):
            with suppress(Unavailable):  # it is for `confirm` to report
                agrees, printed = self._ask(confirm, activation)
                if agrees:
                    require_routing(printed, f"{confirm[0]} should print")

    def confirm(self, activation: Activation) -> bool:
        if self._settings.confirm is None:
            return True  # the status 0 that `apply` got is all the program has to say
        agrees, printed = self._ask(self._settings.confirm, activation)
        return agrees and routes_as_told(printed, activation)

    def close(self) -> None:
        if (process := self._running) is not None:
            _kill_group(process)

    def _ask(self, confirm: Sequence[str], activation: Activation) -> tuple[bool, Any]:
        """Whether the program exits with 0, and the JSON that it prints, if it prints any."""
        with TemporaryFile() as output:
            status, _ = self._run(confirm, activation, self._quick, output)
            output.seek(0)
            try:
                return status == 0, json.loads(output.read(MAX_RESPONSE_BYTES))
            except (ValueError, RecursionError):
                return status == 0, None

    def _run(
        self,
        template: Sequence[str],
        activation: Activation,
        timeout: timedelta,
        output: IO[bytes] | None = None,
    ) -> tuple[int, str]:
        swap = self._described(activation)
        arguments = [
            PLACEHOLDER.sub(lambda match: str(dig(swap, *match[1].split("."))), argument)
            for argument in template
        ]
        # A file, not a pipe: a server that the program leaves running would hold a pipe open.
        with TemporaryFile() as errors:
            process = self._running = self._start(arguments, output, errors)
            try:
                process.communicate(json.dumps(swap).encode(), timeout.total_seconds())
            except subprocess.TimeoutExpired:
                _kill_group(process)
                process.wait()
                late = f"{template[0]} did not finish within {format_duration(timeout)}"
                raise Unavailable(late) from None
            finally:
                self._running = None
            return process.returncode, quote_safely(_last_line(errors), self._secrets())

    def _start(
        self, arguments: Sequence[str], output: IO[bytes] | None, errors: IO[bytes]
    ) -> subprocess.Popen[bytes]:
        try:
            return subprocess.Popen(
                arguments,
                stdin=subprocess.PIPE,
                stdout=output or subprocess.DEVNULL,
                stderr=errors,
                cwd=self._settings.directory,
                env=os.environ | self._env,
                start_new_session=True,
            )
        except OSError as error:
            raise Refused(f"cannot run {error.filename or 'it'}: {error.strerror}") from None
        except ValueError as error:
            raise Refused(f"cannot run {arguments[0]}: {error}") from None

    def _secrets(self) -> list[str]:
        """Any variable may be one: the config takes its secrets from the environment."""
        given = [line for value in self._env.values() for line in value.splitlines()]
        inherited = (line for value in os.environ.values() for line in value.splitlines())
        return given + list(filter(_may_be_secret, inherited))


def _may_be_secret(line: str) -> bool:
    """Not a path that exists, such as HOME. A slash alone says nothing: base64 has them too."""
    # `Path.exists` would raise on a long value.
    return len(line) >= _SHORTEST_INHERITED and not os.path.exists(line)  # noqa: PTH110


def _kill_group(process: subprocess.Popen[bytes]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    return file.read(_TAIL_BYTES).decode(errors="replace").strip().rpartition("\n")[2]
