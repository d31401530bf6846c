"""Tables and plots as the docs show them."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

RULES = ("Never swap", "Lowest drift", "Guarded")
COLOURS = {
    "Never swap": "#999999",
    "Best model": "#000000",
    "Lowest drift": "#e69f00",
    "Guarded": "#0072b2",
}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(map(str, row)), "|")
    print()


def save(figure: Figure, path: Path) -> None:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=90)
    print(path)
