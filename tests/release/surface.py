"""The public surface, a line for each thing that a user may rely on.

`python -m tests.release.surface` adds what is new to `surface.txt`, and never removes a line.
"""

import enum
import inspect
import tempfile
import typing
from collections import ChainMap
from dataclasses import fields
from importlib import import_module
from pathlib import Path

import typer.main
from pydantic import BaseModel

from monitor.cli.app import app
from monitor.config.manifest import Manifest
from monitor.config.root import Config
from monitor.domain.alerts import AlertState, Builtin
from monitor.domain.decisions import Activation
from monitor.domain.errors import Cause
from monitor.domain.messages import Event
from monitor.domain.swaps import Phase, SwapState, Trigger
from monitor.records.formats.recognition import Format
from tests.support.site import Site, images

SNAPSHOT = Path(__file__).with_name("surface.txt")


def current():
    with tempfile.TemporaryDirectory() as folder, Site(Path(folder)) as site:
        parts = (_python(), _commands(), _words(), _of_a_running_daemon(site))
        settings = (*_keys("config", Config), *_keys("manifest", Manifest))
        return {*settings, *(line for part in parts for line in part)}


def released():
    return set(SNAPSHOT.read_text().splitlines())


def _python():
    exported = [("monitor.demo.nets", "build")]
    for package in ("monitor.probe", "monitor.follower", "monitor.client", "monitor.uncertainty"):
        exported += [(package, name) for name in import_module(package).__all__]
    for package, name in exported:
        thing = getattr(import_module(package), name)
        yield from _callable(f"python {package}.{name}", thing)
        if inspect.isclass(thing):
            ours = (each for each in thing.__mro__ if each.__module__.startswith("monitor."))
            for member, value in ChainMap(*map(vars, ours)).items():
                if not member.startswith("_"):
                    yield from _callable(f"python {package}.{name}.{member}", value)


def _callable(line, thing):
    yield line
    if inspect.isfunction(thing) or inspect.isclass(thing):
        for place, parameter in enumerate(inspect.signature(thing).parameters.values()):
            position = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else place
            yield f"{line}({position}: {parameter.name})"


def _commands():
    for name, command in typer.main.get_command(app).commands.items():
        yield f"command {name}"
        options = (option for parameter in command.params for option in parameter.opts)
        yield from (f"command {name} {option}" for option in options if option.startswith("-"))


def _keys(line, annotation):
    if inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        kind = annotation.model_fields.get("type")
        line += f"[{typing.get_args(kind.annotation)[0]}]" if kind else ""
        for name, field in annotation.model_fields.items():
            yield f"{line}.{name}"
            yield from _keys(f"{line}.{name}", field.annotation)
    elif inspect.isclass(annotation) and issubclass(annotation, enum.Enum):
        yield from (f"{line}: {member.value}" for member in annotation)
    elif typing.get_origin(annotation) is typing.Literal:
        yield from (f"{line}: {value}" for value in typing.get_args(annotation))
    else:
        for argument in typing.get_args(annotation):
            yield from _keys(line, argument)


def _words():
    for kind in (AlertState, Builtin, Cause, Event, Phase, SwapState, Trigger):
        yield from (f"value {kind.__name__} {member.value}" for member in kind)
    yield from (f"record {member.name.lower()}" for member in Format)
    yield from (f"published {field.name}" for field in fields(Activation))


def _of_a_running_daemon(site):
    site.calibrate(day="clean")
    site.put(b"junk", at=1)
    site.feed("night", 2)
    site.run()
    file = images().save(site.folder / "sample.npz")
    commands = [[name] for name in ("status", "history", "alerts", "swaps", "rejections", "check")]
    commands += [[name, file, "--model", "day"] for name in ("score", "calibrate")]
    for command in [*commands, ["rank", file]]:
        yield from (f"json {command[0]} {key}" for key in site.json(*command)[0])

    daemon = site.start()
    spec = daemon.get("/api/v1/openapi.json").json()
    for path, methods in spec["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            yield from (f"{route} {each['name']}" for each in operation.get("parameters", ()))
    for name, schema in spec["components"]["schemas"].items():
        yield from (f"schema {name} {key}" for key in schema.get("properties", ()))
    for line in daemon.get("/metrics").text.splitlines():
        if line.startswith("# TYPE") and "_created " not in line and "_process_" not in line:
            yield f"metric {line.removeprefix('# TYPE ')}"


if __name__ == "__main__":
    lines = current() | (released() if SNAPSHOT.exists() else set())
    SNAPSHOT.write_text("".join(f"{line}\n" for line in sorted(lines)))
