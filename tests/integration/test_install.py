"""The package works from outside the checkout, however it was installed."""

import json
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def copy_of_the_project(folder):
    """A repository of the files as they are now, committed or not."""
    listed = run("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT)
    for name in filter(None, listed.split("\0")):
        if (ROOT / name).is_file():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, folder / name)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        run("git", *command, cwd=folder)


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_migrates_a_database_and_swaps(tmp_path, origin):
    project, venv, home = tmp_path / "project", tmp_path / "venv", tmp_path / "home"
    copy_of_the_project(project)
    package = f"git+{project.as_uri()}"
    if origin == "wheel":
        run(UV, "build", "--python", sys.executable, cwd=project)  # by way of the sdist
        package = shutil.copy(next(project.glob("dist/*.whl")), tmp_path)
    run(UV, "venv", "--python", sys.executable, venv, cwd=tmp_path)
    run(UV, "pip", "install", "--python", venv, "--no-deps", package, cwd=tmp_path)
    shutil.rmtree(project)
    # The dependencies are borrowed. Their folder's own .pth files, which lead here, are not read.
    packages = next(venv.glob("lib/*/site-packages"))
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = run(venv / "bin/python", "-c", "import monitor; print(monitor.__file__)", cwd=tmp_path)
    assert Path(where).is_relative_to(packages)

    command = venv / "bin/drift-monitor"
    run(command, "init", home, cwd=tmp_path)
    run(command, "send", "samples/day.npz", "samples/night.npz", cwd=home)
    run(command, "run", "--until-idle", cwd=home)
    swap = json.loads(run(command, "swaps", "--json", cwd=home))
    assert (swap["to_model"], swap["state"]) == ("night", "recommended")
    assert (packages / "monitor/api/static/index.html").is_file()
