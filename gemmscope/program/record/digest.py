"""From what the processes of a program recorded to one trace."""

import collections
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.kernel import MOST_RECORDS
from gemmscope.core.wording import shortened
from gemmscope.gpu.cupti import Record
from gemmscope.program.read import cublaslt_log
from gemmscope.program.record.records import Recorded
from gemmscope.program.trace import gemm_calls
from gemmscope.program.trace.spec import NO_GEMM, Copy, Function, LaunchConfig, Process, Stream, Trace, TracedGemm

Describe = Callable[[Sequence[Record]], list[Function]]
_LAUNCH = ["gx", "gy", "gz", "bx", "by", "bz", "shared"]


def trace_of(
    processes: Sequence[Recorded], describe: Describe, cards: Sequence[Card], ending: str = "", unrecorded: int = 0
) -> Trace:
    """At least one process has a kernel. `cards` are the GPUs as gemmscope numbers them."""
    gpu_of = {card.uuid.removeprefix("GPU-").replace("-", ""): index for index, card in enumerate(cards)}
    processes = sorted(
        (process for process in processes if len(process.kernels) or process.copies),
        key=lambda process: (int(process.rank) if process.rank.isdecimal() else -1, process.pid),
    )
    every = pd.concat([_kernels(process).assign(process=index) for index, process in enumerate(processes)])
    rows = every.sort_values("start", kind="stable", ignore_index=True)[:MOST_RECORDS].copy()
    rows["function"], distinct = _numbered(rows, ["symbol", "registers"])
    functions = describe([_example(symbol, registers) for symbol, registers in distinct])
    shape, shapes = _numbered(rows, ["function", *_LAUNCH])

    copies = [(index, copy) for index, process in enumerate(processes) for copy in process.copies]
    copies = sorted(copies, key=lambda pair: pair[1].start_ns)[:MOST_RECORDS]
    stream, used = _numbered(rows, ["process", "device", "stream"])
    places = sorted({*used, *((index, copy.device, copy.stream) for index, copy in copies)})
    place_of = {place: index for index, place in enumerate(places)}
    zero = min([int(rows["start"].min()), *(copy.start_ns for _, copy in copies[:1])])

    gpus = [_gpu(processes[index], device, gpu_of) for index, device, _ in places]
    sm_counts = {place[0]: cards[gpu].sm_count for place, gpu in zip(places, gpus, strict=True) if gpu < len(cards)}
    gemm, gemms, notes = _gemms(processes, rows, functions, sm_counts)
    return Trace(
        functions=tuple(functions),
        shapes=tuple(LaunchConfig(row[0], row[1:4], row[4:7], row[7]) for row in shapes),
        streams=tuple(Stream(gpu, place[2]) for gpu, place in zip(gpus, places, strict=True)),
        shape=shape.tolist(),
        stream=np.array([place_of[place] for place in used])[stream].tolist(),
        start_ns=tuple((rows["start"] - zero).tolist()),
        duration_ns=tuple((rows["end"] - rows["start"]).tolist()),
        dropped=sum(process.dropped for process in processes) + len(every) - len(rows),
        taken_over=any(process.taken_over for process in processes),
        faulted=any(process.faulted for process in processes),
        ending=ending,
        gemms=gemms,
        gemm=gemm.tolist() if gemms else (),
        graphed=tuple(rows["graphed"].astype(int).tolist()) if rows["graphed"].any() else (),
        copies=tuple(
            Copy(
                copy.kind,
                place_of[index, copy.device, copy.stream],
                copy.start_ns - zero,
                copy.end_ns - copy.start_ns,
                copy.bytes,
                copy.pageable,
            )
            for index, copy in copies
        ),
        processes=_named(processes, places),
        notes=(*_missing(processes, unrecorded), *notes),
    )


def _kernels(process: Recorded) -> pd.DataFrame:
    """`site` is a launch's correlation id, or minus the place of the graph node among those that were captured."""
    kernels = process.kernels
    names, name = np.unique(kernels["name"], return_inverse=True)
    symbols = np.array([process.symbols.get(pointer, "unnamed") for pointer in names.tolist()], dtype=object)
    nodes, node = np.unique(kernels["graph_node"], return_inverse=True)
    captured = {number: -place for place, number in enumerate(process.nodes, 1)}
    sites = np.array([captured.get(_original(number, process.clones), 0) for number in nodes.tolist()], np.int64)
    graphed = kernels["graph_node"] != 0
    launch = np.column_stack([kernels["grid"], kernels["block"], kernels["shared"].sum(axis=1)])
    return pd.DataFrame(
        {field: kernels[field] for field in ("queued", "start", "end", "device", "stream", "registers")}
        | dict(zip(_LAUNCH, launch.T, strict=True))
        | {"symbol": pd.Series(symbols[name], dtype=object), "graphed": graphed}
        | {"site": np.where(graphed, sites[node], kernels["correlation"])}
    )


def _original(node: int, clones: Mapping[int, int]) -> int:
    while clones.get(node, node) != node:
        node = clones[node]
    return node


def _numbered(rows: pd.DataFrame, columns: list[str]) -> tuple[np.ndarray, list[tuple]]:
    """Each row's index among the distinct values of these columns, and those values."""
    distinct = rows[columns].drop_duplicates().itertuples(index=False, name=None)
    return rows.groupby(columns, sort=False).ngroup().to_numpy(), list(distinct)


def _example(symbol: str, registers: int) -> Record:
    return Record(symbol, 0, 0, 0, 0, (1, 1, 1), (1, 1, 1), registers, 0)


def _gemms(
    processes: Sequence[Recorded], rows: pd.DataFrame, functions: Sequence[Function], sm_counts: Mapping[int, int]
) -> tuple[np.ndarray, tuple[TracedGemm, ...], list[str]]:
    """The `gemm` column, the GEMMs, and notes on the calls that could not be read."""
    column, first = np.full(len(rows), NO_GEMM), np.zeros(len(rows), bool)
    indices: dict[Gemm, int] = {}
    remarks: dict[Gemm, dict[str, None]] = collections.defaultdict(dict)
    unread: collections.Counter[str] = collections.Counter()
    for index, process in enumerate(processes):
        own = rows[rows["process"] == index]
        matches = list(gemm_calls.match(process.calls, _sites(process, own, functions)))
        gemm_of: dict[int, int] = {}
        for message in dict.fromkeys(match.message for match in matches):
            try:
                replay = cublaslt_log.replay_of(process.messages.get(message, b""), sm_counts.get(index, 0))
            except Refusal as error:
                unread[str(error)] += 1
                continue
            gemm_of[message] = indices.setdefault(replay.gemm, len(indices))
            remarks[replay.gemm] |= dict.fromkeys(replay.remarks)
        by_site = {match.site: gemm_of.get(match.message, NO_GEMM) for match in matches}
        column[own.index] = own["site"].map(by_site).fillna(NO_GEMM).astype(int)
        first[own.index] = own["site"].isin([match.site for match in matches if match.first])
    executions = np.bincount(column[first & (column != NO_GEMM)], minlength=len(indices)).tolist()
    gemms = tuple(
        TracedGemm(gemm=gemm, executions=max(1, count), remarks=tuple(remarks[gemm])[:12])
        for gemm, count in zip(indices, executions, strict=True)
    )
    return (
        column,
        gemms,
        [shortened(f"Some cuBLAS calls have no shape: {why}", 400) for why, _ in unread.most_common(3)],
    )


def _sites(process: Recorded, rows: pd.DataFrame, functions: Sequence[Function]) -> list[gemm_calls.Site]:
    alone = rows[~rows["graphed"] & rows["queued"].between(0, process.one_thread_until, inclusive="neither")]
    sites, launches = alone["site"].tolist(), process.launches
    when = {site: (queued, process.first_thread) for site, queued in zip(sites, alone["queued"].tolist(), strict=True)}
    moments = zip(launches["start"].tolist(), launches["thread"].tolist(), strict=True)
    when |= zip(launches["correlation"].tolist(), moments, strict=True)
    when |= {-place: moment for place, moment in enumerate(process.nodes.values(), 1)}
    distinct = rows.drop_duplicates("site")
    return [
        gemm_calls.Site(when[site][0], when[site][1], site, functions[function].name, functions[function].library)
        for site, function in zip(distinct["site"].tolist(), distinct["function"].tolist(), strict=True)
        if site in when
    ]


def _gpu(process: Recorded, device: int, gpu_of: Mapping[str, int]) -> int:
    return gpu_of.get(process.gpu_uuids[device], device) if device < len(process.gpu_uuids) else device


def _named(processes: Sequence[Recorded], places: Sequence[tuple[int, int, int]]) -> tuple[Process, ...]:
    """A rank's own children inherit its number, and are told apart by their process ids."""
    ranks = collections.Counter(process.rank for process in processes)
    named = tuple(
        Process(
            name=f"rank {process.rank:.20}" if process.rank and ranks[process.rank] == 1 else f"process {process.pid}",
            streams=tuple(stream for stream, place in enumerate(places) if place[0] == index),
        )
        for index, process in enumerate(processes)
    )
    return named if len(named) > 1 else ()


def _missing(processes: Sequence[Recorded], unrecorded: int) -> Iterator[str]:
    if count := sum(not process.ended for process in processes):
        who = "the process" if len(processes) == 1 else f"{count} of {len(processes)} processes"
        yield f"Incomplete: {who} crashed, was killed or still ran, which loses the last records"
    if unrecorded:
        yield f"Incomplete: GEMMs also ran in native programs ({unrecorded}), whose kernels are not recorded"
