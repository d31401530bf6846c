"""Numbers as people and spreadsheets write them."""

import math
import re
from collections.abc import Sequence
from typing import Any

MAX_NUMBER_LENGTH = 100  # past it a cell is not worth a closer look

_WORDS = {"true": 1.0, "false": 0.0} | dict.fromkeys(
    ("", "na", "n/a", "#n/a", "<na>", "null", "none", "\\n", "?", "-", "nan"), math.nan
)
_ASCII = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {ord("\N{MINUS SIGN}"): ord("-")}
_OTHER_MARK = {".": ",", ",": "."}
# 1,234 is a thousand or so in one country, and one and a bit in another.
_AMBIGUOUS = {
    mark: re.compile(rf"(?<![\d.,])[1-9]\d{{0,2}}[{mark}]\d{{3}}(?![\d.,eE])") for mark in ".,"
}
_DECIMAL = {mark: re.compile(rf"^[^{mark}\n]*[{mark}]\d+([eE]\S+)?\s*$", re.M) for mark in ".,"}
_GROUPED = {
    mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{other}\s'’]\d{{3}})+([{mark}]\d*)?")
    for mark, other in _OTHER_MARK.items()
}
_CURRENCIES = "$€£¥₹₩₽₺"
_AMOUNT = re.compile(rf"([-+(\s{_CURRENCIES}]*)([.,]?\d(?:[\d.,\s'’]*\d)?)([-)\s{_CURRENCIES}]*)")
_HAS_AMOUNT = re.compile(rf"[({_CURRENCIES}]|-$", re.MULTILINE)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_SHEET_ERROR = re.compile(r"#[A-Z][A-Z/0]+[!?]|#{3,}|Err:\d+")


def plain(text: str) -> str:
    """With ASCII for the full-width forms of East Asian keyboards, and for a typeset minus."""
    return (text if text.isascii() else text.translate(_ASCII)).strip()


def decimal_mark(cells: Sequence[str]) -> str | None:
    """The mark that most of these numbers prove to be their decimal one, if any do."""
    text = plain("\n".join(cells))
    if _HAS_AMOUNT.search(text):
        text = "\n".join(_without_currency(plain(cell)) for cell in cells)
    marks = [m for m in ".," if m in text and _DECIMAL[m].search(_AMBIGUOUS[m].sub("", text))]
    if len(marks) > 1:
        return max(marks, key=lambda mark: len(_DECIMAL[mark].findall(text)))
    return marks[0] if marks else None


def is_ambiguous(cell: str, marks: str) -> bool:
    return any(_AMBIGUOUS[mark].search(plain(cell)) for mark in marks)


def is_missing(text: str) -> bool:
    return math.isnan(_WORDS.get(text.strip().lower(), 0))


def spreadsheet_error(cell: Any) -> str | None:
    """What to say of a cell such as `#DIV/0!`."""
    is_error = isinstance(cell, str) and _SHEET_ERROR.fullmatch(cell.strip())
    return "is a spreadsheet's error; correct the cell" if is_error else None


def why_no_number(cell: Any, decimal: str) -> str:
    if error := spreadsheet_error(cell):
        return error
    if isinstance(cell, str) and cell.rstrip().endswith("%"):
        return "is not a number; write a percentage as the model takes it, like 12 or 0.12"
    if isinstance(cell, str) and re.search(rf"\d[{_OTHER_MARK[decimal]}]\d", cell):
        return f"is not a number whose decimal mark is {decimal!r}; see records.decimal"
    if isinstance(cell, str | bytes) and not re.search(r"\d", str(cell)):
        return "is not a number; if it is a category, list the feature's `categories`"
    return "is not a number"


def number(cell: Any, decimal: str) -> float:
    """NaN for a missing value."""
    if not isinstance(cell, str):
        return math.nan if cell is None else float(cell)
    text = plain(cell)
    if len(text) > MAX_NUMBER_LENGTH:
        raise ValueError("too long")
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _HAS_AMOUNT.search(text):
        text = _without_currency(text)
    if _GROUPED[decimal].fullmatch(text):
        text = re.sub(rf"[^-\d{decimal}]", "", text)
    if _OTHER_MARK[decimal] in text:
        raise ValueError(text)
    return float(text.replace(",", "."))


def _without_currency(text: str) -> str:
    """An amount as accountants write it, as a plain number.

    >>> [_without_currency(text) for text in ("$1,200.50", "(19.99)", "19,99- €", "5-6")]
    ['1,200.50', '-19.99', '-19,99', '5-6']
    """
    if not (match := _AMOUNT.fullmatch(text)):
        return text
    sign = _SIGNS.get(re.sub(rf"[\s{_CURRENCIES}]", "", match[1] + match[3]))
    return text if sign is None else sign + match[2]
