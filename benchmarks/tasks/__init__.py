"""Models of several families, each with a labelled reference and shifted data to draw from.

`DATA` is a folder of public data sets; docs/benchmarks/estimates.md says where each comes from.
Every task is either one to choose a method on or one to report it on, and no shift is in both.
"""

from collections.abc import Collection, Iterator
from pathlib import Path

from benchmarks.tasks import cifar, imagenet, office, tables, text
from benchmarks.tasks.task import Role, Task

FAMILIES = {"cifar": cifar, "imagenet": imagenet, "natural": office, "table": tables, "text": text}


def tasks(data: Path, role: Role, families: Collection[str] = FAMILIES) -> Iterator[Task]:
    """Models are trained or downloaded on first use, and cached."""
    for family in families:
        yield from FAMILIES[family].tasks(data, role)
