"""The rules of the layout that no linter checks."""

import ast
import re
import sys
import tomllib
from collections import Counter, defaultdict
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAX_FILES = 16


@pytest.fixture(scope="module")
def nodes():
    """Every node of the package's syntax, with its file."""
    return [
        (str(path.relative_to(ROOT)), node)
        for path in (ROOT / "monitor").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
    ]


def test_no_two_classes_share_a_name(nodes):
    files = defaultdict(list)
    for file, node in nodes:
        if isinstance(node, ast.ClassDef):
            files[node.name].append(file)
    assert {name: found for name, found in files.items() if len(found) > 1} == {}


def test_no_folder_holds_too_many_python_files():
    tops = [top for top in ROOT.iterdir() if top.is_dir() and not top.name.startswith(".")]
    files = [path for top in tops for path in top.rglob("*.py") if path.name != "__init__.py"]
    counts = Counter(str(path.parent.relative_to(ROOT)) for path in files)
    assert {folder: count for folder, count in counts.items() if count > MAX_FILES} == {}


def test_every_imported_package_is_declared(nodes):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    groups = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {distribution(requirement) for group in groups for requirement in group}
    providers = packages_distributions()
    undeclared = {
        package: file
        for file, node in nodes
        for package in imported_by(node) - {"monitor", *sys.stdlib_module_names}
        if declared.isdisjoint(map(distribution, providers.get(package, [package])))
    }
    assert undeclared == {}


def imported_by(node):
    if isinstance(node, ast.Import):
        return {alias.name.partition(".")[0] for alias in node.names}
    if isinstance(node, ast.ImportFrom) and not node.level:
        return {node.module.partition(".")[0]}
    return set()


def distribution(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")
