"""The files in deploy/ that can be checked without running what they describe."""

import json
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
import yaml

from monitor.config.root import load_config
from tests.support.requirements import require
from tests.support.tools import run, tool

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
SECRETS = {"READ_TOKEN": "r" * 32, "ADMIN_TOKEN": "a" * 32}


def analyze(folder, unit, *arguments):
    """Run systemd-analyze on a copy of the unit whose program exists on this machine."""
    require(shutil.which("systemd-analyze"), "systemd-analyze is not installed")
    copy = folder / "drift-monitor.service"
    copy.write_text(unit.replace("/opt/drift-monitor/bin/drift-monitor", sys.executable))
    return run("systemd-analyze", *arguments, copy)


def test_the_unit_is_valid(tmp_path):
    unit = (DEPLOY / "systemd/drift-monitor.service").read_text()
    verify = ("verify", "--recursive-errors=no")  # without which an unknown key passes
    analyze(tmp_path, unit, *verify)
    with pytest.raises(AssertionError, match="WatchDogSec"):
        analyze(tmp_path, unit.replace("WatchdogSec", "WatchDogSec"), *verify)


def test_the_unit_is_hardened(tmp_path):
    unit = (DEPLOY / "systemd/drift-monitor.service").read_text()
    report = analyze(tmp_path, unit, "security", "--offline=true")
    assert float(re.search(r"Overall exposure level .*: (\d+\.\d)", report)[1]) <= 2


def test_compose_gives_the_daemon_what_its_config_reads(tmp_path, monkeypatch):
    def compose(**env):
        arguments = ("--env-file=/dev/null", "--file", DEPLOY / "compose/compose.yaml")
        return run(tool("docker-compose"), *arguments, "config", "--format=json", env=env)

    given = {"HOME": str(tmp_path), "ZOO": str(tmp_path), **SECRETS}
    with pytest.raises(AssertionError, match="POSTGRES_PASSWORD"):
        compose(**given)
    services = json.loads(compose(**given, POSTGRES_PASSWORD="p@ss/word"))["services"]

    for name, value in services["monitor"]["environment"].items():
        monkeypatch.setenv(name, value)
    [stream] = load_config(DEPLOY / "compose/config.yaml").streams.values()
    [broker] = stream.source.bootstrap_servers
    assert f"//{broker}," in services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"]
    assert str(stream.zoo.parent) in [each["target"] for each in services["monitor"]["volumes"]]
    build = services["monitor"]["build"]
    assert Path(build["context"], build["dockerfile"]).is_file()


def test_the_kubernetes_config_fits_its_pod(monkeypatch):
    for name, value in {**SECRETS, "DATABASE_URL": "postgresql://postgres/monitor"}.items():
        monkeypatch.setenv(name, value)
    config = load_config(DEPLOY / "kubernetes/base/config.yaml")
    deployment = yaml.safe_load((DEPLOY / "kubernetes/base/deployment.yaml").read_text())
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    assert config.threads == int(container["resources"]["requests"]["cpu"])
    mounts = [each["mountPath"] for each in container["volumeMounts"]]
    assert all(str(stream.zoo.parent) in mounts for stream in config.streams.values())


def test_the_systemd_config_keeps_its_database_where_the_unit_may_write():
    database = load_config(DEPLOY / "systemd/config.yaml").database.get_secret_value()
    assert database.startswith("sqlite:////var/lib/drift-monitor/")


def test_the_image_is_built_from_all_that_the_wheel_needs():
    dockerfile = (DEPLOY / "docker/Dockerfile").read_text()
    lines = re.findall(r"^COPY (?!--from)(.+) \S+$", dockerfile, re.MULTILINE)
    copied = {name for line in lines for name in line.split()}
    allowed = re.findall(r"^!(.+)", (DEPLOY / "docker/Dockerfile.dockerignore").read_text(), re.M)
    assert copied == set(allowed)
    assert all((ROOT / name).exists() for name in copied)

    pyproject = tomllib.loads((ROOT / "pyproject.toml").read_text())
    project, wheel = pyproject["project"], pyproject["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = [project["readme"], *project["license-files"], *wheel["packages"]]
    assert {Path(name).parts[0] for name in [*needed, *wheel["force-include"]]} <= copied
    extras = re.search(r"ARG EXTRAS=(.+)", dockerfile)[1].split(",")
    assert set(extras) <= set(project["optional-dependencies"])
