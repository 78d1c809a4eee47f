"""One cell of a table, as people, spreadsheets and pandas write it. Each raises Refusal with the cause."""

import re
from collections.abc import Iterable
from decimal import Decimal

from gemmscope.core.base import Refusal

_BLANK = {"", "-", "--", "–", "—", "na", "n/a", "#n/a", "<na>", "nan", "none", "null"}
_TRUTHS = dict.fromkeys(("t", "true", "yes", "y", "1", "1.0", "1,0"), True)
_TRUTHS |= dict.fromkeys(("n", "f", "false", "no", "0", "0.0", "0,0"), False)
_TRANSPOSED = _TRUTHS | dict.fromkeys(("c", "trans", "transpose", "transposed"), True) | {"notrans": False}


def is_blank(cell: str) -> bool:
    return cell.lower() in _BLANK


def thousands_marks(sizes: Iterable[str], *, decimal_comma: bool) -> str:
    """The marks that are known to part thousands in a file. A size is whole, so 8.192 can only be 8192."""
    seen = {found[1] for cell in sizes if (found := re.fullmatch(r"[1-9][0-9]{0,2}([.,])(?!000)[0-9]{3}", cell))}
    return "".join(seen) or ("" if decimal_comma else ",")


def whole_number(column: str, cell: str, *, thousands: str) -> int:
    text = re.sub(r"(?<=[0-9])[ '’_](?=[0-9]{3}\b)", "", cell.lstrip("'=+").strip('"'))
    if grouped := re.fullmatch(r"([1-9][0-9]{0,2}(?:([.,])[0-9]{3})(?:\2[0-9]{3})*)((?!\2)[.,]0+)?", text):
        could_be_decimal = text.endswith("000") or column == "count"
        if could_be_decimal and grouped[2] not in thousands and re.fullmatch("[0-9]+[.,][0-9]+", text):
            raise Refusal(
                f"{column} is {text}, where {grouped[2]!r} may mark thousands or decimals: write plain digits"
            )
        text = grouped[1].replace(grouped[2], "")
    parts = re.fullmatch(r"-?[0-9]{1,18}(?:[.,]([0-9]{0,30}))?(?:[eE]\+?([0-9]{1,2}))?", text)
    if not parts or (value := Decimal(text.replace(",", "."))) != int(value):
        raise Refusal(f"{column} is {cell!r:.40}, which is not a whole number")
    # A narrow spreadsheet column saves 50257 as 5.03E+04.
    if parts[1] and len(parts[1]) < int(parts[2] or 0) and column != "count":
        raise Refusal(f"{column} is {cell}, which may have lost digits: write them all")
    return int(value)


def transpose(column: str, cell: str) -> str:
    word = cell.lower().removeprefix("cublas_").removeprefix("op_")
    if word not in _TRANSPOSED:
        raise Refusal(f"{column} is {cell!r:.40}, which is neither N or T nor true or false")
    return "T" if _TRANSPOSED[word] else "N"


def is_true(column: str, cell: str) -> bool:
    if cell.lower() not in _TRUTHS:
        raise Refusal(f"{column} is {cell!r:.40}, which is neither true nor false")
    return _TRUTHS[cell.lower()]


def beta(cell: str) -> int:
    """Any beta but zero reads C, and takes the same time."""
    try:
        return int(float(cell.lstrip("'").replace(",", ".")) != 0)
    except ValueError:
        raise Refusal(f"beta is {cell!r:.40}, which is not a number") from None


def sizes(cell: str, letters: str) -> dict[str, str]:
    """From `64x128x256`, `(64, 128, 256)` or `M=64 N=128 K=256`. `letters` is their order, if the heading gives one."""
    named = re.findall(r"([bmnk]) ?[=:] ?([0-9]+)", cell.lower())
    parts = re.split(r" ?[x×*] ?" if re.search("[xX×*]", cell) else r" ?[,;] ?| ", cell.lower().strip("()[]{} "))
    order = "".join(letter for letter, _ in named) or letters or "mnk"
    values = [value for _, value in named] or parts
    if len(values) != len(order) or len(set(order)) < len(order):
        raise Refusal(
            f"the shape {cell!r:.40} is not {'×'.join((letters or 'mnk').upper())}; a batch has its own column"
        )
    return {"batch" if letter == "b" else letter: value for letter, value in zip(order, values, strict=True)}


def layout(cell: str) -> str:
    letters = re.sub(r"[\s,/_-]", "", cell.upper())
    if not re.fullmatch("[NT]{2}", letters):
        raise Refusal(f"the layout {cell!r:.40} is none of NN, NT, TN and TT")
    return letters
