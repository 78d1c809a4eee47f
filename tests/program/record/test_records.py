"""From a recorder's file to a trace, on records that are laid out by hand as CUPTI lays them out."""

import array
import marshal
import struct

from gemmscope.gpu import libcupti
from gemmscope.gpu.cupti import CopyActivity, KernelActivity
from gemmscope.program.record import activity_buffer, records
from gemmscope.program.record.digest import trace_of
from gemmscope.program.trace import figures, gemm_calls
from gemmscope.program.trace.spec import NO_GEMM, Function, TraceSpec
from gemmscope.program.trace.verdict import of_process
from gemmscope.runs import store
from tests.fakes import made_up

NAMES = {1: b"nvjet_tst", 2: b"splitKreduce_kernel", 3: b"relu", 4: b"sm90_xmma_gemm_of_cusolver"}
GEMM, REDUCE, RELU, UNLOGGED = NAMES


def call(time_ns, m, thread=5):
    a, b, d = (f"[type=R_16BF rows={rows} cols={cols} ld={rows}]" for rows, cols in ((64, 32), (32, m), (64, m)))
    line = f"A=0X7F0000 Adesc={a} B=0X7F0000 Bdesc={b} D=0X7F0000 Ddesc={d} beta=0"
    line += " computeDesc=[computeType=COMPUTE_32F smCountTarget=132]"
    return [("message", m, f"cublasLtTSTMatmul {line} workSpaceSizeInBytes=4".encode()), ("call", time_ns, thread, m)]


def launch(time_ns, name, thread=None, node=0):
    """Its kernel runs 1,000 ns later, for 10 ns. Only a launch with a thread has a record of its own."""
    start = time_ns + 1000
    kernel = KernelActivity(libcupti.CONCURRENT_KERNEL, start=start, end=start + 10, stream=7, correlation=time_ns)
    kernel.name, kernel.graph_node, kernel.queued = name, node, time_ns
    api = struct.pack("IIQQIIII", libcupti.DRIVER, 307, time_ns, time_ns + 1, 1, thread or 0, time_ns, 0)
    return [bytes(kernel), api] if thread else [bytes(kernel)]


def recorded(path, activities, events=(), *, rank="", ended=True, from_ns=0):
    offsets = array.array("I", (sum(map(len, activities[:place])) for place in range(len(activities))))
    frames = [("start", 100, rank, 0), ("activity", b"".join(activities), offsets, NAMES)]
    frames.append(("events", [("one thread", 5), *events]))
    ending = marshal.dumps(("end", 0, False, False, ""))
    path.write_bytes(b"".join(map(marshal.dumps, frames)) + (ending if ended else ending[:5]))
    return records.read(path, lambda *_: None, from_ns)


def traced(*processes):
    return trace_of(
        processes, lambda kernels: [Function(name=kernel.symbol, registers=1) for kernel in kernels], [made_up.card()]
    )


def executions(trace):
    return {entry.gemm.m: entry.executions for entry in trace.gemms}


def owners(trace):
    return [trace.gemms[index].gemm.m if index != NO_GEMM else None for index in trace.gemm]


def test_a_call_owns_its_kernels_on_its_own_thread_and_no_later_ones(tmp_path):
    activities = [*launch(11, GEMM, 5), *launch(12, GEMM, 6), *launch(13, REDUCE, 5), *launch(14, UNLOGGED, 5)]
    activities += [*launch(21, GEMM, 5), *launch(22, RELU, 5), *launch(23, GEMM, 5)]
    trace = traced(recorded(tmp_path / "a", activities, [*call(10, 8), *call(9, 16, thread=6), *call(20, 8)]))
    assert owners(trace) == [8, 16, 8, None, 8, None, None]
    assert executions(trace) == {8: 2, 16: 1}
    assert str(trace.gemms[0].gemm) == "cublas:bf16:8x64x32:layout=NN"


def test_launches_need_no_record_until_the_program_has_more_threads(tmp_path):
    """The first thread is slow to launch its second GEMM, and the record of the last launch is lost."""
    kernels = {11: GEMM, 12: REDUCE, 13: RELU, 14: GEMM, 21: GEMM}
    activities = [part for time_ns, name in kernels.items() for part in launch(time_ns, name)]
    activities += launch(24, GEMM, 6) + launch(31, GEMM)
    events = [*call(10, 8), *call(20, 24), ("more threads", 22), *call(23, 16, thread=6), *call(30, 8)]
    assert owners(traced(recorded(tmp_path / "a", activities, events))) == [8, 8, None, None, 24, 16, None]


def test_a_launchs_own_record_gives_its_time_where_the_kernels_has_none(tmp_path):
    """As in a `with` block, which begins after CUDA has started."""
    kernel, api = launch(11, GEMM, 5)
    untimed = KernelActivity.from_buffer_copy(kernel)
    untimed.queued = 0
    assert owners(traced(recorded(tmp_path / "a", [bytes(untimed), api], call(10, 8)))) == [8]


def test_runs_of_kernels_are_found_where_cupti_finds_them_one_by_one(monkeypatch):
    kernel, copy = libcupti.CONCURRENT_KERNEL, libcupti.MEMCPY
    kinds = [kernel] * 4 + [copy, kernel, copy, copy] + [kernel] * 2 + [copy] + [kernel] * 3
    parts = [
        bytes(KernelActivity(kind, name=name) if kind == kernel else CopyActivity(kind))
        for name, kind in enumerate(kinds, 1)
    ]
    offsets = [sum(map(len, parts[:place])) for place in range(len(parts))]

    def next_record(address, _size, pointer):
        cursor = pointer._obj
        later = [address.value + offset for offset in offsets if address.value + offset > cursor.value]
        cursor.value = later[0] if later else 0
        return not later

    monkeypatch.setattr(activity_buffer, "_next_record", lambda: next_record)
    found, names = activity_buffer.index(4096, memoryview(b"".join(parts)))
    assert (list(found), names) == (offsets, [name for name, kind in enumerate(kinds, 1) if kind == kernel])


def test_the_second_kernel_of_a_split_k_gemm_belongs_to_its_call():
    names = [f"sm80_xmma_gemm_f32f32_ffma_execute{part}_kernel__5x_cublas" for part in ("", "_split_k")]
    sites = [gemm_calls.Site(11 + key, 5, key, name, "cuBLAS") for key, name in enumerate(names)]
    assert list(gemm_calls.match([gemm_calls.Call(10, 5, 99)], sites)) == [(0, 99, True), (1, 99, False)]


def test_a_syrk_that_cublas_logs_as_a_gemm_gets_no_shape():
    site = gemm_calls.Site(11, 5, 0, "sm90_xmma_syrk_u_f64f64_f64f64_f64_tn_n_tilesize64x64x32", "cuBLAS")
    assert list(gemm_calls.match([gemm_calls.Call(10, 5, 99)], [site])) == []


def test_a_graphs_gemm_is_counted_each_time_that_it_runs_even_if_its_capture_is_skipped(tmp_path):
    events = [*call(10, 8), ("node", 11, 5, 70), ("node", 12, 5, 71), ("clone", 80, 70), ("clone", 81, 71)]
    runs = [launch(start, GEMM, node=80) + launch(start + 20, REDUCE, node=81) for start in range(100, 600, 100)]
    trace = traced(recorded(tmp_path / "a", [part for run in runs for part in run], events, from_ns=1200))
    assert executions(trace) == {8: 4} and set(trace.graphed) == {1}


def test_ranks_are_kept_apart_and_a_killed_one_keeps_what_it_wrote(tmp_path):
    copy = bytes(CopyActivity(libcupti.MEMCPY, direction=1, source=1, bytes=4096, start=900, end=950, stream=9))
    second = recorded(tmp_path / "b", launch(11, GEMM), call(10, 16), rank="1", ended=False)
    trace = traced(second, recorded(tmp_path / "a", [*launch(11, GEMM), copy], call(10, 8), rank="0"))
    assert [(process.name, process.streams) for process in trace.processes] == [("rank 0", (0, 1)), ("rank 1", (2,))]
    assert executions(trace) == {8: 1, 16: 1}
    assert [copy[:6] for copy in trace.copies] == [("h2d", 1, 0, 50, 4096, True)]
    assert "1 of 2 processes crashed" in trace.notes[0]


def test_processes_are_shown_together_and_apart(tmp_path):
    first = recorded(tmp_path / "a", launch(11, GEMM), call(10, 8), rank="0")
    second = recorded(tmp_path / "b", launch(11, GEMM) + launch(31, GEMM), call(10, 16) + call(30, 8), rank="1")
    run = made_up.run(TraceSpec(script="torchrun", script_arguments=("train.py",)), [traced(first, second)])
    text = figures.as_text(run)
    assert text.startswith("Tensor-core use is unknown for all 0.0300 µs of GPU time of train.py. Its 2 processes")
    assert "rank 0 stream 7 |" in text and "rank 1 stream 7 |" in text
    apart = [store.loads(store.dumps(of_process(run, index))).results[0] for index in (0, 1)]
    assert [executions(trace) for trace in (run.results[0], *apart)] == [{8: 2, 16: 1}, {8: 1}, {16: 1, 8: 1}]
