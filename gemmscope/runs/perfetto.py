"""Timelines in the Trace Event format, which Perfetto and chrome://tracing open."""

import heapq
import json
from collections.abc import Iterable, Iterator

from gemmscope import catalog
from gemmscope.core.base import Refusal
from gemmscope.core.run import Run
from gemmscope.present.cautions import provenance
from gemmscope.present.exported import Slice, consistent


def has_timeline(run: Run) -> bool:
    return bool(run.results) and catalog.QUESTIONS[run.experiment].slices is not None


def to_trace(run: Run) -> str:
    slices = catalog.QUESTIONS[run.experiment].slices
    if not (run.results and slices):
        raise Refusal(f"this {run.experiment} run has no timeline")
    with consistent("export the timeline"):
        about = {"command": run.command, "conditions": provenance(run)}
        trace = {"traceEvents": list(events(slices(run))), "displayTimeUnit": "ns"}
        return json.dumps(trace | {"otherData": about}, separators=(",", ":"), allow_nan=False, default=str)


def events(slices: Iterable[Slice]) -> Iterator[dict[str, object]]:
    """A process for each timeline and a thread for each track.

    Perfetto drops a slice that crosses another on its thread, so a track gets as many threads as it has slices at
    once. It also drops negative times, and counts in whole nanoseconds.
    """
    groups: dict[str, dict[str, list[Slice]]] = {}
    earliest = 0.0
    for piece in slices:
        groups.setdefault(piece.group, {}).setdefault(piece.track, []).append(piece)
        earliest = min(earliest, piece.start_us)
    # A thread with a process's number would be shown as its main thread.
    tid = len(groups)
    for pid, (group, tracks) in enumerate(groups.items(), 1):
        yield from _naming("process", group, pid, pid)
        for track, members in tracks.items():
            for depth, row in enumerate(_rows(members, earliest)):
                tid += 1
                yield from _naming("thread", f"{track} ({depth + 1})" if depth else track, pid, tid)
                for start_ns, end_ns, piece in row:
                    span = {"ts": start_ns / 1000, "dur": (end_ns - start_ns) / 1000}
                    yield {"ph": "X", "name": piece.name, "pid": pid, "tid": tid, **span, "args": dict(piece.details)}


def _naming(kind: str, name: str, pid: int, tid: int) -> Iterator[dict[str, object]]:
    where = {"ph": "M", "pid": pid, "tid": tid}
    yield where | {"name": f"{kind}_name", "args": {"name": name}}
    yield where | {"name": f"{kind}_sort_index", "args": {"sort_index": tid}}


def _rows(slices: list[Slice], zero_us: float) -> list[list[tuple[int, int, Slice]]]:
    """The fewest rows in which no two slices overlap."""
    rows: list[list[tuple[int, int, Slice]]] = []
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for piece in sorted(slices, key=lambda piece: piece.start_us):
        start = round((piece.start_us - zero_us) * 1000)
        end = max(start, round((piece.end_us - zero_us) * 1000))
        while busy and busy[0][0] <= start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        row = heapq.heappop(free) if free else len(rows)
        if row == len(rows):
            rows.append([])
        rows[row].append((start, end, piece))
        heapq.heappush(busy, (end, row))
    return rows
