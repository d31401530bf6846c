"""Tables on standard output, and plots beside the page that shows them."""

from collections.abc import Mapping
from pathlib import Path

from matplotlib.figure import Figure

PLOTS = Path(__file__).parents[2] / "docs" / "benchmarks"


def print_table(corner: str, rows: Mapping[str, Mapping[str, str]]) -> None:
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    lines = [[corner, *columns], ["---"] * (len(columns) + 1)]
    lines += [[name, *(row.get(each, "") for each in columns)] for name, row in rows.items()]
    print(*(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n", flush=True)


def save(figure: Figure, name: str) -> None:
    PLOTS.mkdir(parents=True, exist_ok=True)
    figure.savefig(PLOTS / f"uncertainty-{name}.png", dpi=80)
