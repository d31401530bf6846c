"""The demo's words and pictures, for a terminal."""

import math
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.demo.stage import Round
from monitor.demo.story import CAMERA, Fate
from monitor.domain.alerts import Alert

_BAR = 12
_DECADES = (-3.5, 0)  # of drift, from an empty bar to a full one


class Narrator:
    def __init__(self, console: Console) -> None:
        self.console = console

    def heading(self, title: str, detail: str) -> None:
        self.console.print(Text.assemble("\n", (title, "bold"), "  ", (detail, "dim")))

    def done(self, *text: str | tuple[str, str]) -> None:
        self.console.print(Text.assemble(("  ✓ ", "green"), *text))

    def aside(self, text: str) -> None:
        self.console.print(f"  ({text})", style="italic")

    def trained(self, name: str, accuracy: float) -> None:
        self.done((name, "cyan"), f" is {accuracy:.0%} accurate on clean images")

    def scores(self, played: Round, limit: float) -> None:
        line = Text()
        for camera, shot in played.shots.items():
            bar = (f"{_bar(shot.drift):<{_BAR}}", "red" if shot.drift > limit else "green")
            line += Text.assemble((f"  {camera} ", "dim"), bar, f"{shot.accuracy:5.0%} ")
        self.console.print(line)

    def alerts(self, played: Round) -> None:
        for alert, cameras in _by_rule(played.fired):
            found = alert.diagnosis or {}
            lines = [alert.rule + cameras, found.get("summary", alert.summary), found.get("advice")]
            self._event("ALERT", "red", "\n".join(filter(None, lines)))
        for alert, cameras in _by_rule(played.resolved):
            self._event("RESOLVED", "green", f"{alert.rule}{cameras}")

    def swaps(self, played: Round) -> None:
        for swap in played.swaps:
            cameras = ", ".join(swap.segments or ["every camera"])
            title = f"{swap.from_model} → {swap.to_model} for {cameras}"
            self._event("SWAP", "magenta", f"{title}\n{swap.reason}")

    def summary(self, fates: Sequence[Fate]) -> None:
        table = Table("Camera", "Model now", box=box.ROUNDED, border_style="dim")
        for title in ("At first", "After the fault", "After the swap"):
            table.add_column(title, justify="right")
        for fate in fates:
            figures = (f"{each:.0%}" for each in (fate.before, fate.shifted, fate.healed))
            style = "bold" if fate.camera == CAMERA else None
            table.add_row(fate.camera, fate.model, *figures, style=style)
        self.console.print(Padding.indent(table, 2))

    def dashboard(self, url: str) -> None:
        text = Text.assemble(
            ("Dashboard: ", "bold"),
            (url, f"bold cyan link {url}"),
            "\nThe images keep coming, and keep shifting. Ctrl-C stops the demo.",
        )
        self.console.print("", Panel.fit(text, border_style="cyan", padding=(0, 2)))

    def _event(self, word: str, colour: str, detail: str) -> None:
        line = Table.grid(padding=(0, 1))
        line.add_row(Text(f"  {word:<8}", f"bold {colour}"), Text(detail))
        self.console.print(line)


def _bar(drift: float) -> str:
    low, high = _DECADES
    share = (math.log10(max(drift, 10**low)) - low) / (high - low)
    return "━" * min(_BAR, max(1, round(share * _BAR)))


def _by_rule(alerts: Sequence[Alert]) -> Iterable[tuple[Alert, str]]:
    """One alert of each rule, and the cameras that share it."""
    for rule, alert in {alert.rule: alert for alert in alerts}.items():
        cameras = ", ".join(each.segment for each in alerts if each.rule == rule and each.segment)
        yield alert, cameras and f" on {cameras}"
