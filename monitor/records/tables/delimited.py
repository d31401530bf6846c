"""The one CSV reader, for tables and labels: it finds the header, and the rows under it."""

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import IO, NamedTuple

from monitor.domain.errors import BadRecord, Cause
from monitor.records.formats.content import listing
from monitor.records.keys import column_key, find_name

MAX_LINE = 1 << 20
MAX_TITLE_LINES = 30
NOT_UTF8 = "is not UTF-8; save the file as that"

_MAX_REREAD = 4 * MAX_LINE  # characters after stray quotes, or the work would be quadratic
_UNDECODED = re.compile("[\udc80-\udcff]")


class CsvRow(NamedTuple):
    line: int
    cells: list[str]
    text: str  # as the file has it
    fault: BadRecord | None = None


class NoTable(BadRecord):
    """Nothing shows that the bytes were meant as CSV."""


class CsvFile:
    """The header is the first line that names every wanted column, which shows the delimiter too.

    Each of `wanted` lists the names that one column may have. `advice` follows a missing column.
    `header` is the line to assume for a file that has none. Raises `NoTable` if the file has
    neither a wanted name nor two lines of as many cells.
    """

    def __init__(
        self,
        file: IO[bytes],
        wanted: Sequence[Sequence[str]],
        advice: str,
        header: str | None = None,
    ) -> None:
        self._lines = text_lines(file)
        keys = {names[0]: set(map(column_key, names)) for names in wanted}
        closest, undecoded, shapes = list(keys), False, Counter[tuple[str, int]]()
        first_lines = enumerate(islice(self._lines, MAX_TITLE_LINES), start=1)
        for number, line in [(0, header)] if header else first_lines:
            for delimiter in sorted(",;\t|", key=line.count, reverse=True):
                names = _header_cells(line, delimiter)
                present = set(map(column_key, names))
                absent = [name for name in keys if present.isdisjoint(keys[name])]
                if not absent:
                    self.header, self.delimiter = CsvRow(number, names, line), delimiter
                    return
                closest = min(closest, absent, key=len)
                shapes[delimiter, len(names)] += len(names) > 1
            undecoded |= is_undecoded(line)
        if undecoded and not "".join(closest).isascii():
            raise BadRecord(Cause.MALFORMED, f"the CSV {NOT_UTF8}")
        is_table = len(closest) < len(keys) or max(shapes.values(), default=0) > 1
        problem = f"the CSV has no column {listing(closest)}; {advice}"
        raise (BadRecord if is_table else NoTable)(Cause.MALFORMED, problem)

    def column(self, *names: str | None) -> int | None:
        """Where the first of these names that the header has stands."""
        cells = self.header.cells
        found = (find_name(cells, name) for name in names if name is not None)
        return next((cells.index(name) for name in found if name is not None), None)

    def rows(self, needed: int = 0, *, with_empty: bool = False) -> Iterator[CsvRow]:
        """The rows that hold something. One with under `needed` cells has a fault.

        `with_empty` adds those that have all their cells and nothing in them, with no `cells`.
        """
        names = self.header.cells
        for row in self._split():
            line, cells, text, fault = row
            if len(names) == 1 < len(cells) and any(cells[1:]):
                cells = [text.strip()]  # nobody quotes the commas of a file's only column
            is_note = len(cells) != len(names) and text.startswith(("#", "```"))
            is_blank = not fault and not "".join(cells).strip(" \t\x1a")
            if is_blank and with_empty and len(cells) >= len(names) and text.strip(" \r\n\x1a"):
                yield CsvRow(line, [], text)
            if is_blank or is_note or cells == names:
                continue
            if not fault and (len(cells) < needed or any(cells[len(names) :])):
                problem = f"line {line} has {len(cells)} cells, but the header has {len(names)}"
                fault = BadRecord(Cause.MALFORMED, problem)
            yield row if cells is row.cells and not fault else CsvRow(line, cells, text, fault)

    def _split(self) -> Iterator[CsvRow]:
        """A stray quote costs its own line, and the lines that it swallowed are read again."""
        held: list[str] = []
        again: deque[str] = deque()
        line, length, reread = self.header.line, 0, 0

        def next_line() -> str:
            nonlocal length
            held.append(text := again.popleft() if again else next(self._lines, ""))
            if (length := length + len(text)) > MAX_LINE:
                raise BadRecord(Cause.OVERSIZED, "a row is longer than 1 MiB; check the quotes")
            return text

        while True:
            lines = iter(next_line, "")
            try:
                for cells in csv.reader(
                    lines, delimiter=self.delimiter, skipinitialspace=True, strict=True
                ):
                    yield CsvRow(line + 1, cells, "".join(held))
                    line, length = line + len(held), 0
                    held.clear()
                return
            except csv.Error as error:
                reason = str(error).replace("\t", "\\t")
                fault = BadRecord(Cause.MALFORMED, f"line {line + 1}: {reason}; check the quotes")
            if (reread := reread + length - len(held[0])) > _MAX_REREAD:
                raise fault
            yield CsvRow(line + 1, [], held[0], fault)
            again.extendleft(filter(None, reversed(held[1:])))
            line, length = line + 1, 0
            held.clear()


def text_lines(file: IO[bytes]) -> Iterator[str]:
    """Bytes that are not UTF-8 are kept as surrogates, since most are in columns nobody reads."""
    text = io.TextIOWrapper(file, "utf-8-sig", errors="surrogateescape", newline="")
    while line := text.readline(MAX_LINE + 1):
        if len(line) > MAX_LINE:
            raise BadRecord(Cause.OVERSIZED, "a line is longer than 1 MiB")
        yield line


def is_undecoded(text: str) -> bool:
    return not text.isascii() and _UNDECODED.search(text) is not None


def inert(cell: str) -> str:
    """Text that a spreadsheet will not run as a formula.

    >>> inert("=1+1"), inert("-1.5e-07")
    ("'=1+1", '-1.5e-07')
    """
    is_number = re.fullmatch(r"-[0-9.]+(e[+-][0-9]+)?", cell)
    is_formula = re.match(r"\s*[=+\-@]|[\t\r]", cell) and not is_number
    return f"'{cell}" if is_formula else cell


def _header_cells(line: str, delimiter: str) -> list[str]:
    try:
        # numpy.savetxt writes its header as a comment.
        lines = [line.removeprefix("# ")]
        return next(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
