"""Tables as CSV in which no cell is a formula, or a command to a terminal."""

import re

import pandas as pd

from gemmscope.core.wording import printable

# Where the list separator is a semicolon, a spreadsheet starts a new cell inside ours.
_FORMULA_START = re.compile(r'(^|[;\t\r\n])(?=[\s"]*[=+\-@])')


def to_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would evaluate gets an apostrophe in front. Numbers stay numbers."""
    inert = table.rename(columns=_inert)
    for column in inert.select_dtypes(exclude=["number", "bool"]):
        inert[column] = pd.Series(map(_inert, inert[column]), index=inert.index, dtype=object)
    return inert.to_csv(index=False, lineterminator="\n")


def to_download(table: pd.DataFrame) -> bytes:
    """Excel reads × and ³ right only after a byte order mark."""
    return to_csv(table).encode("utf-8-sig")


def _inert(cell: object) -> object:
    return _FORMULA_START.sub(r"\1'", printable(cell)) if isinstance(cell, str) else cell
