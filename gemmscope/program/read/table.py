"""A table of GEMMs, as people save, print or paste it."""

import collections
import csv
import functools
import io
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gemmscope.core.base import Refusal
from gemmscope.program.read import cells, columns
from gemmscope.program.read.calls import ReadCall
from gemmscope.program.read.columns import Header, header_of
from gemmscope.program.read.tally import Tally, Understood
from gemmscope.program.shapes.spec import MOST_SHAPES, FileSource

_HEADER_WITHIN_LINES = 100
_LINES_AT_ONCE = 10_000
_LONGEST_LINE = 100_000
# A line takes about 15 µs to read, and 0.3 µs where it repeats an earlier one.
_MOST_LINES, _MOST_DIFFERENT_LINES = 5_000_000, 300_000
_TOTAL = re.compile(r"((grand |sub-? ?)?totals?|sum|average|mean):?|.* total", re.IGNORECASE)
# Markdown's rules and fences, and the last line of a printed pandas frame, are as empty as a row of separators.
_EMPTY = re.compile(r"[\s:=`-]*|\[\d+ ?rows ?x ?\d+ ?columns\]")
# Full-width forms and typographic spaces. NFKC would also turn 2¹³ into 213.
_PLAIN = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_PLAIN |= dict.fromkeys((0xA0, *range(0x2000, 0x200B), 0x202F, 0x3000), ord(" "))


class _Row(NamedTuple):
    replay: ReadCall
    calls: int
    name: str


def read(content: bytes, source: FileSource) -> Understood:
    """`content` is UTF-8."""
    _check_limits(content)
    lines = _lines(content)
    start = list(itertools.islice(lines, _HEADER_WITHIN_LINES))
    header_line, delimiter, header = _find_header(start)
    start = start[header_line:] + list(itertools.islice(lines, header_line))
    reader = _Reader(source, delimiter, header, start)
    reader.read(enumerate(itertools.chain(start, lines), header_line + 1))
    order = "column-major" if source.column_major else "row-major"
    return reader.tally.understood(f"a {order} table", *_remarks(reader.header, source))


def _lines(content: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(content), encoding="utf-8-sig", errors="replace")


def _check_limits(content: bytes) -> None:
    remedy = "which is the limit for a table: give each shape once, with a count column"
    if max(map(content.count, (b"\n", b"\r"))) > _MOST_LINES:
        raise Refusal(f"it is no log and has more than {_MOST_LINES:,} lines, {remedy}")
    lines = iter(functools.partial(_lines(content).readline, _LONGEST_LINE), "")
    different: set[str] = set()
    for first in itertools.count(1, _LINES_AT_ONCE):
        if not (some := list(itertools.islice(lines, _LINES_AT_ONCE))):
            return
        different.update(some)
        if len(different) > _MOST_DIFFERENT_LINES:
            raise Refusal(f"it is no log and has more than {_MOST_DIFFERENT_LINES:,} different lines, {remedy}")
        if max(map(len, some)) == _LONGEST_LINE:
            number = first + [*map(len, some)].index(_LONGEST_LINE)
            raise Refusal(f"line {number} has {_LONGEST_LINE:,} characters or more, so this is no table of shapes")


class _Reader:
    def __init__(self, source: FileSource, delimiter: str, header: Header, start: Sequence[str]) -> None:
        """`start` are the first lines under the header, which tell how numbers are written."""
        self.header, self.tally, self._delimiter = header, Tally(), delimiter
        rows = [row for line in start if (row := self._cells(iter([line]), strict=False))]
        # pandas prints its index under no heading.
        numbered = (len(row) > header.width and re.fullmatch(r"\d+|\.\.+", row[0]) for row in rows)
        self._first_cell = int(delimiter == " " and all(numbered))
        has_decimals = re.search(r"\d{4},\d|\d,\d\d?\b", "".join(start))
        decimal_comma = delimiter == ";" or (delimiter != "," and bool(has_decimals))
        size_columns = [header.columns[name] + self._first_cell for name in "mnk" if name in header.columns]
        sizes = (row[index] for row in rows for index in size_columns if index < len(row))
        thousands = cells.thousands_marks(sizes, decimal_comma=decimal_comma)
        self._number = functools.lru_cache(4 * MOST_SHAPES)(functools.partial(cells.whole_number, thousands=thousands))
        self._replay = functools.lru_cache(4 * MOST_SHAPES)(functools.partial(columns.interpret, self._number, source))
        self._known: dict[str, _Row | None] = {}
        self._repeats: dict[str, int] = collections.defaultdict(int)

    def read(self, lines: Iterator[tuple[int, str]]) -> None:
        known, repeats = self._known, self._repeats
        for number, line in lines:
            if line in known:
                repeats[line] += 1
                continue
            try:
                row = self._cells(itertools.chain([line], (later for _, later in lines)))
            except csv.Error as error:
                raise Refusal(
                    f"the quotation marks from line {number} on do not enclose whole cells ({error})"
                ) from None
            try:
                found = self._row(row[self._first_cell :]) if row else None
            except Refusal as error:
                # Tables that were joined end to end bring their own headers.
                if not (later := header_of(row)):
                    self.tally.skip(number, str(error))
                    continue
                if later != self.header:
                    self._add_repeats()
                self.header, found = later, None
            self._add(found, 1)
            # Only a quoted cell can go on in the next line.
            if line.count('"') % 2 == 0:
                known[line] = found
        self._add_repeats()

    def _add(self, row: _Row | None, times: int) -> None:
        if row:
            self.tally.add(row.replay.gemm, row.calls * times, row.name, row.replay.remarks, times)

    def _add_repeats(self) -> None:
        for line, times in self._repeats.items():
            self._add(self._known[line], times)
        self._repeats.clear()
        self._known.clear()

    def _cells(self, lines: Iterator[str], *, strict: bool = True) -> list[str]:
        """Of the next row. Empty where it says nothing."""
        row = _split(lines, self._delimiter, strict=strict)
        return [] if _EMPTY.fullmatch("".join(row)) else [" ".join(cell.split()) for cell in row]

    def _row(self, row: list[str]) -> _Row:
        header = self.header
        given = {field: row[index] for field, index in header.columns.items() if index < len(row)}
        name, count = given.pop("name", ""), given.pop("count", "")
        if not "".join(row).strip("."):
            raise Refusal("pandas left rows out here: print the frame with to_string(), or save it with to_csv()")
        if any(row[header.width :]) or (self._delimiter == " " and len(row) < header.width):
            raise Refusal(f"it has {len(row)} cells, and the header has {header.width}")
        if _TOTAL.fullmatch(name) or _TOTAL.fullmatch(row[0]):
            raise Refusal("it sums up other rows")
        replay = self._replay(header.letters, tuple(given.items()))
        if (calls := 1 if cells.is_blank(count) else self._number("count", count)) < 1:
            raise Refusal(f"count is {calls}, and must be at least 1")
        return _Row(replay, calls, name)


def _split(lines: Iterator[str], delimiter: str, *, strict: bool = False) -> list[str]:
    tidy: Iterator[str] = (line.translate(_PLAIN) for line in lines)
    if delimiter == " ":
        # Spaces line up columns, so those at the ends of a line, and inside a tuple, part no cells.
        tidy = (re.sub(r"(?<=\d,) +(?=\d)", "", line.strip()) for line in tidy)
    return next(csv.reader(tidy, delimiter=delimiter, skipinitialspace=True, strict=strict), [])


def _find_header(lines: Sequence[str]) -> tuple[int, str, Header]:
    """The header's line number, and the delimiter that parts it."""
    found = [
        (number, delimiter, header)
        for (number, line), delimiter in itertools.product(enumerate(lines, 1), ",;\t| ")
        if (header := header_of(_split(iter([line]), delimiter)))
        and ("shape" not in header.columns or _has_sizes(lines[number : number + 4], delimiter, header))
    ]
    if found:
        # A title may hold such words too. Spaces come last, since they also part the words of one.
        return min(found, key=lambda choice: (choice[2].width == 1, choice[1] == " ", "shape" in choice[2].columns))
    if not "".join(lines).strip():
        raise Refusal("it is empty")
    raise Refusal(
        f"it is no trace, log or config.json, and none of its first {_HEADER_WITHIN_LINES} lines is a table's header "
        "with columns named M, N and K, or Shape"
    )


def _has_sizes(lines: Sequence[str], delimiter: str, header: Header) -> bool:
    rows = (_split(iter([line]), delimiter) for line in lines)
    # A printed frame's index shifts the cells by one.
    near = (cell for row in rows if len(row) >= header.width for cell in row[header.columns["shape"] :][:2])
    return any(len(re.findall(r"\d+", cell)) >= 3 for cell in near)


def _remarks(header: Header, source: FileSource) -> Iterator[str]:
    if not source.column_major and {"transa", "transb"} & header.columns.keys():
        yield "The transposes are read as row-major; if they are cuBLAS's own arguments, choose column-major"
    if "shape" in header.columns and not header.letters:
        yield "Three sizes in one cell are read as M, N and K; for another order, head the column as M×K×N"
    if header.ignored:
        yield f"Ignored columns: {', '.join(header.ignored)}"
