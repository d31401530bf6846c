"""What a report holds, and its HTML. The template escapes every value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from importlib.resources import files
from typing import Any, NamedTuple

import jinja2

from monitor.examples.display import Shown
from monitor.offline.report.charts import Chart


class Exhibit(NamedTuple):
    shown: Shown
    prediction: str | None
    confidence: float | None
    source: str


class ReportTable(NamedTuple):
    title: str
    headings: Sequence[str]
    rows: Sequence[Sequence[object]]
    left_out: int = 0


@dataclass
class ReportPage:
    title: str
    made_at: datetime
    facts: dict[str, object] = field(default_factory=dict)
    lead: str | None = None  # where there is no diagnosis
    diagnosis: Mapping[str, Any] | None = None
    exhibits: dict[str, Sequence[Exhibit]] = field(default_factory=dict)  # by heading
    charts: list[Chart] = field(default_factory=list)
    tables: list[ReportTable] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def as_html(self) -> bytes:
        environment = jinja2.Environment(
            autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
        )
        environment.filters["cell"] = _cell
        template = environment.from_string(
            files(__package__).joinpath("page.html").read_text("utf-8")
        )
        return template.render(vars(self)).encode(errors="replace")


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, float):
        return f"{value:.3g}"
    if isinstance(value, int):
        return f"{value:,}"
    return "–" if value in (None, "") else str(value)
