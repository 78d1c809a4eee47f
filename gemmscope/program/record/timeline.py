"""From what one process recorded to its timeline: who launched each kernel, and which GEMM it computed."""

import collections
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from gemmscope.core.base import Refusal
from gemmscope.core.conditions import Card
from gemmscope.core.gemm import Gemm
from gemmscope.core.wording import shortened
from gemmscope.gpu.cupti import DIRECTIONS
from gemmscope.program.read import cublaslt_log
from gemmscope.program.record.callers import Caller, Frame, caller_of
from gemmscope.program.record.recording import Kind, Recording
from gemmscope.program.trace import gemm_calls
from gemmscope.program.trace.builder import LAUNCH_CONFIG, Timeline
from gemmscope.program.trace.spec import MOST_PROGRESS, NO_GEMM, Function, Pause, TracedGemm

# By a kernel's symbol and its registers.
Functions = Mapping[tuple[str, int], Function]
_RANGE_LEVELS = 2
# The bits of a node's id above these are its graph's.
_NODE_BITS = 32


def of(recording: Recording, known: Functions, cards: Sequence[Card]) -> tuple[Timeline, list[str]]:
    """With notes on the calls that could not be read. `cards` are the GPUs as gemmscope numbers them."""
    pauses = list(_pauses(recording))
    kernels = _kernels(recording, _around(pauses, recording.kernels), cards)
    callers = {stack: _caller(recording, stack) for stack in kernels["stack"].unique().tolist()}
    kernels["routine"] = kernels["stack"].map({stack: caller.routine for stack, caller in callers.items()})
    kernels["function"] = kernels.groupby(["name", "registers"], sort=False).ngroup()
    examples = kernels.drop_duplicates("function")[["name", "registers", "stack"]].itertuples(index=False, name=None)
    functions = [
        known[recording.text(name), registers].model_copy(update={"library": callers[stack].library})
        for name, registers, stack in examples
    ]
    gpu = int(kernels["gpu"].iloc[0]) if len(kernels) else 0
    kernels["gemm"], gemms, notes = _gemms(recording, kernels, functions, cards[gpu].sm_count if cards[gpu:] else 0)
    copies = _copies(recording, cards)
    timeline = Timeline(
        functions=functions,
        kernels=kernels.drop(columns=["name", "registers", "stack", "site", "site_ns", "site_thread"]),
        gemms=gemms,
        copies=copies,
        waits=_waits(recording),
        ranges=_ranges(recording),
        pauses=pauses,
        pid=recording.pid,
        rank=recording.facts.get("rank", ""),
    )
    return timeline, notes


def _caller(recording: Recording, stack: int) -> Caller:
    keys = np.frombuffer(recording.texts.get(stack, b""), np.uint64).tolist()
    return caller_of([Frame(*recording.text(key).partition(" ")[::2]) for key in keys])


def _looked_up(records: np.ndarray, key: str, wanted: np.ndarray) -> np.ndarray:
    """The last record with each wanted key, or zeros. Not by pandas, whose floats would round the times."""
    ordered = np.concatenate([np.zeros(1, records.dtype), records[np.argsort(records[key], kind="stable")]])
    index = np.searchsorted(ordered[key], wanted, side="right") - 1
    return ordered[np.where(ordered[key][index] == wanted, index, 0)]


def _on_gpu(recording: Recording, records: np.ndarray, calls: np.ndarray, cards: Sequence[Card]) -> pd.DataFrame:
    index_of = {card.uuid.removeprefix("GPU-").replace("-", ""): index for index, card in enumerate(cards)}
    devices, device = np.unique(records["device"], return_inverse=True)
    gpus = [index_of.get(recording.facts.get(f"gpu{number}", ""), number) for number in devices.tolist()]
    return pd.DataFrame(
        {
            "start_ns": records["start"],
            "end_ns": records["end"],
            "gpu": np.array(gpus, int)[device],
            "stream": records["stream"].astype(int),
            "launched_ns": calls["start"],
            "thread": calls["thread"].astype(int),
        }
    )


def _around(pauses: Sequence[Pause], records: np.ndarray) -> np.ndarray:
    """CUPTI may give a kernel that was under way as it was switched off the end of that pause as its own."""
    for pause in pauses:
        end_ns = pause.start_ns + pause.duration_ns
        middle_ns, late_ns = end_ns - pause.duration_ns // 2, end_ns - pause.duration_ns // 10
        records = records[(records["start"] > middle_ns) | (records["end"] < late_ns)]
    return records


def _kernels(recording: Recording, records: np.ndarray, cards: Sequence[Card]) -> pd.DataFrame:
    """A kernel's site is the call that launched it or, in a CUDA graph, the one that captured it."""
    calls = _looked_up(recording.calls_of(Kind.LAUNCH), "correlation", records["correlation"])
    nodes, graphed = _captured(recording.nodes, records["graph_node"]), records["graph_node"] != 0
    config = np.column_stack([records["grid"], records["block"], records["shared"]]).astype(int)
    return _on_gpu(recording, records, calls, cards).assign(
        **dict(zip(LAUNCH_CONFIG, config.T, strict=True)),
        name=records["name"],
        registers=records["registers"],
        graphed=graphed,
        stack=np.where(graphed, nodes["stack"], calls["text"]),
        site=np.where(graphed, -np.unique(nodes["id"], return_inverse=True)[1] - 1, records["correlation"]),
        site_ns=np.where(graphed, nodes["time"], calls["start"]),
        site_thread=np.where(graphed, nodes["thread"], calls["thread"]),
    )


def _captured(nodes: np.ndarray, ran: np.ndarray) -> np.ndarray:
    """A graph runs copies of the nodes that were captured."""
    copies, created = nodes[nodes["original"] != 0], nodes[nodes["original"] == 0]
    clones = dict(copies[["id", "original"]].tolist())
    distinct, index = np.unique(ran, return_inverse=True)

    def original(node: int) -> int:
        while clones.get(node, node) != node:
            node = clones[node]
        return node

    launches = set(created["id"][created["stack"] != 0].tolist())
    unannounced = np.setdiff1d(distinct[distinct != 0], nodes["id"]).tolist()
    for graph, members in itertools.groupby(unannounced, key=lambda node: node >> _NODE_BITS):
        children = _children(copies, graph)
        found = {node: children.get(node, 0) for node in members}
        # CUPTI does not promise this numbering, so it is believed only where it leads every kernel to a launch.
        if all(original(child) in launches for child in found.values()):
            clones |= found
    originals = np.array([original(node) for node in distinct.tolist()], np.uint64)
    return _looked_up(created, "id", originals)[index]


def _children(copies: np.ndarray, graph: int) -> dict[int, int]:
    """Instantiating a graph copies its child graphs, such as XLA's cuBLAS calls, and numbers their nodes after its own.

    From each such number to the one under which the copy was announced.
    """
    graphs = copies["id"] >> np.uint64(_NODE_BITS)
    if not len(own := copies[graphs == graph]):
        return {}
    inner = copies[(graphs > graph) & (copies["thread"] == own["thread"][-1]) & (copies["time"] <= own["time"][-1])]
    return dict(enumerate(inner["id"].tolist(), int(own["id"].max()) + 1))


def _gemms(
    recording: Recording, kernels: pd.DataFrame, functions: Sequence[Function], sm_count: int
) -> tuple[pd.Series, list[TracedGemm], list[str]]:
    """The `gemm` column, the GEMMs, and notes on the calls that could not be read."""
    calls = [gemm_calls.Call(*call) for call in recording.calls_of(Kind.GEMM)[["start", "thread", "text"]].tolist()]
    distinct = kernels[kernels["site_ns"] > 0].drop_duplicates("site")
    columns = (distinct[name].tolist() for name in ("site_ns", "site_thread", "site", "function", "routine"))
    sites = {
        site: gemm_calls.Site(time_ns, thread, site, functions[function].name, functions[function].library, routine)
        for time_ns, thread, site, function, routine in zip(*columns, strict=True)
    }
    matches = list(gemm_calls.match(calls, sites.values()))
    indices: dict[tuple[Gemm, str], int] = {}
    remarks: dict[int, dict[str, None]] = collections.defaultdict(dict)
    gemm_of: dict[tuple[int, str], int] = {}
    unread: collections.Counter[str] = collections.Counter()
    for message, routine in dict.fromkeys((match.message, sites[match.site].routine) for match in matches):
        try:
            replay = cublaslt_log.replay_of(recording.texts.get(message, b""), sm_count)
        except Refusal as error:
            unread[str(error)] += 1
            continue
        index = gemm_of[message, routine] = indices.setdefault((replay.gemm, routine), len(indices))
        remarks[index] |= dict.fromkeys(replay.remarks)
    by_site = {match.site: gemm_of.get((match.message, sites[match.site].routine), NO_GEMM) for match in matches}
    column = kernels["site"].map(by_site).fillna(NO_GEMM).astype(int)
    executions = column[kernels["site"].isin([match.site for match in matches if match.first])].value_counts()
    gemms = [
        TracedGemm(
            gemm=gemm, executions=int(executions.get(index, 1)), remarks=tuple(remarks[index])[:12], routine=routine
        )
        for (gemm, routine), index in indices.items()
    ]
    return (
        column,
        gemms,
        [shortened(f"Some cuBLAS calls have no shape: {why}", 400) for why, _ in unread.most_common(3)],
    )


def _copies(recording: Recording, cards: Sequence[Card]) -> pd.DataFrame:
    records = recording.copies
    calls = _looked_up(recording.calls_of(Kind.COPY, Kind.LAUNCH), "correlation", records["correlation"])
    kinds = pd.Series(records["direction"]).map(lambda direction: DIRECTIONS.get(direction, "d2d")).astype(object)
    return _on_gpu(recording, records, calls, cards).assign(
        kind=kinds.mask(records["is_memset"], "memset"), bytes=records["bytes"], pageable=records["pageable"]
    )


def _on_host(recording: Recording, calls: np.ndarray, ends: np.ndarray, text: str) -> pd.DataFrame:
    names = {key: recording.text(key) for key in np.unique(calls["text"]).tolist()}
    columns = {"start_ns": calls["start"], "end_ns": ends, "thread": calls["thread"].astype(int)}
    return pd.DataFrame(columns | {text: pd.Series([names[key] for key in calls["text"].tolist()], dtype=object)})


def _waits(recording: Recording) -> pd.DataFrame:
    """A copy to the host is one if it ended before its call returned, as every copy to pageable memory does."""
    copies = recording.copies
    to_host = copies[~copies["is_memset"] & np.isin(copies["direction"], _directions("d2h"))]
    calls = recording.calls_of(Kind.WAIT, Kind.COPY)
    copy = _looked_up(to_host, "correlation", calls["correlation"])
    blocked = (copy["end"] > 0) & (copy["pageable"] | (copy["end"] <= calls["end"]))
    calls = calls[((calls["kind"] == Kind.WAIT) | blocked) & (calls["start"] >= recording.from_ns)]
    return _on_host(recording, calls, calls["end"], "call")


def _directions(kind: str) -> list[int]:
    return [direction for direction, named in DIRECTIONS.items() if named == kind]


def _ranges(recording: Recording) -> pd.DataFrame:
    """The outermost levels of each thread."""
    starts = recording.calls_of(Kind.RANGE_START)
    ends = _looked_up(recording.calls_of(Kind.RANGE_END), "correlation", starts["correlation"])["start"]
    kept = np.zeros(len(starts), bool)
    open_ends: dict[int, list[int]] = collections.defaultdict(list)
    for index, (thread, start, end) in enumerate(zip(starts["thread"], starts["start"], ends, strict=True)):
        around = open_ends[thread] = [other for other in open_ends[thread] if other > start]
        if start >= recording.from_ns and end and len(around) < _RANGE_LEVELS:
            kept[index] = True
            around.append(end)
    return _on_host(recording, starts[kept], ends[kept], "name")


def _pauses(recording: Recording) -> Iterator[Pause]:
    marks = recording.calls_of(Kind.PAUSED, Kind.RESUMED, Kind.PROGRESS)
    marks = marks[marks["start"] >= recording.from_ns]
    edges = [*np.flatnonzero(marks["kind"] != Kind.PROGRESS).tolist(), len(marks) - 1]
    for first, last in itertools.pairwise(edges):
        elapsed_ns = marks["start"][first : last + 1] - marks["start"][first]
        launches = marks["text"][first : last + 1].astype(int) - int(marks["text"][first])
        # Nothing that is known of is missing after a last pause without launches.
        if marks["kind"][first] == Kind.PAUSED and (launches[-1] or marks["kind"][last] == Kind.RESUMED):
            inner = np.column_stack([elapsed_ns, launches])[1:-1]
            progress = tuple(map(tuple, inner[:: len(inner) // MOST_PROGRESS + 1].tolist()))
            yield Pause(0, int(marks["start"][first]), int(elapsed_ns[-1]), int(launches[-1]), progress)
