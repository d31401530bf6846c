"""The demo's words and pictures, for a terminal."""

import math
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from monitor.demo.stage import Round, mean
from monitor.demo.story import Act
from monitor.domain.alerts import Alert, Builtin
from monitor.domain.signals import Signal
from monitor.domain.swaps import Swap

_BAR = 24
_DECADES = (-3.5, 0)  # of drift, from an empty bar to a full one


class Narrator:
    def __init__(self, console: Console) -> None:
        self.console = console

    def heading(self, title: str, detail: str) -> None:
        self.console.print(Text.assemble("\n", (title, "bold"), "  ", (detail, "dim")))

    def done(self, *text: str | tuple[str, str]) -> None:
        self.console.print(Text.assemble(("  ✓ ", "green"), *text))

    def trained(self, name: str, shift: str, accuracy: float) -> None:
        self.done((f"{name:<6}", "cyan"), f"{accuracy:.0%} accurate on {shift} images")

    def columns(self) -> None:
        header = f"  {'images':<9}{'model':<13}{'drift, on a log scale':<{_BAR + 9}}true accuracy"
        self.console.print(header, style="dim")

    def scores(self, played: Round, model: str, limit: float) -> None:
        """A line for the windows that this model scored, if there were any."""
        drift = mean(Signal.DRIFT, played.under(model))
        accuracy = mean(Signal.ACCURACY, played.under(model))
        if drift is None or accuracy is None:
            return
        line = Text.assemble(
            f"  {played.shift:<9}",
            (f"{model[:11]:<13}", "cyan"),
            (f"{_bar(drift):<{_BAR}} {drift:<8.4f}", "red" if drift > limit else "green"),
            f"{accuracy:4.0%}",
        )
        self.console.print(line)

    def alarms(self, played: Round) -> None:
        self._alerts([alert for alert in played.fired if alert.rule != Builtin.MODEL_ADAPTED])
        for swap in played.swaps:
            self._event("SWAP", "magenta", f"{swap.from_model} → {swap.to_model}\n{swap.reason}")
            if swap.evidence.candidates:
                self.console.print(Padding.indent(_candidates(swap), 11))
        self._alerts([alert for alert in played.fired if alert.rule == Builtin.MODEL_ADAPTED])

    def recoveries(self, played: Round) -> None:
        for alert, cameras in _by_rule(played.resolved):
            self._event("RESOLVED", "green", f"{alert.rule}{cameras}")

    def summary(self, acts: Sequence[Act]) -> None:
        table = _table("", "Images", "Model", right=("Samples", "Drift", "True accuracy"))
        titles = ("Before the shift", "Before the swap", "After the swap")
        for title, colour, act in zip(titles, ("green", "red", "green"), acts, strict=True):
            figures = (Text(f"{act.drift:.4f}", colour), Text(f"{act.accuracy:.0%}", colour))
            table.add_row(title, act.shift, act.model, f"{act.samples:,}", *figures)
        self.console.print(Padding.indent(table, 2))
        note = (
            "  True accuracy comes from the stream's labels. The alert and the healing need none."
        )
        self.console.print(note, style="dim")

    def dashboard(self, url: str) -> None:
        text = Text.assemble(
            ("Dashboard: ", "bold"),
            (url, f"bold cyan link {url}"),
            "\nThe images keep coming, and keep shifting. Ctrl-C stops the demo.",
        )
        self.console.print("", Panel.fit(text, border_style="cyan", padding=(0, 2)))

    def _alerts(self, fired: Sequence[Alert]) -> None:
        for alert, cameras in _by_rule(fired):
            self._event("ALERT", "red", f"{alert.rule}{cameras}\n{alert.summary}")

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


def _candidates(swap: Swap) -> Table:
    table = _table("Candidate", right=("Drift", "Estimated accuracy"))
    for each in swap.evidence.candidates:
        table.add_row(
            each.name,
            "" if each.drift is None else f"{each.drift:.4f}",
            "" if each.estimated_accuracy is None else f"{each.estimated_accuracy:.0%}",
            style="bold magenta" if each.name == swap.to_model else None,
        )
    return table


def _table(*left: str, right: Sequence[str]) -> Table:
    table = Table(*left, box=box.ROUNDED, border_style="dim")
    for title in right:
        table.add_column(title, justify="right")
    return table
