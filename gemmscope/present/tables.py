"""A table for people to read, made from the one that the CSV holds."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from gemmscope.core.wording import counted, printable, shortened

TERMINAL_COLUMNS = 120
_WIDEST_CELL, _NARROWEST_CUT = 60, 20
_MOST_DECIMALS, _MOST_DIGITS = 4, 5
_GAP = "  "
# They are often the question, so a terminal drops any other column first.
_KEPT = {"Tensor cores", "Rel. error"}


class Column(NamedTuple):
    key: str
    """In the CSV."""
    header: str
    """With its unit."""
    format: str = ""
    """As for printf. Without one, numbers get the decimals that give the smallest three digits, or two where
    that is under 1 and the largest would have over five."""


class Table(NamedTuple):
    frame: pd.DataFrame
    """Numbers stay numbers, so that a page can sort by them."""
    formats: dict[str, str]
    """By header."""

    def cells(self) -> dict[str, list[str]]:
        """Each column as text."""
        return {
            header: [
                "" if pd.isna(value) else self.formats.get(header, "%s") % (value,) for value in self.frame[header]
            ]
            for header in self.frame.columns
        }

    def text(self, width: int = TERMINAL_COLUMNS, most_rows: int | None = None) -> str:
        """The kept columns, and as many leading ones as fit. The last of those may be cut short, if it holds text."""
        if most_rows and (left_out := len(self.frame) - most_rows) > 0:
            shown = self._replace(frame=self.frame.head(most_rows)).text(width)
            return f"{shown}\n… and {counted(left_out, 'more row')}"
        texts = {
            header: [" ".join(printable(cell).split()) for cell in (header, *cells)]
            for header, cells in self.cells().items()
        }
        widths = _fitted({header: max(map(len, column)) for header, column in texts.items()}, self._numeric(), width)
        columns = []
        for header, room in widths.items():
            align = str.rjust if header in self._numeric() else str.ljust
            columns.append([align(shortened(text, room), room) for text in texts[header]])
        return "\n".join(_GAP.join(row).rstrip() for row in zip(*columns, strict=True))

    def _numeric(self) -> set[str]:
        return {header for header in self.frame.columns if pd.api.types.is_numeric_dtype(self.frame[header])}


def _fitted(needed: dict[str, int], numeric: set[str], width: int) -> dict[str, int]:
    """The width of each column that is shown, in their order."""
    given = {header: min(needed[header], _WIDEST_CELL) for header in needed if header in _KEPT}
    for header in (header for header in needed if header not in _KEPT):
        room = min(_WIDEST_CELL, width - sum(taken + len(_GAP) for taken in given.values()))
        if needed[header] > room and (header in numeric or room < _NARROWEST_CUT):
            break
        given[header] = min(needed[header], room)
    return {header: given[header] for header in needed if header in given}


def readable(frame: pd.DataFrame, columns: Sequence[Column]) -> Table:
    """These columns in this order, which is from the most useful down. Those that say nothing are left out."""
    shown = [column for column in columns if column.key in frame and _says_something(frame[column.key])]
    headed = frame[[column.key for column in shown]].set_axis([column.header for column in shown], axis=1)
    formats = {column.header: column.format or _three_digits(frame[column.key]) for column in shown}
    return Table(headed, {header: chosen for header, chosen in formats.items() if chosen})


def _three_digits(column: pd.Series) -> str:
    if not pd.api.types.is_float_dtype(column):
        return ""
    sizes = column.abs()[column.abs().between(0, math.inf, inclusive="neither")]
    if sizes.empty:
        return "%.0f"
    decimals = 2 - math.floor(math.log10(sizes.min()))
    if decimals > 2 and decimals + math.floor(math.log10(sizes.max())) >= _MOST_DIGITS:
        decimals -= 1
    return f"%.{min(max(decimals, 0), _MOST_DECIMALS)}f"


def _says_something(column: pd.Series) -> bool:
    return not (column.isna() | column.eq("")).all()
