"""A table with M, N and K columns, as people save or paste it."""

import csv
import functools
import io
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, get_args

from gemmscope.analysis.wording import listed
from gemmscope.model.base import Refusal
from gemmscope.model.gemm import Compute, Gemm, Mode
from gemmscope.model.shapes import MOST_SHAPES, FileSource
from gemmscope.shapefiles import cells
from gemmscope.shapefiles.tally import Tally, Understood, gemm_of

_HEADER_WITHIN_LINES = 100
_LONGEST_LINE = 100_000
# A row takes up to 10 µs, and the limit on bytes alone would let in 35 million.
_MOST_LINES = 5_000_000
_HEADINGS = {
    **{name: (name, f"dim{name}", f"{name}dim", f"size{name}", f"{name}size") for name in "mnk"},
    **{
        f"trans{x}": (f"trans{x}", f"{x}t", f"t{x}", f"op{x}", f"{x}trans", f"transpose{x}", f"{x}transpose")
        for x in "ab"
    },
    **{name: (name,) for name in ("lda", "ldb", "ldc")},
    "dtype": ("dtype", "precision", "datatype", "prec"),
    "layout": ("layout", "trans", "transpose", "transposes"),
    "batch": ("batch", "batches", "batchcount", "batchsize"),
    "count": ("count", "counts", "calls", "ncalls", "numcalls", "callcount", "occurrences", "repeat", "repeats"),
    "name": ("name", "layer", "layername", "label"),
    "mode": ("mode", "mathmode"),
    "compute": ("compute", "computetype"),
}
_FIELDS = {heading: field for field, headings in _HEADINGS.items() for heading in headings}
# As profilers head them. A plainer heading for the same field goes first.
_SECOND_CHOICES = {
    **dict.fromkeys(("ofcalls", "numberofcalls", "instances"), "count"),
    **dict.fromkeys(("dtypes", "inputdtype"), "dtype"),
}
_NUMBERS = ("m", "n", "k", "batch", "lda", "ldb", "ldc")
_TOTAL = re.compile(r"((grand |sub-? ?)?totals?|sum|average|mean):?|.* total", re.IGNORECASE)
_SETTINGS = {"mode": get_args(Mode), "compute": get_args(Compute)}


class _Header(NamedTuple):
    columns: dict[str, int]
    width: int
    ignored: list[str]


def read(content: bytes, source: FileSource) -> Understood:
    if max(map(content.count, (b"\n", b"\r"))) > _MOST_LINES:
        raise Refusal(
            f"it is no log and has more than {_MOST_LINES:,} lines, which is the limit for a table: "
            "give each shape once, with a count column"
        )
    text = io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig")
    try:
        return _read(_lines(text), source)
    except UnicodeDecodeError:
        raise Refusal(
            "it is not UTF-8 text: save a spreadsheet as CSV UTF-8, convert a log that PowerShell wrote as UTF-16, "
            "and unpack an archive"
        ) from None


def _lines(text: io.TextIOWrapper) -> Iterator[str]:
    for number, line in enumerate(iter(functools.partial(text.readline, _LONGEST_LINE), ""), 1):
        if len(line) == _LONGEST_LINE:
            raise Refusal(f"line {number} has {_LONGEST_LINE:,} characters or more, so this is no table of shapes")
        yield unicodedata.normalize("NFKC", line)  # Full-width digits and no-break spaces.


def _read(lines: Iterator[str], source: FileSource) -> Understood:
    start = list(itertools.islice(lines, _HEADER_WITHIN_LINES))
    header_line, delimiter, header = _find_header(start)
    decimal_comma = delimiter == ";" or (delimiter != "," and bool(re.search(r"\d{4},\d|\d,\d\d?\b", "".join(start))))
    rows = _rows(itertools.chain(start[header_line:], lines), delimiter, header_line)
    first_rows = list(itertools.islice(rows, _HEADER_WITHIN_LINES))
    size_columns = [header.columns[name] for name in "mnk"]
    sizes = (row[index] for _, row in first_rows for index in size_columns if index < len(row))
    thousands = cells.thousands_marks(sizes, decimal_comma=decimal_comma)
    number = functools.lru_cache(4 * MOST_SHAPES)(functools.partial(cells.whole_number, thousands=thousands))
    gemm = functools.lru_cache(4 * MOST_SHAPES)(functools.partial(_gemm, number, source))
    tally = Tally()
    for line, row in itertools.chain(first_rows, rows):
        given = {field: row[index] for field, index in header.columns.items() if index < len(row)}
        name, count = given.pop("name", ""), given.pop("count", "")
        try:
            if any(row[header.width :]) or (delimiter == " " and len(row) < header.width):
                raise Refusal(f"it has {len(row)} cells, and the header has {header.width}")
            if _TOTAL.fullmatch(name) or _TOTAL.fullmatch(row[0]):
                raise Refusal("it sums up other rows")
            found, remarks = gemm(tuple(given.items()))
            if (calls := 1 if cells.is_blank(count) else number("count", count)) < 1:
                raise Refusal(f"count is {calls}, and must be at least 1")
        except Refusal as error:
            # Tables that were joined end to end bring their own headers.
            if later := _header(row):
                header = later
            else:
                tally.skip(line, str(error))
            continue
        tally.add(found, calls, name, remarks)
    order = "column-major" if source.column_major else "row-major"
    return tally.understood(f"a {order} table", *_remarks(header, source))


def _rows(lines: Iterator[str], delimiter: str, before: int) -> Iterator[tuple[int, list[str]]]:
    """Each row that says something, with the number of its first line."""
    # Spaces line up columns, so those at the ends of a line part no cells.
    tidy = map(str.strip, lines) if delimiter == " " else lines
    reader = csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = before + 1
    try:
        for row in reader:
            # Markdown's rules and fences are as empty as a row of separators.
            if not re.fullmatch(r"[\s:=`-]*", "".join(row)):
                yield line, [" ".join(cell.split()) for cell in row]
            line = reader.line_num + before + 1
    except csv.Error as error:
        raise Refusal(f"the quotation marks from line {line} on do not enclose whole cells ({error})") from None


def _find_header(lines: Sequence[str]) -> tuple[int, str, _Header]:
    """The header's line number, and the delimiter that parts it."""
    # Spaces come last, since they also part the words of a title.
    for delimiters in (",;\t|", " "):
        for (number, line), delimiter in itertools.product(enumerate(lines, 1), delimiters):
            if header := _header(next(csv.reader([line.strip(" \n")], delimiter=delimiter, skipinitialspace=True))):
                return number, delimiter, header
    if not "".join(lines).strip():
        raise Refusal("it is empty")
    raise Refusal(
        f"it is no cuBLAS or cuBLASLt log, and none of its first {_HEADER_WITHIN_LINES} lines is a table's header "
        "with columns named M, N and K"
    )


def _header(row: Sequence[str]) -> _Header | None:
    # What stands in brackets explains a heading, as in "M (tokens)".
    headings = [re.sub(r"[(\[].*|[^a-z0-9]", "", cell[:100].lower()) for cell in row]
    fields = [_FIELDS.get(heading, "") for heading in headings]
    if not {"m", "n", "k"} <= set(fields):
        return None
    columns: dict[str, int] = {}
    for index, field in enumerate(fields):
        if field in columns and field != "name":
            both = f"{row[columns[field]].strip()!r:.40} and {row[index].strip()!r:.40}"
            raise Refusal(f"its columns {both} both give {field}: remove or rename one")
        if field:
            columns.setdefault(field, index)
    for index, heading in enumerate(headings):
        if heading in _SECOND_CHOICES:
            columns.setdefault(_SECOND_CHOICES[heading], index)
    ignored = [cell.strip() for index, cell in enumerate(row) if cell.strip() and index not in columns.values()]
    return _Header(columns, len(row), ignored)


def _gemm(
    number: Callable[[str, str], int], source: FileSource, row: tuple[tuple[str, str], ...]
) -> tuple[Gemm, list[str]]:
    """A row's GEMM, and what was assumed for it."""
    given = {field: cell for field, cell in row if not cells.is_blank(cell)}
    if missing := [name.upper() for name in "mnk" if name not in given]:
        raise Refusal(f"it has no {listed(missing)}")
    fields: dict[str, Any] = {name: number(name, given[name]) for name in _NUMBERS if name in given}
    remarks = []
    fields["dtype"] = cells.precision(given["dtype"]) if "dtype" in given else source.dtype
    if "dtype" not in given:
        remarks.append(f"No precision is given, so {source.dtype} is taken")
    if layout := _layout(given):
        fields["layout"] = layout
    else:
        remarks.append("No layout is given, so a linear layer's is taken: row-major NT, cuBLAS's TN")
    # Other tables have columns of these names too, such as a mode of "training".
    for setting, values in _SETTINGS.items():
        if given.get(setting, "").lower() in values:
            fields[setting] = given[setting].lower()
        elif setting in given:
            remarks.append(f"A {setting} that is none of cuBLAS's is ignored")
    return gemm_of(fields, column_major=source.column_major), remarks


def _layout(given: dict[str, str]) -> str:
    whole = cells.layout(given["layout"]) if "layout" in given else ""
    if "transa" not in given and "transb" not in given:
        return whole
    letters = "".join(cells.transpose(column, given.get(column, "N")) for column in ("transa", "transb"))
    if whole and whole != letters:
        raise Refusal(f"its layout is {whole}, but its transposes say {letters}")
    return letters


def _remarks(header: _Header, source: FileSource) -> Iterator[str]:
    if not source.column_major and {"transa", "transb"} & header.columns.keys():
        yield "The transposes are read as row-major; if they are cuBLAS's own arguments, choose column-major"
    if header.ignored:
        yield f"Ignored columns: {', '.join(header.ignored)}"
